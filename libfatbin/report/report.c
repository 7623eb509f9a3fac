#include "report/report.h"

#include "report/remarks.h"
#include "report/totals.h"

enum {
    EXIT_DONE = 0,
    EXIT_FINDING = 1,
    EXIT_ERROR = 2,
    EXIT_INTERRUPTED = 130,
};

struct report {
    struct fatbin_report public; /* First, so that the caller's pointer is ours too. */
    struct pool pool;
    struct error error;
    struct error_message message;
    bool failed;
    bool has_finding; /* That counts with this --fail-on. */
};

struct report *report_create(void) {
    struct pool pool = {0};
    struct error ignored;
    struct report *report = POOL_NEW(&pool, struct report, 1, &ignored);
    if (report)
        report->pool = pool;
    return report;
}

struct pool *report_pool(struct report *report) {
    return &report->pool;
}

void fatbin_report_free(struct fatbin_report *report) {
    if (!report)
        return;
    struct pool pool = ((struct report *)report)->pool;
    pool_free(&pool);
}

/* These give NULL after any failure, which sticks. */
static void *keep(struct report *report, const void *value, size_t size) {
    void *copy = report->failed ? NULL : pool_alloc(&report->pool, size, 1, &report->error);
    report->failed = !copy;
    return copy && value ? memcpy(copy, value, size) : copy;
}

static const char *keep_text(struct report *report, const char *text) {
    return text ? keep(report, text, strlen(text) + 1) : NULL;
}

/* A NULL follows them. */
static void *keep_pointers(struct report *report, size_t count) {
    static const void *const none[1];
    return count ? keep(report, NULL, (count + 1) * sizeof(void *)) : (void *)none;
}

static const char *const *keep_texts(struct report *report, const char *const *texts,
                                     size_t count) {
    const char **copies = keep_pointers(report, count);
    for (size_t i = 0; copies && i < count; i++)
        copies[i] = keep_text(report, texts[i]);
    return copies;
}

static const struct fatbin_module *keep_module(struct report *report, const struct node *node,
                                               size_t index) {
    const struct task *task = gpu_file_of(node)->task;
    const struct module *module = &task->plan.modules.items[index];
    const struct fatbin_verdict **verdicts = keep_pointers(report, task->plan.targets->count);
    for (size_t i = 0; verdicts && i < task->plan.targets->count; i++) {
        struct decision decision = decide(gpu_file_of(node), index, i);
        struct fatbin_verdict verdict = decision_report(&decision);
        verdict.detail = keep_text(report, verdict.detail);
        verdict.empty_kernels =
            keep_texts(report, verdict.empty_kernels, verdict.empty_kernel_count);
        verdicts[i] = keep(report, &verdict, sizeof verdict);
    }
    struct fatbin_module kept = {
        .offset = object_offset_of(&task->binary.object, module->fatbin->bytes),
        .size = module->fatbin->bytes.size,
        .linkage = fatbin_reported_linkage(module->fatbin),
    };
    if (task->listed)
        kept = *task->listed[index];
    if (node->loose_places.count) {
        kept.offset = node->loose_places.items[index].span.start;
        kept.size = node->loose_places.items[index].span.size;
    }
    kept.verdicts = verdicts;
    kept.is_unloaded = module->fatbin->is_unloaded;
    return keep(report, &kept, sizeof kept);
}

static bool gains(const struct node *node) {
    return node->action == FATBIN_WRITTEN || node->action == FATBIN_WOULD_WRITE ||
           node->action == FATBIN_STORED;
}

/* `counted` has the modules that set the status, and `all` the others too. */
static bool is_finding(const struct session *session, const struct fatbin_file *file,
                       const struct fatbin_totals *all, const struct fatbin_totals *counted,
                       uint64_t fail_on) {
    if (file->pruning)
        return file->pruning->refused || all->cannot_run;
    if (!policy_judges_modules(&session->policy) || session->counts_only_findings)
        return false;
    return fail_on == FATBIN_FAIL_ON_ANY ? counted->left : counted->cannot_run;
}

