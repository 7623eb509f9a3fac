#include "object/elf/image.h"

#include "base/limits.h"
#include "object/instruction_set.h"

#define FAIL_LIBELF(error, part)                                                                   \
    FAIL_DAMAGED(error, "its %s cannot be read: %s", part, elf_errmsg(-1))

static const struct elf_machine machines[] = {
    {EM_X86_64, &x86_instructions, 4 * KIB, R_X86_64_RELATIVE, R_X86_64_64, R_X86_64_GLOB_DAT,
     R_X86_64_JUMP_SLOT},
    {EM_AARCH64, &aarch64_instructions, 64 * KIB, R_AARCH64_RELATIVE, R_AARCH64_ABS64,
     R_AARCH64_GLOB_DAT, R_AARCH64_JUMP_SLOT},
};

const char *elf_section_name(const struct elf_image *image, const Elf64_Shdr *section) {
    const char *name = bytes_string_at(image->section_names, section->sh_name);
    return name ? name : "";
}

struct bytes elf_section_bytes(const struct object *object, const Elf64_Shdr *section) {
    if (section->sh_type == SHT_NOBITS || section->sh_type == SHT_NULL)
        return bytes_of(object->file.data, 0);
    return bytes_of(object->file.data + section->sh_offset, section->sh_size);
}

/* libelf takes a table that is cut short for one that is absent. */
static bool check_tables(const struct object *object, const Elf64_Ehdr *header,
                         struct error *error) {
    if ((header->e_phnum && header->e_phentsize != sizeof(Elf64_Phdr)) ||
        (header->e_shnum && header->e_shentsize != sizeof(Elf64_Shdr)) ||
        (header->e_phnum && header->e_phoff < sizeof *header))
        return FAIL_DAMAGED(error, "its ELF header is invalid");
    if (!range_fits(object->file.size, header->e_phoff, header->e_phnum * sizeof(Elf64_Phdr)) ||
        !range_fits(object->file.size, header->e_shoff, header->e_shnum * sizeof(Elf64_Shdr)))
        return FAIL_DAMAGED(error, "it is truncated: its ELF tables lie past its end at %zu bytes",
                            object->file.size);
    return true;
}

static bool read_segments(struct object *object, struct elf_image *image, struct error *error) {
    for (int i = 0; i < image->header.e_phnum; i++) {
        Elf64_Phdr segment;
        if (!gelf_getphdr(image->elf, i, &segment))
            return FAIL_LIBELF(error, "program headers");
        bool loaded = segment.p_type == PT_LOAD;
        if (loaded && segment.p_filesz &&
            !range_fits(object->file.size, segment.p_offset, segment.p_filesz))
            return FAIL_DAMAGED(error, "it is truncated: segment %d runs past its end", i);
        if (loaded && (segment.p_filesz > segment.p_memsz || segment.p_align > 4 * GIB ||
                       (segment.p_align & (segment.p_align - 1)) ||
                       !range_fits(INT64_MAX, segment.p_vaddr, segment.p_memsz)))
            return FAIL_DAMAGED(error, "segment %d is invalid", i);
        if (!VECTOR_PUSH(&object->pool, error, &image->segments, segment))
            return false;
    }
    return true;
}

bool elf_check_section(const struct object *object, const Elf64_Shdr *section, size_t index,
                       uint64_t *total, struct error *error) {
    if (section->sh_type != SHT_NOBITS && section->sh_type != SHT_NULL &&
        !range_fits(object->file.size, section->sh_offset, section->sh_size))
        return FAIL_DAMAGED(error, "it is truncated: section %zu runs past its end", index);
    /* Sections that share bytes would be read once each. */
    return (*total += elf_section_bytes(object, section).size) <= object->file.size ||
           FAIL_DAMAGED(error, "its sections overlap in the file");
}

static bool read_sections(struct object *object, struct elf_image *image, struct error *error) {
    uint64_t total = 0;
    for (size_t i = 0; i < image->header.e_shnum; i++) {
        Elf64_Shdr section;
        if (!gelf_getshdr(elf_getscn(image->elf, i), &section))
            return FAIL_LIBELF(error, "section headers");
        if (!elf_check_section(object, &section, i, &total, error) ||
            !VECTOR_PUSH(&object->pool, error, &image->sections, section))
            return false;
    }
    size_t names = image->header.e_shstrndx;
    if (names >= image->sections.count || image->sections.items[names].sh_type != SHT_STRTAB)
        return FAIL_DAMAGED(error, "its section names are missing");
    image->section_names = elf_section_bytes(object, &image->sections.items[names]);
    return true;
}

/* The loader goes by segments and we go by sections, so the two must agree. */
static const Elf64_Phdr *segment_of(const struct elf_image *image, const Elf64_Shdr *section) {
    FOR_EACH (segment, &image->segments) {
        uint64_t distance = section->sh_addr - segment->p_vaddr;
        if (segment->p_type == PT_LOAD &&
            range_fits(segment->p_filesz, distance, section->sh_size) &&
            section->sh_offset - segment->p_offset == distance)
            return segment;
    }
    return NULL;
}

const Elf64_Shdr *elf_record_beside(const struct elf_image *image, const Elf64_Shdr *section) {
    FOR_EACH (record, &image->sections) {
        if (strcmp(elf_section_name(image, record), ELF_RECORD_SECTION) == 0 &&
            segment_of(image, record) == segment_of(image, section))
            return record;
    }
    return NULL;
}

