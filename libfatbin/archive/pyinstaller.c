/* The members come first, then their table, then a cookie that locates both. Numbers are
 * big-endian. */
#include "archive/pyinstaller.h"

#include "base/monitor.h"
#include "base/text.h"

#define COOKIE_MAGIC "MEI\014\013\012\013\016"

enum {
    COOKIE_SIZE = 88,
    COOKIE_REACH = 4096, /* Signing tools pad the file after it. */
    ENTRY_HEADER_SIZE = 18,
    ZLIB_HEADER_SIZE = 2,
    ZLIB_TRAILER_SIZE = 4,
};

static uint32_t take_number(struct reader *reader) {
    return __builtin_bswap32((uint32_t)reader_integer(reader, 4));
}

/* Gives the size of the bytes if there is none. */
static size_t find_cookie(struct bytes stored) {
    size_t from = stored.size - MIN(stored.size, COOKIE_REACH);
    size_t at = bytes_find(stored, from, bytes_of_text(COOKIE_MAGIC));
    return range_fits(stored.size, at, COOKIE_SIZE) ? at : stored.size;
}

bool pyinstaller_is_in(struct bytes stored) {
    return find_cookie(stored) < stored.size;
}

static bool find_table(struct bytes stored, struct bytes *archive, struct bytes *table) {
    size_t end = find_cookie(stored) + COOKIE_SIZE;
    struct reader cookie = {.rest = bytes_from(stored, end - COOKIE_SIZE)};
    reader_take(&cookie, strlen(COOKIE_MAGIC));
    uint32_t size = take_number(&cookie);
    uint32_t table_offset = take_number(&cookie);
    uint32_t table_size = take_number(&cookie);
    if (cookie.overrun || size > end)
        return false;
    *archive = bytes_of(stored.data + end - size, size);
    return bytes_slice(*archive, table_offset, table_size, table);
}

struct table_entry {
    struct bytes name;
    struct bytes stored;
    uint32_t size;
    enum compression compression;
    int type;
};

static bool take_entry(struct reader *table, struct bytes archive, struct table_entry *entry) {
    uint32_t entry_size = take_number(table);
    uint32_t offset = take_number(table);
    uint32_t stored_size = take_number(table);
    entry->size = take_number(table);
    entry->compression = reader_integer(table, 1) ? COMPRESSION_DEFLATE : COMPRESSION_NONE;
    entry->type = (int)reader_integer(table, 1);
    if (entry_size < ENTRY_HEADER_SIZE)
        return false;
    entry->name = reader_take(table, entry_size - ENTRY_HEADER_SIZE);
    if (table->overrun || !bytes_slice(archive, offset, stored_size, &entry->stored))
        return false;
    if (!entry->compression)
        return true;
    return bytes_slice(entry->stored, ZLIB_HEADER_SIZE,
                       (uint64_t)stored_size - ZLIB_HEADER_SIZE - ZLIB_TRAILER_SIZE,
                       &entry->stored);
}

static bool offer(const struct table_entry *entry, const struct unpacking *unpacking,
                  struct error *error) {
    struct member member = {.is_file = true, .size = entry->size};
    if (!budget_add_member(unpacking->budget, entry->name.size, entry->size, error))
        return false;
    member.name = member.stated_name = pool_copy(unpacking->pool, entry->name, error);
    if (!member.name)
        return false;
    struct member_source source = {decoder_open(entry->compression, entry->stored, error),
                                   .ends_with_it = true};
    bool is_read = source.decoder && member_read(unpacking, &member, source, error);
    decoder_close(source.decoder);
    return is_read && member_offer(unpacking, &member, error);
}

bool pyinstaller_unpack(struct bytes stored, const struct unpacking *unpacking,
                        struct error *error) {
    struct bytes archive;
    struct reader table = {0};
    if (!find_table(stored, &archive, &table.rest))
        return FAIL_DAMAGED(error, "its PyInstaller archive is invalid or truncated");
    while (table.rest.size) {
        struct table_entry entry;
        if (!take_entry(&table, archive, &entry))
            return FAIL_DAMAGED(error, "the table of its PyInstaller archive is invalid");
        /* Options, symbolic links and files of another program have no content here. */
        if (is_one_of(entry.type, "ond"))
            continue;
        if (!monitor_continue(unpacking->monitor, error) || !offer(&entry, unpacking, error))
            return false;
    }
    return true;
}
