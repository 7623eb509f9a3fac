/* Building a fatbin, as a list of passes. */
#include "commands/inventory.h"
#include "commands/loop.h"
#include "commands/pack/packing.h"

#include "base/stream.h"
#include "base/system.h"
#include "fatbin/fatbin.h"
#include "tree/publish.h"

struct writing {
    struct packing *packing;
    struct input *result;
};

static bool check_output(const struct packing *packing, struct error *error) {
    const struct session *session = packing->session;
    const char *output = session->tree.options.output;
    if (!output)
        return FAIL(error, FATBIN_ERROR_USAGE, "name the fatbin to write with -o");
    struct barrier barrier = {0};
    FOR_EACH (path, &session->paths) {
        if (!output_add_barriers(output, *path, &barrier, &session->tree, error))
            return false;
        if (file_is_same(file_info(*path), file_info(output)))
            return FAIL_WITH(error, FATBIN_ERROR_USAGE, "choose another place",
                             "-o names the input %s", *path);
    }
    return output_reserve(output, barrier, &session->tree, error) &&
           output_check_new(output, FATBIN_MAGIC, "a fatbin", &session->tree, error);
}

/* Among equals the driver takes the first cubin and the last PTX, and a suffix should win. */
static int compare_variants(const void *a, const void *b) {
    const struct entry *first = &((const struct variant *)a)->entry;
    const struct entry *second = &((const struct variant *)b)->entry;
    if (first->kind != second->kind)
        return first->kind == ENTRY_CUBIN ? -1 : 1;
    if (first->arch.number != second->arch.number)
        return COMPARE(first->arch.number, second->arch.number);
    /* 'a', then 'f', then none. */
    int order = COMPARE((uint8_t)(first->arch.suffix - 1), (uint8_t)(second->arch.suffix - 1));
    return first->kind == ENTRY_CUBIN ? order : -order;
}

static bool append_fatbin(const struct packing *packing, struct draft *draft, struct error *error) {
    uint8_t header[FATBIN_HEADER_SIZE];
    if (!draft_append(draft, bytes_of(NULL, sizeof header), error))
        return false;
    FOR_EACH (variant, &packing->variants) {
        struct bytes payload = variant->entry.payload;
        if (!payload.size)
            continue;
        struct buffer entry_header = {.pool = &packing->session->pool, .error = error};
        entry_build_header(&entry_header, &variant->entry);
        if (entry_header.failed || !draft_append(draft, buffer_bytes(&entry_header), error) ||
            !stream_append(draft, payload, packing->session->tree.monitor, error) ||
            !draft_append(draft, bytes_of(NULL, -payload.size % FATBIN_ALIGNMENT), error))
            return false;
    }
    if (draft_size(draft) > FATBIN_SIZE_LIMIT)
        return FAIL_WITH(error, FATBIN_ERROR_UNSUPPORTED, "pack fewer architectures",
                         "the driver loads no fatbin over 2 GiB");
    fatbin_build_header(header, draft_size(draft) - sizeof header);
    return draft_overwrite(draft, 0, bytes_of(header, sizeof header), error);
}

/* To the reader the file is like any other, so it does not know which cubins are ours. */
static bool credit_job(struct verdict *verdict, struct job *job, struct arch target,
                       struct error *error) {
    bool waiting = job && job->result.state == JOB_WAITING;
    if (!waiting && verdict->report.outcome != FATBIN_ALREADY_SERVED)
        return FAIL_DAMAGED(error, "it has no cubin for %s", arch_name(target).text);
    if (job) {
        verdict->job = job;
        verdict->report.reason = FATBIN_REASON_HAS_PTX;
        verdict->report.outcome = FATBIN_WILL_COMPILE;
    }
    return true;
}

static bool has_several_origins(const struct packing *packing) {
    FOR_EACH (variant, &packing->variants) {
        if (variant->origin != packing->variants.items[0].origin)
            return true;
    }
    return false;
}

