#include "compile/split.h"

#include "base/text.h"

#include <inttypes.h>

/* Splitting takes about twice the memory, which a module of a few seconds is not worth. */
#define SMALLEST_BY_DEFAULT (4 * MIB)
#define SMALLEST_ON_REQUEST MIB

/* A new list, since jobs share theirs. */
static bool append_option(struct pool *pool, string_list *options, uint64_t threads,
                          struct error *error) {
    const string_list old = *options;
    *options = (string_list){0};
    FOR_EACH (option, &old) {
        if (!VECTOR_PUSH(pool, error, options, *option))
            return false;
    }
    const char *option = pool_format(pool, error, "--split-compile=%" PRIu64, threads);
    return option && VECTOR_PUSH(pool, error, options, option);
}

bool split_if_large(struct pool *pool, struct job *job, uint64_t wanted, struct error *error) {
    if (wanted)
        return wanted == 1 || job->mode == JOB_LINK || job->ptx.plain_size < SMALLEST_ON_REQUEST ||
               append_option(pool, &job->options, wanted, error);
    /* Relocatable code comes out otherwise when it is split. */
    job->is_split = job->mode == JOB_WHOLE && job->ptxas->can_split &&
                    job->ptx.plain_size >= SMALLEST_BY_DEFAULT;
    return !job->is_split || append_option(pool, &job->options, SPLIT_MOST_THREADS, error);
}

bool split_options(struct pool *pool, const struct job *job, unsigned threads, string_list *options,
                   struct error *error) {
    *options = job->options;
    options->count -= job->is_split;
    return !job->is_split || append_option(pool, options, threads, error);
}

bool split_settle_cubin(struct pool *pool, const struct job *job, struct bytes *cubin,
                        struct error *error) {
    struct bytes note = job->is_split ? cubin_tool_note(*cubin) : (struct bytes){0};
    if (!text_skip_past(&note, "-split-compile ") || !note.size)
        return true;
    char *copy = pool_copy(pool, *cubin, error);
    if (!copy)
        return false;
    copy[note.data - cubin->data] = '0' + SPLIT_MOST_THREADS;
    *cubin = bytes_of(copy, cubin->size);
    return true;
}
