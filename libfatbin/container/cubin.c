#include "container/cubin.h"

/* Cubins are ELF, but are read here by hand: this code also builds where libelf does not. */
enum {
    HEADER_ABI = 8,
    HEADER_TYPE = 16,
    HEADER_MACHINE = 18,
    HEADER_SEGMENTS = 32,
    HEADER_SECTIONS = 40,
    HEADER_FLAGS = 48,
    HEADER_SEGMENT_SIZE = 54,
    HEADER_SEGMENT_COUNT = 56,
    HEADER_SECTION_COUNT = 60,
    HEADER_NAMES_INDEX = 62,
    HEADER_SIZE = 64,

    SECTION_NAME = 0,
    SECTION_OFFSET = 24,
    SECTION_SIZE = 32,
    SECTION_LINK = 40,
    SECTION_HEADER_SIZE = 64,
};

enum {
    MACHINE_CUDA = 190,
    TYPE_RELOCATABLE = 1,
    INDEX_IN_FIRST_SECTION = 0xFFFF,
    /* From this ABI on, the GPU's number is the second byte of the flags. */
    SECOND_ABI = 8,
    FLAG_MERCURY = 0x2,
    FIRST_GPU_WITH_COMPAT = 100,
};

static bool section_content(struct bytes bytes, const uint8_t *header, struct bytes *content) {
    return bytes_slice(bytes, load64(header + SECTION_OFFSET), load64(header + SECTION_SIZE),
                       content);
}

static bool read_sections(struct bytes bytes, struct cubin *cubin) {
    uint64_t offset = load64(bytes.data + HEADER_SECTIONS);
    struct bytes table;
    if (!bytes_slice(bytes, offset, SECTION_HEADER_SIZE, &table))
        return false;
    uint64_t count = load16(bytes.data + HEADER_SECTION_COUNT);
    uint64_t names_index = load16(bytes.data + HEADER_NAMES_INDEX);
    if (count == 0)
        count = load32(table.data + SECTION_SIZE);
    if (names_index == INDEX_IN_FIRST_SECTION)
        names_index = load32(table.data + SECTION_LINK);
    struct bytes names;
    if (names_index >= count || !bytes_slice(bytes, offset, count * SECTION_HEADER_SIZE, &table) ||
        !section_content(bytes, table.data + names_index * SECTION_HEADER_SIZE, &names))
        return false;

    for (uint64_t i = 1; i < count; i++) {
        const uint8_t *header = table.data + i * SECTION_HEADER_SIZE;
        const char *name = bytes_string_at(names, load32(header + SECTION_NAME));
        if (!name)
            return false;
        if (cubin->gpu >= FIRST_GPU_WITH_COMPAT && strcmp(name, ".nv.compat") == 0 &&
            !section_content(bytes, header, &cubin->compat))
            return false;
    }
    return true;
}

bool cubin_parse(struct bytes bytes, struct cubin *cubin, struct error *error) {
    if (bytes.size < HEADER_SIZE || !bytes_start_with(bytes, bytes_of_text("\177ELF\2\1")) ||
        load16(bytes.data + HEADER_MACHINE) != MACHINE_CUDA)
        return FAIL_DAMAGED(error, "not a 64-bit cubin");
    unsigned abi = bytes.data[HEADER_ABI];
    const uint8_t *flags = bytes.data + HEADER_FLAGS;
    *cubin = (struct cubin){
        .gpu = flags[abi >= SECOND_ABI],
        .abi = abi,
        .mercury = abi >= SECOND_ABI && (flags[0] & FLAG_MERCURY),
        .relocatable = load16(bytes.data + HEADER_TYPE) == TYPE_RELOCATABLE,
        .size = bytes.size,
    };
    /* The two tables end the file, so a cubin that was cut short fails here. */
    uint64_t segments_size = (uint64_t)load16(bytes.data + HEADER_SEGMENT_COUNT) *
                             load16(bytes.data + HEADER_SEGMENT_SIZE);
    if (!range_fits(bytes.size, load64(bytes.data + HEADER_SEGMENTS), segments_size) ||
        !read_sections(bytes, cubin))
        return FAIL_DAMAGED(error, "an incomplete cubin");
    return true;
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
