#include "fatbin/cubin.h"

#include "fatbin/sections.h"

enum {
    MACHINE_CUDA = 190,
    TYPE_RELOCATABLE = 1,
    /* From this ABI on, the GPU's number is the second byte of the flags. */
    SECOND_ABI = 8,
    FLAG_MERCURY = 0x2,
    FLAG_FOR_ONE_GPU = 0x8,     /* In the byte of the flags that does not have the GPU's number. */
    FIRST_GPU_WITH_SUFFIX = 90, /* For earlier ones, that flag means something else. */
    FIRST_GPU_WITH_COMPAT = 100,
    NOTE_VIRTUAL_GPU = 26,
    TYPE_OBJECT = 1,
    TYPE_FUNCTION = 2,
    TYPE_CUDA_OBJECT = 13,
    OTHER_IS_KERNEL = 0x10,
};

static bool read_sections(struct bytes bytes, struct cubin *cubin) {
    struct sections sections;
    if (!open_sections(bytes, &sections))
        return false;
    for (uint64_t i = 1; i < sections.count; i++) {
        const char *name = section_name(&sections, i);
        struct span place = section_place(&sections, i);
        /* Only where a cut could hide: a later ptxas may add a type that takes no room. */
        if (!name || (sections_follow_table(&sections) && place.size &&
                      !range_fits(bytes.size, place.start, place.size)))
            return false;
        if (cubin->gpu >= FIRST_GPU_WITH_COMPAT && strcmp(name, ".nv.compat") == 0 &&
            !section_content(&sections, i, &cubin->compat))
            return false;
        /* CUDA 12 has the first name for this note, and CUDA 13 the second. */
        struct bytes note;
        if ((strcmp(name, ".note.nv.cuver") == 0 || strcmp(name, ".note.nv.cuinfo") == 0) &&
            cubin->abi >= SECOND_ABI && section_content(&sections, i, &note) &&
            note.size >= NOTE_VIRTUAL_GPU + 2)
            cubin->virtual_gpu = load16(note.data + NOTE_VIRTUAL_GPU);
    }
    return true;
}

bool cubin_starts(struct bytes bytes) {
    return bytes.size >= HEADER_SIZE && bytes_start_with(bytes, bytes_of_text("\177ELF\2\1")) &&
           load16(bytes.data + HEADER_MACHINE) == MACHINE_CUDA;
}

bool cubin_parse(struct bytes bytes, struct cubin *cubin, struct error *error) {
    if (!cubin_starts(bytes))
        return FAIL_DAMAGED(error, "not a 64-bit cubin");
    unsigned abi = bytes.data[HEADER_ABI];
    const uint8_t *flags = bytes.data + HEADER_FLAGS;
    *cubin = (struct cubin){
        .gpu = flags[abi >= SECOND_ABI],
        .virtual_gpu = abi < SECOND_ABI ? flags[2] : 0,
        .abi = abi,
        .mercury = abi >= SECOND_ABI && (flags[0] & FLAG_MERCURY),
        .relocatable = load16(bytes.data + HEADER_TYPE) == TYPE_RELOCATABLE,
        .size = bytes.size,
    };
    /* A cubin that was cut short lacks one of its tables, or what follows them. */
    uint64_t segments_size = (uint64_t)load16(bytes.data + HEADER_SEGMENT_COUNT) *
                             load16(bytes.data + HEADER_SEGMENT_SIZE);
    if (!range_fits(bytes.size, load64(bytes.data + HEADER_SEGMENTS), segments_size) ||
        !read_sections(bytes, cubin))
        return FAIL_DAMAGED(error, "an incomplete cubin");
    return true;
}

