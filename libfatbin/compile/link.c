#include "compile/link.h"

#include "base/path.h"
#include "fatbin/payload.h"

static bool is_debug(const struct job *job) {
    return (job->ptx.flags & ENTRY_DEBUG) != 0;
}

static struct digest key_of(const struct job *job) {
    struct hasher hasher = hasher_start();
    hasher_add_field(&hasher, bytes_of_text(is_debug(job) ? "debug link" : "link"));
    hasher_add_field(&hasher, digest_bytes(&job->ptxas->linker.identity));
    hasher_add_field(&hasher, bytes_of_text(arch_name(job->target).text));
    FOR_EACH (input, &job->inputs) {
        hasher_add_field(&hasher, input->job ? digest_bytes(&input->job->key) : input->entry.whole);
        if (!input->job && input->entry.group_size)
            hasher_add_field(&hasher, input->entry.header);
    }
    return hasher_finish(&hasher);
}

void link_make_key(struct job *job) {
    job->key = job->masked_key = key_of(job);
}

void link_inherit_fault(struct job *job) {
    FOR_EACH (input, &job->inputs) {
        enum job_state state = input->job ? input->job->result.state : JOB_WAITING;
        if (state == JOB_FAILED || (state == JOB_REFUSED && job->result.state == JOB_WAITING))
            job->result = input->job->result;
    }
}

static bool write_member(const struct link_input *input, const struct spool *spool,
                         const char *path, struct cubin *cubin, struct error *error) {
    const struct job *job = input->job;
    struct entry entry =
        job ? cubin_entry(&job->result.cubin, job->target, spool_cubin(spool, job), &job->ptx)
            : input->entry;
    struct pool pool = {0};
    struct bytes plain;
    bool written = payload_read(&pool, &entry, UINT64_MAX, &plain, error) &&
                   cubin_parse(plain, cubin, error) && file_write(path, plain, error);
    pool_free(&pool);
    return written;
}

/* CUB and Thrust dispatch on the linked cubin's virtual architecture, so it must not be above any
 * member's. From sm_100 the linkers take the last input's, which would often be cudadevrt's. */
static bool write_members(struct pool *pool, const struct job *job, const struct spool *spool,
                          const char *directory, string_list *names, unsigned *lowest,
                          struct error *error) {
    size_t last = 0;
    *lowest = UINT32_MAX;
    FOR_EACH (input, &job->inputs) {
        struct cubin cubin;
        const char *name = pool_format(pool, error, "member%zu.cubin", names->count + 1);
        const char *path = name ? path_join(pool, directory, name, error) : NULL;
        if (!path || !write_member(input, spool, path, &cubin, error))
            return FAIL_IN(error, "member %zu", names->count + 1);
        if (cubin.virtual_gpu && cubin.virtual_gpu <= *lowest) {
            *lowest = cubin.virtual_gpu;
            last = names->count;
        }
        if (!VECTOR_PUSH(pool, error, names, name))
            return false;
    }
    for (; last + 1 < names->count; last++) {
        const char *moved = names->items[last];
        names->items[last] = names->items[last + 1];
        names->items[last + 1] = moved;
    }
    return true;
}

bool link_run(struct pool *pool, const struct job *job, const struct spool *spool,
              struct process_request request, struct attempt *attempt, struct error *error) {
    const struct linker *linker = &job->ptxas->linker;
    struct arch_name target = arch_name(job->target);
    const char *const fixed[] = {linker->program, "-arch",
                                 target.text,     "-o",
                                 ATTEMPT_OUTPUT,  linker->library ? "--library" : NULL,
                                 linker->library, NULL};
    string_list more = {0};
    unsigned lowest;
    if (!write_members(pool, job, spool, request.directory, &more, &lowest, error) ||
        !job_check_key(job, key_of(job), error) ||
        (is_debug(job) && !VECTOR_PUSH(pool, error, &more, "-g")) ||
        !attempt_run(pool, job, fixed, &more, request, attempt, error))
        return false;
    if (attempt->end != ATTEMPT_SUCCEEDED || attempt->cubin.virtual_gpu <= lowest)
        return true;
    attempt->end = ATTEMPT_REFUSED;
    attempt->message = pool_format(
        pool, error,
        "the linker marked code from compute_%u as compute_%u, which would mislead CUB and Thrust",
        lowest, attempt->cubin.virtual_gpu);
    return attempt->message != NULL;
}