/* Adds to the input's totals too. */
static void add_totals(struct report *report, const struct node *node, struct fatbin_file *file,
                       struct fatbin_totals *of_input) {
    const struct session *session = session_of(node);
    const struct plan *plan = gpu_file_of(node)->plan;
    const struct fatbin_totals **kept = keep_pointers(report, plan->targets->count);
    for (size_t i = 0; kept && of_input && i < plan->targets->count; i++) {
        struct fatbin_totals all = {0};
        struct fatbin_totals counted = {0};
        for (size_t j = 0; j < plan->modules.count; j++) {
            struct decision decision = decide(gpu_file_of(node), j, i);
            totals_count(&all, &decision);
            totals_count_for_input(&counted, &decision);
        }
        kept[i] = keep(report, &all, sizeof all);
        totals_add(&of_input[i], &counted);
        file->has_finding |= is_finding(session, file, &all, &counted, FATBIN_FAIL_ON_ANY);
        report->has_finding |=
            is_finding(session, file, &all, &counted, session->tree.options.fail_on);
    }
    file->totals = kept;
}

static const struct fatbin_pruning *keep_pruning(struct report *report, const struct node *node) {
    const struct obstacle *obstacle = node_obstacle(node);
    if (!gpu_file_of(node)->task->pruning || node->action == FATBIN_EXCLUDED)
        return NULL;
    struct fatbin_pruning pruning = *gpu_file_of(node)->task->pruning;
    if (obstacle && pruning.dropped_size)
        pruning = (struct fatbin_pruning){0, pruning.dropped_size + pruning.left_size, true,
                                          obstacle->reason, .detail = obstacle->detail};
    pruning.detail = keep_text(report, pruning.detail);
    pruning.lost_gpus = keep_text(report, pruning.lost_gpus);
    return keep(report, &pruning, sizeof pruning);
}

static const char *format_of(const struct node *node) {
    if (node->loose_places.count)
        return node->loose_kind == LOOSE_PTX ? "ptx" : "cubin";
    return object_format_name(&gpu_file_of(node)->task->binary.object);
}

static const struct fatbin_file *keep_file(struct report *report, const struct node *node,
                                           struct fatbin_totals *of_input) {
    const struct gpu_file *own = gpu_file_of(node);
    const struct task *task = own->task;
    const struct fatbin_module **modules = keep_pointers(report, task->plan.modules.count);
    for (size_t i = 0; modules && i < task->plan.modules.count; i++)
        modules[i] = keep_module(report, node, i);
    bool written = node->action == FATBIN_WRITTEN;
    uint64_t size = node->loose_places.count ? node->parent->size : node->size;
    struct fatbin_file file = {
        .path = keep_text(report, node->name),
        .format = format_of(node),
        .action = node->input->action == FATBIN_FAILED && !written && node->action != FATBIN_STORED
                      ? FATBIN_FAILED
                      : node->action,
        .size_before = size,
        .size_after = written ? node->result_size : size,
        .oldest_driver = gpu_file_oldest_driver(own, gains(node)),
        .module_count = task->plan.modules.count,
        .modules = modules,
        .nvidia = own->key.is_nvidias,
        .sets_status = own->weight != WEIGHT_NONE,
        .pruning = keep_pruning(report, node),
        .parent = keep_text(report, node_parent_name(node)),
        .package = keep_text(report, node->owner),
    };
    add_totals(report, node, &file, of_input);
    return keep(report, &file, sizeof file);
}

static const struct fatbin_step *keep_step(struct report *report, struct fatbin_step step) {
    size_t count = 0;
    while (step.arguments[count])
        count++;
    step.arguments = keep_texts(report, step.arguments, count);
    return keep(report, &step, sizeof step);
}

static void add_files(struct report *report, const struct input *input, size_t target_count,
                      struct fatbin_input *kept) {
    const struct fatbin_file **files =
        keep_pointers(report, kept->file_count = input->binaries.count);
    const struct fatbin_totals **pointers = keep_pointers(report, target_count);
    struct fatbin_totals *totals = keep(report, NULL, target_count * sizeof *totals + 1);
    for (size_t i = 0; totals && i < target_count; i++)
        pointers[i] = &totals[i];
    for (size_t i = 0; files && i < kept->file_count; i++) {
        files[i] = keep_file(report, input->binaries.items[i], totals);
        kept->has_finding |= files[i] && files[i]->has_finding;
    }
    kept->files = files;
    kept->totals = pointers;
}

