/* The headers are read by hand, since every build must know both formats here. */
#include "object/embedded.h"

#include "base/limits.h"
#include "base/text.h"
#include "fatbin/sections.h"

#define ELF_START "\177ELF\2\1\1"
#define ELF_32_START "\177ELF\1\1\1"

enum {
    ELF_32_SEGMENT_SIZE = 32,
    PE_HEADER_SIZE = 24,
    PE_32_PLUS = 0x20B,
    PE_SIGNATURE_ENTRY = 168,
    PE_32_SIGNATURE_ENTRY = 152,
    PE_SECTION_SIZE = 40,
    PE_SECTION_LIMIT = 96,
    PE_SYMBOL_SIZE = 18,
    UPX_TRAILER_SIZE = 36,
    UPX_PE_HEADERS_SIZE = 4096,
};

static void take_in(uint64_t *end, uint64_t offset, uint64_t size) {
    if (size)
        *end = MAX(*end, offset + size < offset ? UINT64_MAX : offset + size);
}

/* A program runs without sections, so a table that cannot be read is no fault here. */
static void take_in_sections(uint64_t *end, struct bytes bytes) {
    uint64_t offset = load64(bytes.data + HEADER_SECTIONS);
    uint64_t count = load16(bytes.data + HEADER_SECTION_COUNT);
    struct sections sections;
    if (!open_sections(bytes, &sections)) {
        take_in(end, offset, count * SECTION_HEADER_SIZE);
        return;
    }
    take_in(end, offset, sections.table.size);
    take_in(end, (uint64_t)(sections.names.data - bytes.data), sections.names.size);
    if (!sections_follow_table(&sections) || sections.count > LIMIT_SECTIONS)
        return;
    for (uint64_t i = 1; i < sections.count; i++) {
        struct span place = section_place(&sections, i);
        take_in(end, place.start, place.size);
    }
}

/* Past the end of the bytes if the file is cut short. */
static uint64_t elf_end(struct bytes bytes) {
    uint64_t offset = load64(bytes.data + HEADER_SEGMENTS);
    uint64_t count = load16(bytes.data + HEADER_SEGMENT_COUNT);
    struct bytes segments;
    if (load16(bytes.data + HEADER_OWN_SIZE) != HEADER_SIZE || count > LIMIT_SEGMENTS ||
        !bytes_slice(bytes, offset, count * SEGMENT_HEADER_SIZE, &segments))
        return 0;
    uint64_t end = HEADER_SIZE;
    take_in(&end, offset, segments.size);
    for (; segments.size; segments = bytes_from(segments, SEGMENT_HEADER_SIZE))
        take_in(&end, load64(segments.data + SEGMENT_OFFSET),
                load64(segments.data + SEGMENT_FILE_SIZE));
    take_in_sections(&end, bytes);
    return end;
}

static uint64_t elf_32_end(struct bytes bytes) {
    const uint8_t *header = bytes.data;
    struct bytes segments;
    if (!bytes_slice(bytes, load32(header + 28),
                     (uint64_t)load16(header + 44) * ELF_32_SEGMENT_SIZE, &segments))
        return 0;
    uint64_t end = 0;
    for (; segments.size; segments = bytes_from(segments, ELF_32_SEGMENT_SIZE))
        take_in(&end, load32(segments.data + 4), load32(segments.data + 16));
    take_in(&end, load32(header + 32), (uint64_t)load16(header + 46) * load16(header + 48));
    return end;
}

/* MinGW puts COFF symbols and their names just after the sections. Any other pointer is stale. */
static void take_in_symbols(uint64_t *end, struct bytes bytes, uint64_t offset, uint64_t count) {
    uint64_t names = offset + count * PE_SYMBOL_SIZE;
    if (offset && offset == *end && range_fits(bytes.size, names, sizeof(uint32_t)) &&
        range_fits(bytes.size, names, load32(bytes.data + names)))
        *end = names + MAX(load32(bytes.data + names), sizeof(uint32_t));
}

/* Where its sections and symbols end. The signature lies outside them. */
static uint64_t pe_image_end(struct bytes bytes, struct span *signature) {
    struct bytes header = bytes_from(bytes, load32(bytes.data + 60));
    struct bytes table;
    if (header.size < PE_HEADER_SIZE || !bytes_start_with(header, bytes_of("PE\0", 4)) ||
        load16(header.data + 6) > PE_SECTION_LIMIT ||
        !bytes_slice(header, PE_HEADER_SIZE + load16(header.data + 20),
                     (uint64_t)load16(header.data + 6) * PE_SECTION_SIZE, &table))
        return 0;
    uint64_t end = 0;
    size_t header_size = PE_HEADER_SIZE + (size_t)load16(header.data + 20);
    bool is_wide =
        header_size > PE_HEADER_SIZE + 1 && load16(header.data + PE_HEADER_SIZE) == PE_32_PLUS;
    size_t entry = is_wide ? PE_SIGNATURE_ENTRY : PE_32_SIGNATURE_ENTRY;
    if (header_size >= entry + 8)
        *signature = (struct span){load32(header.data + entry), load32(header.data + entry + 4)};
    for (; table.size; table = bytes_from(table, PE_SECTION_SIZE))
        take_in(&end, load32(table.data + 20), load32(table.data + 16));
    take_in_symbols(&end, bytes, load32(header.data + 12), load32(header.data + 16));
    return end;
}

