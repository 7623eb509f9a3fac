#include "object/pe/image.h"

#include "base/limits.h"
#include "base/text.h"
#include "object/instruction_set.h"

enum {
    DOS_HEADER_SIZE = 64,
    DOS_NEW_HEADER = 60,
    MACHINE_X86_64 = 0x8664,
    OPTIONAL_PE32 = 0x10B,
    OPTIONAL_PE32_PLUS = 0x20B,
    RELOCATIONS_STRIPPED = 0x1,
    FORCE_INTEGRITY = 0x80,
    LOAD_CONFIG_HYBRID_METADATA = 200,
};

static uint64_t content_size(const struct pe_section *section) {
    /* The raw size is padded, and some linkers leave the virtual one 0. */
    return section->virtual_size ? MIN(section->virtual_size, section->raw_size)
                                 : section->raw_size;
}

struct bytes pe_bytes_at(const struct object *object, uint64_t rva) {
    const struct pe_image *image = object->image;
    FOR_EACH (section, &image->sections) {
        if (range_holds(section->rva, content_size(section), rva))
            return bytes_from(
                bytes_of(object->file.data + section->raw_offset, content_size(section)),
                rva - section->rva);
    }
    return bytes_of(object->file.data, 0);
}

struct bytes pe_directory(const struct object *object, enum pe_directory which) {
    const struct pe_image *image = object->image;
    struct bytes bytes = pe_bytes_at(object, image->directories[which].start);
    bytes.size = MIN(bytes.size, image->directories[which].size);
    return bytes;
}

static bool recognises_pe(struct bytes file) {
    return file.size >= DOS_HEADER_SIZE &&
           bytes_start_with(bytes_from(file, load32(file.data + DOS_NEW_HEADER)),
                            bytes_of("PE\0", 4));
}

static bool is_power_of_two(uint32_t value) {
    return value && !(value & (value - 1));
}

static bool read_optional_header(struct object *object, struct pe_image *image, struct bytes header,
                                 struct error *error) {
    uint64_t optional_end = PE_OPTIONAL + (uint64_t)load16(header.data + PE_OPTIONAL_SIZE);
    if (optional_end < PE_DIRECTORIES || optional_end > header.size)
        return FAIL_DAMAGED(error, "its optional header is invalid or cut short");
    image->table = image->header + optional_end;
    image->base = load64(header.data + PE_IMAGE_BASE);
    image->section_alignment = pe_field(object, PE_SECTION_ALIGNMENT);
    image->file_alignment = pe_field(object, PE_FILE_ALIGNMENT);
    image->headers_size = pe_field(object, PE_HEADERS_SIZE);
    uint64_t count = pe_field(object, PE_DIRECTORY_COUNT);
    if (!is_power_of_two(image->section_alignment) || !is_power_of_two(image->file_alignment) ||
        image->file_alignment > image->section_alignment || image->base > INT64_MAX ||
        count > (optional_end - PE_DIRECTORIES) / PE_DIRECTORY_SIZE)
        return FAIL_DAMAGED(error, "its optional header is invalid");
    for (uint64_t i = 0; i < MIN(count, PE_DIRECTORY_LIMIT); i++) {
        const uint8_t *entry = header.data + PE_DIRECTORIES + i * PE_DIRECTORY_SIZE;
        image->directories[i] = (struct span){load32(entry), load32(entry + 4)};
    }
    struct span signature = image->directories[PE_SIGNATURE];
    if (signature.size && !range_fits(object->file.size, signature.start, signature.size))
        return FAIL_DAMAGED(error, "it is truncated: its signature runs past its end");
    return true;
}