static void add_lists(struct report *report, const struct input *input, struct fatbin_input *kept) {
    const struct fatbin_step **steps = keep_pointers(report, kept->step_count = input->steps.count);
    for (size_t i = 0; steps && i < kept->step_count; i++)
        steps[i] = keep_step(report, input->steps.items[i]);
    const struct fatbin_unexamined **unexamined =
        keep_pointers(report, kept->unexamined_count = input->unexamined.count);
    for (size_t i = 0; unexamined && i < kept->unexamined_count; i++) {
        const struct fatbin_unexamined *each = &input->unexamined.items[i];
        unexamined[i] = keep(report,
                             &(struct fatbin_unexamined){
                                 keep_text(report, each->path), keep_text(report, each->parent),
                                 keep_text(report, each->cause), keep_text(report, each->remedy)},
                             sizeof *each);
    }
    const struct fatbin_finding **findings =
        keep_pointers(report, kept->finding_count = input->findings.count);
    bool has_fault = kept->incomplete = kept->unexamined_count > 0;
    for (size_t i = 0; findings && i < kept->finding_count; i++) {
        findings[i] = input->findings.items[i];
        has_fault |= findings[i]->is_fault;
    }
    kept->has_finding |= has_fault;
    report->has_finding |= has_fault;
    kept->steps = steps;
    kept->unexamined = unexamined;
    kept->findings = findings;
    kept->notes = keep_texts(report, input->notes.items, kept->note_count = input->notes.count);
}

const struct fatbin_input *report_add_input(struct session *session, const struct input *input) {
    struct report *report = session->report;
    const struct node *root = &input->root;
    const struct error *error = &input->error;
    bool has_output = input->action == FATBIN_WRITTEN || input->action == FATBIN_WOULD_WRITE ||
                      input->action == FATBIN_COPIED || input->action == FATBIN_SKIPPED;
    bool is_binary =
        !root->format && (root->binary || root->children.count || root->action == FATBIN_EXCLUDED ||
                          input->action == FATBIN_DUPLICATE);
    struct fatbin_input kept = {
        .path = keep_text(report, input->source.path),
        .kind = is_binary ? "file" : NULL,
        .root_count = input->roots.count,
        .roots = input->roots.items,
        .store_size = input->store_size,
        .output = has_output ? keep_text(report, input->output) : NULL,
        .action = input->action,
        .status = error->status,
        .error = error->status ? keep_text(report, error_message(error).text) : NULL,
        .output_sha256 = has_output && input->has_output_digest
                             ? keep_text(report, digest_hex(&root->result_digest).text)
                             : NULL,
        .parent = keep_text(report, input->source.parent),
        .sidecar = input->sidecar && (input->changes_sidecar || input->sidecar->is_used)
                       ? keep_text(report, input->sidecar->path)
                       : NULL,
        .error_cause = error->status ? keep_text(report, error->cause) : NULL,
        .error_remedy = error->status && error->remedy[0] ? keep_text(report, error->remedy) : NULL,
    };
    /* An interrupted run has delivered some files. */
    FOR_EACH (node, &input->binaries) {
        bool is_open = kept.action == FATBIN_UNCHANGED || kept.action == FATBIN_STORED;
        if (session->has_failed && is_open && gains(*node))
            kept.action = (*node)->action;
    }
    if (root->format)
        kept.kind = root->format->name;
    if (input->is_store)
        kept.kind = "store";
    add_files(report, input, session->tree.targets.count, &kept);
    add_lists(report, input, &kept);
    return keep(report, &kept, sizeof kept);
}