static uint64_t pe_end(struct bytes bytes) {
    struct span signature = {0};
    uint64_t end = pe_image_end(bytes, &signature);
    take_in(&end, signature.start, signature.size);
    return end;
}

uint64_t embedded_size(struct bytes bytes) {
    uint64_t end = bytes.size < HEADER_SIZE                            ? 0
                   : bytes_start_with(bytes, bytes_of_text(ELF_START)) ? elf_end(bytes)
                   : bytes_start_with(bytes, bytes_of_text("MZ"))      ? pe_end(bytes)
                                                                       : 0;
    return end <= bytes.size ? end : 0;
}

/* What follows the program itself, up to any signature. */
static struct bytes overlay_of(struct bytes file) {
    struct span signature = {0};
    uint64_t end = 0;
    if (file.size < HEADER_SIZE)
        return bytes_from(file, file.size);
    if (bytes_start_with(file, bytes_of_text("MZ")))
        end = pe_image_end(file, &signature);
    else if (bytes_start_with(file, bytes_of_text(ELF_START)))
        end = elf_end(file);
    else if (bytes_start_with(file, bytes_of_text(ELF_32_START)))
        end = elf_32_end(file);
    if (signature.size && signature.start >= end)
        file.size = MIN(file.size, signature.start);
    return bytes_from(file, end ? end : file.size);
}

static struct bytes elf_section_named(struct bytes file, const char *wanted) {
    struct bytes none = bytes_from(file, file.size);
    struct sections sections;
    if (!bytes_start_with(file, bytes_of_text(ELF_START)) || !embedded_size(file) ||
        !open_sections(file, &sections))
        return none;
    for (uint64_t i = 1; i < sections.count; i++) {
        struct bytes name =
            bytes_from(sections.names, load32(section_header(&sections, i) + SECTION_NAME));
        struct bytes content;
        if (bytes_start_with(name, bytes_of(wanted, strlen(wanted) + 1)) &&
            section_place(&sections, i).size && section_content(&sections, i, &content))
            return content;
    }
    return none;
}

struct bytes embedded_payload(struct bytes file) {
    struct bytes section = elf_section_named(file, "pydata");
    return section.size ? section : overlay_of(file);
}

struct bytes embedded_without_overlay(struct bytes file) {
    if (embedded_is_packed(file))
        return bytes_of(file.data, 0);
    struct bytes overlay = overlay_of(file);
    return overlay.size ? bytes_of(file.data, (size_t)(overlay.data - file.data)) : file;
}

/* Its mark ends an ELF file. In an executable it also follows the segments' table and a checksum,
 * which shows where data has been appended. */
bool embedded_is_packed(struct bytes file) {
    struct bytes mark = bytes_of_text("UPX!");
    struct bytes headers = bytes_of(file.data, MIN(file.size, UPX_PE_HEADERS_SIZE));
    if (file.size < HEADER_SIZE)
        return false;
    if (bytes_start_with(file, bytes_of_text("MZ")))
        return text_contains(headers, "UPX1") && text_contains(headers, "UPX!");
    size_t table_end =
        HEADER_SIZE + (size_t)load16(file.data + HEADER_SEGMENT_COUNT) * SEGMENT_HEADER_SIZE;
    return bytes_start_with(bytes_from(file, file.size - UPX_TRAILER_SIZE), mark) ||
           bytes_start_with(bytes_from(file, table_end + sizeof(uint32_t)), mark);
}

struct span embedded_around(struct bytes bytes, size_t from, size_t inside) {
    static const char *const starts[] = {ELF_START, "MZ"};
    struct span found = {0};
    struct bytes before = bytes_of(bytes.data, inside);
    for (size_t i = 0; i < COUNT_OF(starts); i++) {
        for (size_t at = from;
             at < before.size &&
             (at = bytes_find(before, at, bytes_of_text(starts[i]))) < before.size;
             at++) {
            uint64_t size = embedded_size(bytes_from(bytes, at));
            if (at + size > inside) {
                found = (struct span){at, size};
                before.size = at;
            }
        }
    }
    return found;
}
