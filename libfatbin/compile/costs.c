#include "compile/costs.h"

#include "base/file.h"
#include "base/path.h"

/* docs/internals/formats.md has the layout. */
#define NOTE_MAGIC "FPCOSTS1"
#define GROUP "costs"

/* Rough, from TensorFlow's modules. Size predicts neither time nor memory well. */
#define BASE_MEMORY (64 * MIB)
#define MEMORY_PER_PTX_BYTE 48
#define MEMORY_FACTOR_IF_SPLIT 2
/* A link costs about this share of what its members did. */
#define LINK_SHARE 10
/* The order of quicker jobs does not matter, and a file for each would. */
#define SHORTEST_NOTED_SECONDS 1.0

static struct digest_text name_of(const struct job *job) {
    struct digest digest = digest_of(job->ptx.payload);
    return digest_hex(&digest);
}

static bool recall(const char *directory, const char *name, struct cost *cost) {
    struct pool pool = {0};
    struct reader note = {0};
    bool is_read =
        cache_read_file(&pool, directory, GROUP, name, NOTE_MAGIC, &note.rest) == CACHE_FILE_READ;
    struct cost noted = {.seconds = (double)reader_integer(&note, 4) / 1000};
    noted.memory = reader_integer(&note, 4) * MIB;
    pool_free(&pool);
    if (!is_read || note.overrun || noted.seconds < SHORTEST_NOTED_SECONDS)
        return false;
    *cost = noted;
    return true;
}

struct cost costs_expect(const struct caches *caches, const struct job *job) {
    uint64_t size = job->ptx.plain_size / (job->mode == JOB_LINK ? LINK_SHARE : 1);
    uint64_t memory = MEMORY_PER_PTX_BYTE * size * (job->is_split ? MEMORY_FACTOR_IF_SPLIT : 1);
    struct cost cost = {guess_compile_seconds(size), BASE_MEMORY + memory};
    if (job->mode == JOB_LINK)
        return cost;
    struct digest_text name = name_of(job);
    bool found = caches->own && recall(caches->own, name.text, &cost);
    FOR_EACH (directory, &caches->read_only)
        found = found || recall(*directory, name.text, &cost);
    return cost;
}

void costs_remember(const struct caches *caches, const struct job *job, struct cost cost) {
    if (!caches->own || job->mode == JOB_LINK || cost.seconds < SHORTEST_NOTED_SECONDS)
        return;
    uint8_t fields[8];
    store32(fields, (uint64_t)MIN(cost.seconds * 1000, UINT32_MAX));
    store32(fields + 4, align_up(cost.memory, MIB) / MIB);
    struct bytes parts[] = {bytes_of_text(NOTE_MAGIC), bytes_of(fields, sizeof fields)};
    struct error ignored;
    cache_write_file(caches->own, GROUP, name_of(job).text,
                     &(bytes_list){parts, COUNT_OF(parts), COUNT_OF(parts)}, &ignored);
}

bool costs_forget(struct pool *pool, const char *directory, int64_t before, struct error *error) {
    const char *group = path_join(pool, directory, GROUP, error);
    string_list paths = {0};
    if (!group || (file_link_info(group).kind == FILE_DIRECTORY &&
                   !directory_list(pool, group, &paths, error)))
        return false;
    FOR_EACH (path, &paths) {
        struct file_info info = file_link_info(*path);
        struct cost cost;
        if (info.kind == FILE_REGULAR && info.modified_ns / NS_PER_SECOND < before &&
            recall(directory, path_name(*path), &cost) && !file_delete(*path, error))
            return false;
    }
    return true;
}
