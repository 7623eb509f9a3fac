#include "container/container.h"

#include "base/limits.h"

/* The magic, version 1, and a header of 16 bytes. */
static const uint8_t signature[] = {0x50, 0xED, 0x55, 0xBA, 0x01, 0x00, 0x10, 0x00};
enum {
    MAGIC_SIZE = 4
};

/* Offsets in an entry's header. */
enum {
    FIELD_KIND = 0x00,
    FIELD_FORMAT = 0x02,
    FIELD_HEADER_SIZE = 0x04,
    FIELD_STORED_SIZE = 0x08,
    FIELD_COMPRESSED_SIZE = 0x10,
    FIELD_DESCRIPTOR = 0x14,
    FIELD_MINOR = 0x18,
    FIELD_MAJOR = 0x1A,
    FIELD_ARCH = 0x1C,
    FIELD_IDENTIFIER = 0x20,
    FIELD_IDENTIFIER_SIZE = 0x24,
    FIELD_FLAGS = 0x28,
    FIELD_PLAIN_SIZE = 0x38,
    FIXED_HEADER_SIZE = 0x40,
};

enum {
    ENTRY_FORMAT = 0x0101,
    DESCRIPTOR_SIZE = 8,
};

bool container_starts_at(struct bytes bytes) {
    return bytes_start_with(bytes, bytes_of(signature, MAGIC_SIZE));
}

size_t container_find(struct bytes bytes, size_t from) {
    return bytes_find(bytes, from, bytes_of(signature, MAGIC_SIZE));
}

/* The extras come in any order, so only their offsets tell where they are. */
static bool parse_extras(struct bytes header, struct entry *entry) {
    const uint8_t *fields = header.data;
    uint32_t identifier_size = load32(fields + FIELD_IDENTIFIER_SIZE);
    if (identifier_size && !bytes_slice(header, load32(fields + FIELD_IDENTIFIER), identifier_size,
                                        &entry->identifier))
        return false;
    uint32_t descriptor_offset = load32(fields + FIELD_DESCRIPTOR);
    if (!descriptor_offset)
        return true;
    struct bytes descriptor;
    if (!bytes_slice(header, descriptor_offset, DESCRIPTOR_SIZE, &descriptor))
        return false;
    uint64_t offset = load32(descriptor.data);
    uint32_t size = load32(descriptor.data + 4);
    /* A compat block starts with a zero byte that its length leaves out. */
    return size == 0 ||
           bytes_slice(header, offset + (entry->kind == ENTRY_CUBIN), size, &entry->options);
}

/* Returns what is wrong with the entry, or NULL. */
static const char *parse_entry(struct bytes entries, struct entry *entry) {
    if (entries.size < FIXED_HEADER_SIZE)
        return "its header is cut short";
    const uint8_t *fields = entries.data;
    uint32_t header_size = load32(fields + FIELD_HEADER_SIZE);
    uint64_t flags = load64(fields + FIELD_FLAGS);
    *entry = (struct entry){
        .kind = load16(fields + FIELD_KIND),
        .arch.number = load32(fields + FIELD_ARCH),
        .arch.suffix = (char)(flags & ENTRY_SUFFIX_A   ? 'a'
                              : flags & ENTRY_SUFFIX_F ? 'f'
                                                       : 0),
        .major_version = load16(fields + FIELD_MAJOR),
        .minor_version = load16(fields + FIELD_MINOR),
        .flags = flags,
    };
    if (entry->kind == 0 || header_size < FIXED_HEADER_SIZE)
        return "its header is invalid";
    if (!bytes_slice(entries, header_size, load64(fields + FIELD_STORED_SIZE), &entry->payload))
        return "it runs past the end of the container";
    entry->whole = bytes_of(fields, header_size + entry->payload.size);
    entry->plain_size = entry->payload.size;
    /* Other kinds are carried through, so nothing more is asked of them. */
    if (entry->kind != ENTRY_PTX && entry->kind != ENTRY_CUBIN)
        return NULL;

    if (!parse_extras(bytes_of(fields, header_size), entry))
        return "its options or identifier lie outside its header";
    if (entry_is_compressed(entry)) {
        entry->plain_size = load64(fields + FIELD_PLAIN_SIZE);
        if (!bytes_slice(entry->payload, 0, load32(fields + FIELD_COMPRESSED_SIZE),
                         &entry->payload))
            return "its compressed size exceeds its stored size";
    }
    return NULL;
}