static bool describe_targets(const struct packing *packing, struct input *result,
                             struct error *error) {
    const struct plan *plan = gpu_file_of(&result->root)->plan;
    if (plan->modules.count != 1)
        return FAIL_DAMAGED(error, "it holds %zu modules", plan->modules.count);
    for (size_t i = 0; i < plan->targets->count; i++) {
        struct arch target = plan->targets->items[i];
        const struct variant *cubin = packing_choose(packing, ENTRY_CUBIN, target);
        if (!credit_job(&plan->modules.items[0].verdicts[i], cubin->job, target, error))
            return false;
        /* Someone may expect that such inputs are linked. */
        if (has_several_origins(packing) &&
            !node_add_note(&result->root,
                           pool_format(&result->pool, error, "%s loads only the code from %s",
                                       arch_name(target).text, cubin->origin),
                           error))
            return false;
    }
    return true;
}

static bool fill(void *context, struct draft *draft, const char *directory, struct error *error) {
    (void)directory;
    struct writing *writing = context;
    struct session *session = writing->packing->session;
    struct blob *content =
        append_fatbin(writing->packing, draft, error) ? blob_of_draft(draft, error) : NULL;
    if (!content)
        return false;
    struct digest digest = digest_of(content->bytes);
    struct input *result = writing->result =
        loop_read_back(session, session->tree.options.output, content, error);
    if (result)
        result->root.result_digest = digest;
    return (result && describe_targets(writing->packing, result, error)) ||
           error_blame_output(error);
}

static bool fill_scratch(struct writing *writing, struct error *error) {
    struct draft *draft = draft_create(system_temporary_directory(), error);
    bool filled = draft && fill(writing, draft, NULL, error);
    draft_close(draft);
    return filled;
}

static bool write_fatbin(struct packing *packing, struct error *error) {
    struct session *session = packing->session;
    const char *path = session->tree.options.output;
    bool dry_run = session_has_flag(session, FATBIN_DRY_RUN);
    VECTOR_SORT(&packing->variants, compare_variants);
    struct writing writing = {packing, NULL};
    if (dry_run ? !fill_scratch(&writing, error)
                : !output_write(&(struct output){.destination = path}, fill, &writing,
                                &session->tree, error))
        return FAIL_IN(error, "%s", path);

    struct input *result = writing.result;
    result->root.result_size = result->root.size;
    result->root.action = result->action = dry_run ? FATBIN_WOULD_WRITE : FATBIN_WRITTEN;
    result->output = path;
    result->has_output_digest = !dry_run;
    result->passed_over = false;
    return true;
}

static bool check_options(struct session *session, struct error *error) {
    const char *libdevice = session->tree.options.libdevice;
    if (libdevice && file_info(libdevice).kind != FILE_REGULAR)
        return FAIL_WITH(error, FATBIN_ERROR_USAGE,
                         "--libdevice takes the path of a libdevice.10.bc", "%s is not a file",
                         libdevice);
    return session->paths.count || FAIL(error, FATBIN_ERROR_USAGE, "no file was given");
}

/* The report lists the output, and a fault in any input is the whole run's. */
static bool pack(struct session *session, struct error *error) {
    struct packing packing = {.session = session};
    if (!packing_read(&packing, error) || !check_output(&packing, error))
        return false;
    if (!packing_plan(&packing, error) || !session_look_up(session, error) ||
        !session_compile(session, (struct interlude){0}, error))
        return false;
    return packing_take_results(&packing, error) && write_fatbin(&packing, error);
}

struct fatbin_report *fatbin_pack(const char *const *paths, const struct fatbin_options *options) {
    static const struct purpose purpose = {"pack", AIM_PACK, .examine = inventory_take};
    struct session session;
    if (!loop_open(&session, &purpose, paths, options))
        return NULL;
    loop_step(&session, session_require_gpus);
    loop_step(&session, check_options);
    loop_step(&session, pack);
    return loop_close(&session);
}