static struct fatbin_report keep_session(struct report *report, struct session *session) {
    const arch_list *gpus = &session->tree.targets;
    const char **targets = keep_pointers(report, gpus->count);
    for (size_t i = 0; targets && i < gpus->count; i++)
        targets[i] = keep_text(report, arch_name(gpus->items[i]).text);
    const struct fatbin_ptxas **all_ptxas = keep_pointers(report, session->toolchains.found.count);
    for (size_t i = 0; all_ptxas && i < session->toolchains.found.count; i++) {
        const struct ptxas *ptxas = &session->toolchains.found.items[i];
        struct fatbin_ptxas kept = {keep_text(report, ptxas->path),
                                    keep_text(report, ptxas->version_text), ptxas->chosen,
                                    ptxas->fault};
        all_ptxas[i] = keep(report, &kept, sizeof kept);
    }
    const struct fatbin_input **inputs = keep_pointers(report, session->queue.count);
    size_t input_count = 0;
    FOR_EACH (queued, &session->queue) {
        const struct fatbin_input *input =
            (*queued)->was_opened
                ? (*queued)->report
                : report_add_input(session, &(struct input){.source = (*queued)->source});
        if (inputs && input)
            inputs[input_count++] = input;
    }
    const struct fatbin_shard *shard =
        session->batch.shard.count ? keep(report, &session->batch.shard, sizeof *shard) : NULL;
    bool is_plan = session_has_flag(session, FATBIN_DRY_RUN) || session->fix_facts;
    struct fatbin_estimate *estimate = is_plan ? session->estimate : NULL;
    FOR_EACH (part, &session->parts) {
        const struct fatbin_estimate *more = (*part)->estimate;
        if (more && (estimate || (estimate = keep(report, NULL, sizeof *estimate))))
            *estimate = (struct fatbin_estimate){
                estimate->jobs + more->jobs, estimate->cached + more->cached,
                estimate->cpu_seconds + more->cpu_seconds, estimate->disk_size + more->disk_size,
                estimate->seconds + more->seconds};
    }
    return report->failed ? (struct fatbin_report){0}
                          : (struct fatbin_report){
                                .target_count = gpus->count,
                                .targets = targets,
                                .ptxas_count = session->toolchains.found.count,
                                .ptxas = all_ptxas,
                                .input_count = input_count,
                                .inputs = inputs,
                                .cache = session->cache_facts,
                                .gpu = session->gpu_facts,
                                .shard = shard,
                                .part_count = session->parts.count,
                                .parts = session->parts.items,
                                .table = session->table,
                                .estimate = estimate,
                                .usage = session->usage_facts,
                                .fix = session->fix_facts,
                            };
}

/* The run that patches reports the findings. A shard's status says only whether it did its part. */
static int exit_status_of(const struct report *report, const struct session *session) {
    const struct fatbin_report *public = &report->public;
    if (public->status != FATBIN_OK)
        return public->status == FATBIN_ERROR_CANCELLED ? EXIT_INTERRUPTED : EXIT_ERROR;
    for (size_t i = 0; i < public->input_count; i++) {
        if (public->inputs[i]->status != FATBIN_OK)
            return EXIT_ERROR;
    }
    bool has_finding = report->has_finding || (public->cache && public->cache->damaged_entries);
    has_finding |= public->fix && !public->fix->is_done && public->fix->measure_count;
    FOR_EACH (part, &session->parts) {
        if ((*part)->exit_status > EXIT_FINDING)
            return (*part)->exit_status;
        has_finding |= (*part)->exit_status == EXIT_FINDING;
    }
    return has_finding && !public->shard && session->tree.options.fail_on != FATBIN_FAIL_ON_NEVER
               ? EXIT_FINDING
               : EXIT_DONE;
}

struct fatbin_report *report_finish(struct session *session) {
    struct report *report = session->report;
    struct fatbin_report *public = &report->public;
    *public = keep_session(report, session);
    if (session->purpose.aim == AIM_ADD && !session->has_failed && !report->failed)
        report->failed =
            !remarks_make(&report->pool, public, session->is_unchecked, &report->error);
    if (session->has_failed)
        report->error = session->error;
    if (session->has_failed || report->failed) {
        report->message = error_message(&report->error);
        public->status = report->error.status;
        public->error = report->message.text;
        public->error_cause = report->error.cause;
        public->error_remedy = report->error.remedy[0] ? report->error.remedy : NULL;
    }
    public->command = session->purpose.name;
    public->dry_run = session_has_flag(session, FATBIN_DRY_RUN);
    public->exit_status = exit_status_of(report, session);
    return public;
}