bool container_parse(struct bytes bytes, struct bytes *container, struct error *error) {
    if (bytes.size < CONTAINER_HEADER_SIZE ||
        !bytes_start_with(bytes, bytes_of(signature, sizeof signature)))
        return FAIL_DAMAGED(error, "its header is invalid or cut short");
    uint64_t size = load64(bytes.data + sizeof signature);
    struct bytes entries;
    if (!bytes_slice(bytes, CONTAINER_HEADER_SIZE, size, &entries))
        return FAIL_DAMAGED(error, "it is cut short: it states %" PRIu64 " bytes, and %zu follow",
                            size, bytes.size - CONTAINER_HEADER_SIZE);
    for (size_t number = 1; entries.size; number++) {
        struct entry entry;
        const char *fault = parse_entry(entries, &entry);
        if (fault)
            return FAIL_DAMAGED(error, "entry %zu: %s", number, fault);
        if (!within_limit(number, LIMIT_ENTRIES, "entries", error))
            return false;
        entries = bytes_from(entries, entry.whole.size);
    }
    *container = bytes_of(bytes.data, CONTAINER_HEADER_SIZE + size);
    return true;
}

bool entry_take(struct bytes *entries, struct entry *entry) {
    if (parse_entry(*entries, entry))
        return false;
    *entries = bytes_from(*entries, entry->whole.size);
    return true;
}

void container_build_header(uint8_t header[CONTAINER_HEADER_SIZE], uint64_t entries_size) {
    memcpy(header, signature, sizeof signature);
    store64(header + sizeof signature, entries_size);
}

void entry_build_header(struct buffer *header, const struct entry *entry) {
    uint64_t identifier_room =
        entry->identifier.size ? align_up(entry->identifier.size + 1, CONTAINER_ALIGNMENT) : 0;
    uint64_t descriptor = FIXED_HEADER_SIZE + identifier_room;
    bool has_descriptor = entry->kind == ENTRY_PTX || entry->options.size;
    uint64_t options_room =
        DESCRIPTOR_SIZE + align_up(entry->options.size + 1, CONTAINER_ALIGNMENT);
    uint64_t suffix = entry->arch.suffix == 'a'   ? ENTRY_SUFFIX_A
                      : entry->arch.suffix == 'f' ? ENTRY_SUFFIX_F
                                                  : 0;
    bool compressed = entry_is_compressed(entry);

    uint8_t fields[FIXED_HEADER_SIZE] = {0};
    store16(fields + FIELD_KIND, entry->kind);
    store16(fields + FIELD_FORMAT, ENTRY_FORMAT);
    store32(fields + FIELD_HEADER_SIZE, descriptor + (has_descriptor ? options_room : 0));
    store64(fields + FIELD_STORED_SIZE, align_up(entry->payload.size, CONTAINER_ALIGNMENT));
    store32(fields + FIELD_COMPRESSED_SIZE, compressed ? entry->payload.size : 0);
    store32(fields + FIELD_DESCRIPTOR, has_descriptor ? descriptor : 0);
    store16(fields + FIELD_MINOR, entry->minor_version);
    store16(fields + FIELD_MAJOR, entry->major_version);
    store32(fields + FIELD_ARCH, entry->arch.number);
    store32(fields + FIELD_IDENTIFIER, identifier_room ? FIXED_HEADER_SIZE : 0);
    store32(fields + FIELD_IDENTIFIER_SIZE, entry->identifier.size);
    store64(fields + FIELD_FLAGS, entry->flags | suffix);
    store64(fields + FIELD_PLAIN_SIZE, compressed ? entry->plain_size : 0);
    buffer_append(header, bytes_of(fields, sizeof fields));

    if (identifier_room) {
        buffer_append(header, entry->identifier);
        buffer_integer(header, 0, 1);
        buffer_pad(header, CONTAINER_ALIGNMENT);
    }
    if (has_descriptor) {
        buffer_integer(header, descriptor + DESCRIPTOR_SIZE, 4);
        buffer_integer(header, entry->options.size, 4);
        if (entry->kind == ENTRY_CUBIN)
            buffer_integer(header, 0, 1);
        buffer_append(header, entry->options);
        if (entry->kind != ENTRY_CUBIN)
            buffer_integer(header, 0, 1);
        buffer_pad(header, CONTAINER_ALIGNMENT);
    }
}