static bool read_sections(struct object *object, struct pe_image *image, size_t count,
                          struct error *error) {
    if (image->headers_size > object->file.size ||
        !range_fits(image->headers_size, image->table, count * sizeof(struct pe_section)))
        return FAIL_DAMAGED(error, "its section table lies outside its headers, or is cut short");
    image->sections_end = image->headers_size;
    uint64_t memory_end = image->headers_size;
    uint64_t total = 0;
    for (size_t i = 0; i < count; i++) {
        struct pe_section section;
        memcpy(&section, object->file.data + image->table + i * sizeof section, sizeof section);
        if (section.raw_size &&
            !range_fits(object->file.size, section.raw_offset, section.raw_size))
            return FAIL_DAMAGED(error, "it is truncated: section %zu runs past its end", i + 1);
        if (section.rva < memory_end || (total += content_size(&section)) > object->file.size)
            return FAIL_DAMAGED(error, "section %zu overlaps the one before it", i + 1);
        memory_end = section.rva + MAX(section.virtual_size, content_size(&section));
        if (section.raw_size)
            image->sections_end =
                MAX(image->sections_end, (uint64_t)section.raw_offset + section.raw_size);
        if (!VECTOR_PUSH(&object->pool, error, &image->sections, section))
            return false;
    }
    /* Sections must be adjacent, so new ones go here even if the header states more. */
    object->image_size = align_up(memory_end, image->section_alignment);
    return memory_end <= align_up(pe_field(object, PE_IMAGE_SIZE), image->section_alignment) ||
           FAIL_DAMAGED(error, "its sections are larger than its stated size in memory");
}

/* Loaders ignore the COFF symbols, so a stale pointer to them is no damage. */
static void find_symbols(const struct object *object, struct pe_image *image) {
    uint64_t offset = pe_field(object, PE_SYMBOL_TABLE);
    uint64_t size = (uint64_t)pe_field(object, PE_SYMBOL_COUNT) * PE_SYMBOL_SIZE;
    if (offset && range_fits(object->file.size, offset, size + 4)) {
        image->symbols = bytes_of(object->file.data + offset, size);
        image->strings = bytes_from(object->file, offset + size);
        image->strings.size = MIN(image->strings.size, MAX(load32(image->strings.data), 4));
    }
}

enum section_role pe_role_of(struct bytes strings, const struct pe_section *section) {
    static const struct {
        const char *name;
        enum section_role role;
    } roles[] = {
        {PE_FATBIN_SECTION, SECTION_FATBINS}, {PE_OLD_FATBIN_SECTION, SECTION_OLD_FATBINS},
        {"__nv_rel", SECTION_MEMBERS},        {"__nv_mod", SECTION_MODULE_IDS},
        {".nvFatBi", SECTION_WRAPPERS},       {PE_RECORD_SECTION, SECTION_RECORD},
    };
    struct bytes name = bytes_of(section->name, sizeof section->name);
    unsigned offset;
    /* GNU ld may keep a long name whole, among the symbols' names. */
    if (text_take(&name, "/") && text_take_number(&name, &offset))
        name = bytes_from(strings, offset);
    if (section->characteristics & PE_SECTION_EXECUTE)
        return SECTION_CODE;
    for (size_t i = 0; i < COUNT_OF(roles); i++) {
        if (text_take(&name, roles[i].name))
            return roles[i].role;
    }
    return SECTION_DATA;
}

static bool describe_sections(struct object *object, const struct pe_image *image,
                              struct error *error) {
    /* A patch renames a fatbin section that it does not refill. */
    bool is_patched = false;
    FOR_EACH (section, &image->sections)
        is_patched |= pe_role_of(image->strings, section) == SECTION_RECORD;
    FOR_EACH (section, &image->sections) {
        enum section_role role = pe_role_of(image->strings, section);
        if (section->raw_size && !(section->characteristics & PE_SECTION_DISCARDABLE) &&
            !object_add_section(object,
                                (struct section){
                                    .role = role,
                                    .writable = (section->characteristics & PE_SECTION_WRITE) != 0,
                                    .is_own = is_patched && role == SECTION_FATBINS,
                                    .index = (size_t)(section - image->sections.items),
                                    .address = image->base + section->rva,
                                    .bytes = pe_bytes_at(object, section->rva),
                                },
                                error))
            return false;
    }
    return object->sections.count || object_give_up(object, "it has no mapped sections");
}