static bool list_table(struct pool *pool, struct bytes table, struct bytes names,
                       symbol_list *symbols, struct error *error) {
    for (; table.size >= SYMBOL_SIZE; table = bytes_from(table, SYMBOL_SIZE)) {
        unsigned type = table.data[SYMBOL_INFO] & 0xF;
        const char *name = bytes_string_at(names, load32(table.data + SYMBOL_NAME));
        if (!name)
            return FAIL_DAMAGED(error, "a cubin's symbol has no name");
        /* The tools define these in every cubin. */
        bool is_built_in =
            name[0] == '.' || strncmp(name, "__nv_reserved", strlen("__nv_reserved")) == 0;
        if (is_built_in || !load16(table.data + SYMBOL_SECTION) ||
            (type != TYPE_FUNCTION && type != TYPE_OBJECT && type != TYPE_CUDA_OBJECT))
            continue;
        enum symbol_kind kind = type != TYPE_FUNCTION                        ? SYMBOL_VARIABLE
                                : table.data[SYMBOL_OTHER] & OTHER_IS_KERNEL ? SYMBOL_KERNEL
                                                                             : SYMBOL_FUNCTION;
        struct symbol symbol = {.kind = kind, .size = load64(table.data + SYMBOL_VALUE_SIZE)};
        if (!symbol_add(pool, symbols, bytes_of_text(name), symbol, error))
            return false;
    }
    return true;
}

bool cubin_list_symbols(struct pool *pool, struct bytes bytes, symbol_list *symbols,
                        struct error *error) {
    struct sections sections;
    if (!cubin_starts(bytes) || !open_sections(bytes, &sections))
        return FAIL_DAMAGED(error, "not a whole 64-bit cubin");
    for (uint64_t i = 1; i < sections.count; i++) {
        const uint8_t *header = section_header(&sections, i);
        struct bytes table;
        struct bytes names;
        if (load32(header + SECTION_TYPE) != TYPE_SYMBOL_TABLE)
            continue;
        if (!section_content(&sections, i, &table) ||
            !section_content(&sections, load32(header + SECTION_LINK), &names))
            return FAIL_DAMAGED(error, "a cubin's symbols lie outside it");
        return list_table(pool, table, names, symbols, error);
    }
    return true;
}

struct bytes cubin_tool_note(struct bytes bytes) {
    struct sections sections;
    struct bytes note = {0};
    if (!cubin_starts(bytes) || !open_sections(bytes, &sections))
        return note;
    for (uint64_t i = 1; i < sections.count; i++) {
        const char *name = section_name(&sections, i);
        if (name && strcmp(name, ".note.nv.tkinfo") == 0 && section_content(&sections, i, &note))
            break;
    }
    return note;
}

char cubin_suffix(struct bytes bytes, const struct cubin *cubin) {
    unsigned flags = bytes.data[HEADER_FLAGS + (cubin->abi < SECOND_ABI)];
    return cubin->gpu >= FIRST_GPU_WITH_SUFFIX && flags & FLAG_FOR_ONE_GPU ? 'a' : 0;
}

unsigned cubin_cuda_major(struct bytes prefix) {
    /* The first ABI has 129 here for CUDA 12.9. */
    return cubin_starts(prefix) && prefix.data[HEADER_ABI] < SECOND_ABI
               ? prefix.data[HEADER_TOOLKIT] / 10U
               : 0;
}

bool cubin_is_relocatable(struct bytes prefix) {
    return cubin_starts(prefix) && load16(prefix.data + HEADER_TYPE) == TYPE_RELOCATABLE;
}

struct entry cubin_entry(const struct cubin *cubin, struct arch target, struct bytes compressed,
                         const struct entry *source) {
    return (struct entry){
        .kind = ENTRY_CUBIN,
        .arch = target,
        .major_version = 1,
        .minor_version = cubin->abi,
        .flags = ENTRY_64_BIT | ENTRY_LZ4 | (cubin->mercury ? ENTRY_MERCURY : 0) |
                 (source->flags & (ENTRY_HOST_MASK | ENTRY_DEBUG)),
        .identifier = source->identifier,
        .options = cubin->compat,
        .payload = compressed,
        .plain_size = cubin->size,
    };
}