enum section_role elf_role_of(const char *name, const Elf64_Shdr *section) {
    static const struct {
        const char *name;
        enum section_role role;
    } roles[] = {
        {ELF_FATBIN_SECTION, SECTION_FATBINS},  {ELF_OLD_FATBIN_SECTION, SECTION_OLD_FATBINS},
        {"__nv_relfatbin", SECTION_MEMBERS},    {"__nv_module_id", SECTION_MODULE_IDS},
        {".nvFatBinSegment", SECTION_WRAPPERS}, {ELF_RECORD_SECTION, SECTION_RECORD},
    };
    if (section->sh_flags & SHF_EXECINSTR)
        return SECTION_CODE;
    for (size_t i = 0; i < COUNT_OF(roles); i++) {
        if (strcmp(name, roles[i].name) == 0)
            return roles[i].role;
    }
    return SECTION_DATA;
}

static bool describe_sections(struct object *object, const struct elf_image *image,
                              struct error *error) {
    FOR_EACH (section, &image->sections) {
        struct bytes bytes = elf_section_bytes(object, section);
        if (!(section->sh_flags & SHF_ALLOC) || !bytes.size)
            continue;
        if (!segment_of(image, section))
            return object_give_up(object, "its sections disagree with its segments");
        /* Large-model code counts from _GLOBAL_OFFSET_TABLE_, which starts one of these. */
        const char *name = elf_section_name(image, section);
        if (strcmp(name, ".got.plt") == 0 || (strcmp(name, ".got") == 0 && !object->wide_base))
            object->wide_base = section->sh_addr;
        enum section_role role = elf_role_of(name, section);
        if (section->sh_type == SHT_PROGBITS &&
            !object_add_section(
                object,
                (struct section){
                    .role = role,
                    .writable = (section->sh_flags & SHF_WRITE) != 0,
                    .is_own = role == SECTION_FATBINS && elf_record_beside(image, section),
                    .is_for_unwinding = strcmp(name, ".eh_frame") == 0 ||
                                        strcmp(name, ".eh_frame_hdr") == 0 ||
                                        strcmp(name, ".gcc_except_table") == 0,
                    .index = (size_t)(section - image->sections.items),
                    .address = section->sh_addr,
                    .bytes = bytes,
                },
                error))
            return false;
    }
    return object->sections.count || object_give_up(object, "it has no mapped sections");
}

/* A static program has an entry point, and needs neither an interpreter nor a library. */
static void find_system(struct object *object, const struct elf_image *image) {
    bool has_interpreter = false;
    bool has_needs = false;
    FOR_EACH (segment, &image->segments) {
        struct reader tags = {0};
        has_interpreter |= segment->p_type == PT_INTERP;
        if (segment->p_type == PT_DYNAMIC)
            bytes_slice(object->file, segment->p_offset, segment->p_filesz, &tags.rest);
        for (; tags.rest.size >= sizeof(Elf64_Dyn); reader_take(&tags, sizeof(Elf64_Dyn)))
            has_needs |= load64(tags.rest.data) == DT_NEEDED;
    }
    if ((has_interpreter || has_needs || !image->header.e_entry) &&
        bytes_slice(object->file, image->header.e_phoff, image->segments.count * sizeof(Elf64_Phdr),
                    &object->load_table))
        object->system = image->header.e_machine == EM_X86_64 ? "x86_64" : "aarch64";
}

static bool open_elf(struct object *object, struct error *error) {
    if (object->file.size < sizeof(Elf32_Ehdr))
        return FAIL_DAMAGED(error, "it is truncated: its ELF header is incomplete");
    if (object->file.data[EI_CLASS] != ELFCLASS64 || object->file.data[EI_DATA] != ELFDATA2LSB)
        return object_give_up(object, "32-bit and big-endian ELF files are not supported");
    struct elf_image *image = object->image = POOL_NEW(&object->pool, struct elf_image, 1, error);
    if (!image)
        return false;
    elf_version(EV_CURRENT);
    /* libelf writes to its input only to swap bytes, which is ruled out above. */
    image->elf = elf_memory((char *)object->file.data, object->file.size);
    const Elf64_Ehdr *header = &image->header;
    if (!image->elf || !gelf_getehdr(image->elf, &image->header))
        return FAIL_LIBELF(error, "ELF header");
    if (!check_tables(object, header, error))
        return false;
    for (size_t i = 0; i < COUNT_OF(machines); i++) {
        if (header->e_machine == machines[i].number)
            image->machine = &machines[i];
    }
    if (!image->machine)
        return object_give_up(
            object, "ELF files for processors other than x86-64 and aarch64 are not supported");
    if (header->e_type != ET_DYN && header->e_type != ET_EXEC)
        return object_give_up(object, "it is neither a library, an executable nor an object");
    if (!read_segments(object, image, error))
        return false;
    if (!header->e_shoff)
        return object_give_up(object, "it has no section headers; use a copy from before sstrip");
    if (!header->e_shnum || header->e_shnum > LIMIT_SECTIONS || header->e_phnum > LIMIT_SEGMENTS)
        return object_give_up(object, "it has too many sections or segments");

    object->instructions = image->machine->instructions;
    object->convention = CONVENTION_SYSTEM_V;
    object->fixed_address = header->e_type == ET_EXEC;
    object->can_compact = true;
    find_system(object, image);
    return read_sections(object, image, error) && describe_sections(object, image, error);
}

static void close_elf(struct object *object) {
    const struct elf_image *image = object->image;
    if (image)
        elf_end(image->elf);
}

const struct object_format elf_format = {
    .name = "elf",
    .magic = ELFMAG,
    .open = open_elf,
    .close = close_elf,
    .visit_addresses = elf_visit_addresses,
    .visit_names = elf_visit_names,
    .has_object_at = elf_has_object_at,
    .read_functions = elf_read_functions,
    .read_needs = elf_read_needs,
    .plan_growth = elf_plan_growth,
    .lay_out = elf_lay_out,
};
