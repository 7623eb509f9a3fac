#include "compile/probes.h"

#include "base/file.h"
#include "compile/cache.h"

/* docs/internals/formats.md has the layout. */
#define NOTE_MAGIC "FPPROBE1"

static struct digest_text name_of(const struct ptxas *ptxas) {
    const struct file_info *file = &ptxas->file;
    uint64_t marks[] = {file->size, file->device, file->inode, (uint64_t)file->modified_ns,
                        (uint64_t)file->changed_ns};
    struct hasher hasher = hasher_start();
    hasher_add_field(&hasher, bytes_of_text(ptxas->path));
    hasher_add_field(&hasher, bytes_of_text(ptxas->version_text));
    hasher_add_field(&hasher, bytes_of(marks, sizeof marks));
    struct digest digest = hasher_finish(&hasher);
    return digest_hex(&digest);
}

bool probes_recall(struct pool *pool, const char *directory, struct ptxas *ptxas) {
    struct error ignored;
    struct reader note = {0};
    if (!directory || !probes_suit(ptxas))
        return false;
    if (cache_read_file(pool, directory, PROBES_GROUP, name_of(ptxas).text, NOTE_MAGIC,
                        &note.rest) != CACHE_FILE_READ)
        return false;
    struct bytes checksum = reader_take(&note, DIGEST_SIZE);
    if (!digest_is(digest_of(note.rest), checksum) || note.rest.size < DIGEST_SIZE)
        return false;
    struct ptxas noted = *ptxas;
    memcpy(&noted.identity, reader_take(&note, DIGEST_SIZE).data, DIGEST_SIZE);
    noted.newest_ptx = (unsigned)reader_integer(&note, 2);
    noted.can_split = reader_integer(&note, 1);
    while (note.rest.size) {
        struct arch target = {.number = (unsigned)reader_integer(&note, 2)};
        target.suffix = (char)reader_integer(&note, 1);
        if (!VECTOR_PUSH(pool, &ignored, &noted.targets, target))
            return false;
    }
    noted.has_identity = noted.is_noted = true;
    if (!note.overrun)
        *ptxas = noted;
    return !note.overrun;
}

void probes_remember(const char *directory, const struct ptxas *ptxas) {
    struct pool pool = {0};
    struct error ignored;
    struct buffer body = {.pool = &pool, .error = &ignored};
    if (!file_is_unchanged(ptxas->file, file_info(ptxas->path)))
        return;
    buffer_append(&body, digest_bytes(&ptxas->identity));
    buffer_integer(&body, ptxas->newest_ptx, 2);
    buffer_integer(&body, ptxas->can_split, 1);
    FOR_EACH (target, &ptxas->targets) {
        buffer_integer(&body, target->number, 2);
        buffer_integer(&body, (uint8_t)target->suffix, 1);
    }
    struct digest checksum = digest_of(buffer_bytes(&body));
    struct bytes parts[] = {bytes_of_text(NOTE_MAGIC), digest_bytes(&checksum),
                            buffer_bytes(&body)};
    if (!body.failed)
        cache_write_file(directory, PROBES_GROUP, name_of(ptxas).text,
                         &(bytes_list){parts, COUNT_OF(parts), COUNT_OF(parts)}, &ignored);
    pool_free(&pool);
}