/* ARM64EC images call themselves x86-64, and differ in pointing to hybrid metadata. */
static bool is_arm64ec(const struct object *object) {
    const struct pe_image *image = object->image;
    struct bytes config = pe_bytes_at(object, image->directories[PE_LOAD_CONFIG].start);
    return config.size >= LOAD_CONFIG_HYBRID_METADATA + 8 &&
           load32(config.data) >= LOAD_CONFIG_HYBRID_METADATA + 8 &&
           load64(config.data + LOAD_CONFIG_HYBRID_METADATA) != 0;
}

static bool open_pe(struct object *object, struct error *error) {
    struct pe_image *image = object->image = POOL_NEW(&object->pool, struct pe_image, 1, error);
    if (!image)
        return false;
    image->header = load32(object->file.data + DOS_NEW_HEADER);
    struct bytes header = bytes_from(object->file, image->header);
    if (header.size < PE_OPTIONAL + 2)
        return FAIL_DAMAGED(error, "it is truncated: its PE header is incomplete");
    unsigned magic = load16(header.data + PE_OPTIONAL);
    if (magic == OPTIONAL_PE32)
        return object_give_up(object, "32-bit Windows files are not supported");
    if (magic != OPTIONAL_PE32_PLUS)
        return FAIL_DAMAGED(error, "its optional header is invalid");
    if (load16(header.data + PE_SECTION_COUNT) > LIMIT_SECTIONS)
        return object_give_up(object, "it has too many sections");
    if (!read_optional_header(object, image, header, error) ||
        !read_sections(object, image, load16(header.data + PE_SECTION_COUNT), error))
        return false;
    if (load16(header.data + PE_MACHINE) != MACHINE_X86_64)
        return object_give_up(object,
                              "Windows files for processors other than x86-64 are not supported");
    if (is_arm64ec(object))
        return object_give_up(object, "ARM64EC files are not supported");
    if (image->directories[PE_MANAGED].size)
        return object_give_up(object, "managed (.NET) files are not supported");

    bool is_signed = image->directories[PE_SIGNATURE].size != 0;
    if (is_signed && (load16(header.data + PE_DLL_CHARACTERISTICS) & FORCE_INTEGRITY))
        object_refuse(object, "it is marked to load only with a valid signature");
    else if (is_signed && !object->options->drop_signature)
        object->obstacle = (struct obstacle){true, FATBIN_REASON_SIGNED, NULL};
    object->instructions = &x86_instructions;
    object->convention = CONVENTION_MICROSOFT;
    object->fixed_address = (load16(header.data + PE_CHARACTERISTICS) & RELOCATIONS_STRIPPED) ||
                            !image->directories[PE_RELOCATIONS].size;
    object->index_base = object->image_base = image->base;
    object->system = "windows";
    object->load_table =
        bytes_of(object->file.data + image->table,
                 load16(header.data + PE_SECTION_COUNT) * sizeof(struct pe_section));
    /* Microsoft documents 2 GB, but the loader is reported to stop here. docs/internals/windows.md
     * has more.
     */
    object->image_limit = 0x77000000;
    object->checksum_offset = pe_field(object, PE_CHECKSUM) ? image->header + PE_CHECKSUM : 0;
    find_symbols(object, image);
    return describe_sections(object, image, error);
}

const struct object_format pe_format = {
    .name = "pe",
    .magic = "MZ",
    .recognises = recognises_pe,
    .open = open_pe,
    .visit_addresses = pe_visit_addresses,
    .visit_names = pe_visit_names,
    .read_functions = pe_read_functions,
    .read_needs = pe_read_needs,
    .plan_growth = pe_plan_growth,
    .lay_out = pe_lay_out,
    .checksum = pe_checksum,
};
