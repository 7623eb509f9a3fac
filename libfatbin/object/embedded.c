/* The headers are read by hand, since every build must know both formats here. */
#include "object/embedded.h"

#include "base/limits.h"
#include "base/text.h"
#include "fatbin/sections.h"

#define ELF_START "\177ELF\2\1\1"
#define ELF_32_START "\177ELF\1\1\1"

enum {
    PE_HEADER_SIZE = 24,
    PE_32_PLUS = 0x20B,
    PE_SIGNATURE_ENTRY = 168,
    PE_32_SIGNATURE_ENTRY = 152,
    PE_SECTION_SIZE = 40,
    PE_SECTION_LIMIT = 96,
    UPX_TRAILER_SIZE = 36,
    UPX_PE_HEADERS_SIZE = 4096,
};

static void take_in(uint64_t *end, uint64_t offset, uint64_t size) {
    if (size)
        *end = MAX(*end, offset + size < offset ? UINT64_MAX : offset + size);
}

static void take_in_sections(uint64_t *end, struct bytes bytes) {
    struct sections sections;
    if (!open_sections(bytes, &sections))
        return;
    take_in(end, load64(bytes.data + HEADER_SECTIONS), sections.table.size);
    if (!sections_follow_table(&sections) || sections.count > LIMIT_SECTIONS)
        return;
    for (uint64_t i = 1; i < sections.count; i++) {
        struct span place = section_place(&sections, i);
        take_in(end, place.start, place.size);
    }
}

static uint64_t elf_end(struct bytes bytes) {
    const uint8_t *header = bytes.data;
    struct bytes segments;
    struct bytes sections;
    if (load16(header + 52) != HEADER_SIZE || load16(header + 56) > LIMIT_SEGMENTS ||
        !bytes_slice(bytes, load64(header + 32),
                     (uint64_t)load16(header + 56) * SEGMENT_HEADER_SIZE, &segments) ||
        !bytes_slice(bytes, load64(header + 40),
                     (uint64_t)load16(header + 60) * SECTION_HEADER_SIZE, &sections))
        return 0;
    uint64_t end = HEADER_SIZE;
    take_in(&end, load64(header + 32), segments.size);
    take_in(&end, load64(header + 40), sections.size);
    for (; segments.size; segments = bytes_from(segments, SEGMENT_HEADER_SIZE))
        take_in(&end, load64(segments.data + 8), load64(segments.data + 32));
    struct bytes names = bytes_from(sections, (uint64_t)load16(header + 62) * SECTION_HEADER_SIZE);
    if (names.size && load32(names.data + 4) != TYPE_NO_BITS)
        take_in(&end, load64(names.data + 24), load64(names.data + 32));
    take_in_sections(&end, bytes);
    return end;
}

/* Where its sections end. The signature lies outside them. */
static uint64_t pe_sections_end(struct bytes bytes, struct span *signature) {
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
    return end;
}

static uint64_t pe_end(struct bytes bytes) {
    struct span signature = {0};
    uint64_t end = pe_sections_end(bytes, &signature);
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
        end = pe_sections_end(file, &signature);
    else if (bytes_start_with(file, bytes_of_text(ELF_START)))
        end = elf_end(file);
    else if (bytes_start_with(file, bytes_of_text(ELF_32_START)))
        end = load32(file.data + 32) + (uint64_t)load16(file.data + 46) * load16(file.data + 48);
    if (signature.size && signature.start >= end)
        file.size = MIN(file.size, signature.start);
    return bytes_from(file, end ? end : file.size);
}

static struct bytes elf_section_named(struct bytes file, const char *wanted) {
    struct bytes none = bytes_from(file, file.size);
    if (!bytes_start_with(file, bytes_of_text(ELF_START)) || !embedded_size(file))
        return none;
    struct bytes sections = bytes_of(file.data + load64(file.data + 40),
                                     (size_t)load16(file.data + 60) * SECTION_HEADER_SIZE);
    struct bytes of_names =
        bytes_from(sections, (uint64_t)load16(file.data + 62) * SECTION_HEADER_SIZE);
    if (!of_names.size)
        return none;
    struct bytes names = bytes_from(file, load64(of_names.data + 24));
    for (; sections.size; sections = bytes_from(sections, SECTION_HEADER_SIZE)) {
        struct bytes name = bytes_from(names, load32(sections.data));
        struct bytes content;
        if (bytes_start_with(name, bytes_of(wanted, strlen(wanted) + 1)) &&
            load32(sections.data + 4) != TYPE_NO_BITS &&
            bytes_slice(file, load64(sections.data + 24), load64(sections.data + 32), &content))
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
    size_t table_end = HEADER_SIZE + (size_t)load16(file.data + 56) * SEGMENT_HEADER_SIZE;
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
