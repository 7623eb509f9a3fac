/* A cubin's sections. Cubins are ELF, but are read by hand, since this code also builds where
 * libelf does not. */
#ifndef FATBIN_SECTIONS_H
#define FATBIN_SECTIONS_H

#include "base/bytes.h"

enum {
    HEADER_ABI = 8,
    HEADER_TYPE = 16,
    HEADER_MACHINE = 18,
    HEADER_TOOLKIT = 20,
    HEADER_SEGMENTS = 32,
    HEADER_SECTIONS = 40,
    HEADER_FLAGS = 48,
    HEADER_OWN_SIZE = 52,
    HEADER_SEGMENT_SIZE = 54,
    HEADER_SEGMENT_COUNT = 56,
    HEADER_SECTION_COUNT = 60,
    HEADER_NAMES_INDEX = 62,
    HEADER_SIZE = 64,

    SECTION_NAME = 0,
    SECTION_TYPE = 4,
    SECTION_FLAGS = 8,
    SECTION_OFFSET = 24,
    SECTION_SIZE = 32,
    SECTION_LINK = 40,
    SECTION_ALIGNMENT = 48,
    SECTION_HEADER_SIZE = 64,

    SEGMENT_OFFSET = 8,
    SEGMENT_FILE_SIZE = 32,
    SEGMENT_MEMORY_SIZE = 40,
    SEGMENT_HEADER_SIZE = 56,

    SYMBOL_NAME = 0,
    SYMBOL_INFO = 4,
    SYMBOL_OTHER = 5,
    SYMBOL_SECTION = 6,
    SYMBOL_VALUE_SIZE = 16,
    SYMBOL_SIZE = 24,

    INDEX_IN_FIRST_SECTION = 0xFFFF,
    TYPE_SYMBOL_TABLE = 2,
    TYPE_NO_BITS = 8,
    TYPE_GLOBAL = 0x70000007,
    TYPE_LOCAL = 0x70000009,
    TYPE_SHARED = 0x7000000A,
    TYPE_RESERVED_SHARED = 0x70000015,
};

struct sections {
    struct bytes file;
    struct bytes table;
    struct bytes names;
    uint64_t count;
};

static inline const uint8_t *section_header(const struct sections *sections, uint64_t index) {
    return sections->table.data + index * SECTION_HEADER_SIZE;
}

/* Memory that is only reserved has a size, but takes no room in the file. */
static inline struct span section_place(const struct sections *sections, uint64_t index) {
    const uint8_t *header = section_header(sections, index);
    uint32_t type = load32(header + SECTION_TYPE);
    bool is_empty = type == TYPE_NO_BITS || type == TYPE_GLOBAL || type == TYPE_LOCAL ||
                    type == TYPE_SHARED || type == TYPE_RESERVED_SHARED;
    return (struct span){load64(header + SECTION_OFFSET),
                         is_empty ? 0 : load64(header + SECTION_SIZE)};
}

static inline bool section_content(const struct sections *sections, uint64_t index,
                                   struct bytes *content) {
    if (index >= sections->count)
        return false;
    const uint8_t *header = section_header(sections, index);
    return bytes_slice(sections->file, load64(header + SECTION_OFFSET),
                       load64(header + SECTION_SIZE), content);
}

/* The bytes must hold an ELF header. An offset of 0 means that the file has no table. */
static inline bool open_sections(struct bytes bytes, struct sections *sections) {
    uint64_t offset = load64(bytes.data + HEADER_SECTIONS);
    struct bytes first;
    if (!offset || !bytes_slice(bytes, offset, SECTION_HEADER_SIZE, &first))
        return false;
    *sections =
        (struct sections){.file = bytes, .count = load16(bytes.data + HEADER_SECTION_COUNT)};
    uint64_t names_index = load16(bytes.data + HEADER_NAMES_INDEX);
    if (sections->count == 0)
        sections->count = load32(first.data + SECTION_SIZE);
    if (names_index == INDEX_IN_FIRST_SECTION)
        names_index = load32(first.data + SECTION_LINK);
    return bytes_slice(bytes, offset, sections->count * SECTION_HEADER_SIZE, &sections->table) &&
           section_content(sections, names_index, &sections->names);
}

/* As in the cubins of CUPTI. In those of ptxas, the tables end the file. */
static inline bool sections_follow_table(const struct sections *sections) {
    return sections->names.data > sections->table.data;
}

/* NULL if it has none. */
static inline const char *section_name(const struct sections *sections, uint64_t index) {
    return bytes_string_at(sections->names, load32(section_header(sections, index) + SECTION_NAME));
}

#endif
