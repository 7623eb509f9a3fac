#include "commands/mirror/revision.h"

#include "base/text.h"
#include "commands/mirror/naming.h"
#include "decide/decision.h"
#include "deliver/destination.h"
#include "formats/packages.h"
#include "formats/wheel_variant.h"

static unsigned cuda_of_new_code(const struct input *input) {
    unsigned major = 0;
    FOR_EACH (node, &input->binaries) {
        struct decisions cursor = {.file = gpu_file_of(*node)};
        for (struct decision decision; decisions_next(&cursor, &decision);) {
            if (decision_gains(&decision, ROUTE_PATCH) && decision.job->ptxas)
                major = MAX(major, decision.job->ptxas->version.major);
        }
    }
    return major;
}

/* Whether all of it runs there, and some of it by new code. A conda package's bound may have other
 * reasons than its GPU code, so it counts only if that code could not run before. */
static bool is_admitted(const struct input *input, size_t gpu, bool is_conda) {
    bool gains = false;
    FOR_EACH (node, &input->binaries) {
        const struct gpu_file *file = gpu_file_of(*node);
        for (size_t module = 0; module < file->plan->modules.count; module++) {
            struct decision decision = decide(file, module, gpu);
            if (decision_gains(&decision, ROUTE_PATCH))
                gains |= !is_conda || decision.today == FATBIN_CANNOT_RUN;
            else if (reason_matters(decision.reason) && decision.today >= FATBIN_CANNOT_RUN)
                return false;
        }
    }
    return gains && !input->unexamined.count;
}

static bool list_admitted(struct input *input, bool is_conda, arch_list *gpus,
                          struct error *error) {
    const arch_list *targets = &input->tree->targets;
    for (size_t i = 0; i < targets->count; i++) {
        if (is_admitted(input, i, is_conda) &&
            !VECTOR_PUSH(&input->pool, error, gpus, targets->items[i]))
            return false;
    }
    return true;
}

bool revision_plan(struct mirror_directory *output, const struct mirrored *package,
                   struct input *input, struct revision *next, struct error *error) {
    const struct revision *last = newest_revision(package);
    struct variant_facts facts = {.cuda_major = cuda_of_new_code(input)};
    struct node *root = &input->root;
    const char *label = "";
    facts.cuda_major = MAX(facts.cuda_major, last ? last->cuda_major : 0);
    if (package->folder->is_conda)
        conda_require_cuda(root, facts.cuda_major);
    else if (!list_admitted(input, false, &facts.gpus, error) ||
             !variant_revise(root, &facts, &label, error))
        return false;
    if (!naming_next_revision(output, package, label, next, error))
        return false;
    next->cuda_major = facts.cuda_major;
    next->gpus = label[0] && facts.gpus.count
                     ? targets_text(&output->state.pool, &facts.gpus, error)
                     : NO_VALUE;
    root->output = destination_name_package(
        root, mirror_staged_path(&input->pool, output, package->folder, next->name, error), error);
    return next->gpus && root->output;
}

bool revision_settle(struct mirror_directory *output, const struct mirrored *package,
                     struct input *input, struct revision *next, struct error *error) {
    struct pool *pool = &output->state.pool;
    const struct revision *last = newest_revision(package);
    bool is_conda = package->folder->is_conda;
    arch_list gpus = {0};
    if (!is_conda && strcmp(next->gpus, NO_VALUE) == 0)
        return true;
    if (!list_admitted(input, is_conda, &gpus, error) ||
        (is_conda && last && !revision_list_gpus(&input->pool, last, &gpus, error)))
        return false;
    const char *admitted = gpus.count ? targets_text(pool, &gpus, error) : NO_VALUE;
    if (!admitted)
        return false;
    if (!is_conda && strcmp(admitted, next->gpus) != 0)
        return FAIL_WITH(error, FATBIN_ERROR_UNSUPPORTED,
                         "name only GPUs that it can serve, or mirror it as it is with --exclude",
                         "its variant would claim %s, but not all of its code could be compiled",
                         next->gpus);
    next->gpus = admitted;
    return true;
}

static unsigned cuda_of_added_code(const struct fatbin_file *file) {
    unsigned newest = 0;
    for (size_t i = 0; i < file->module_count; i++) {
        for (size_t j = 0; j < file->modules[i]->entry_count; j++) {
            const char *ptxas = file->modules[i]->entries[j]->added_with;
            struct bytes version = bytes_of_text(ptxas ? ptxas : "");
            unsigned major;
            if (text_take_number(&version, &major))
                newest = MAX(newest, major);
        }
    }
    return newest;
}

static bool learn_need(const struct tree *tree, const char *path, struct revision *file,
                       struct error *error) {
    struct fatbin_options options = {sizeof options, .jobs = tree->options.jobs,
                                     .callbacks = tree->options.callbacks};
    options.callbacks.progress = NULL;
    struct fatbin_report *report = fatbin_list((const char *const[]){path, NULL}, &options);
    if (!report)
        return FAIL_NO_MEMORY(error);
    const struct fatbin_input *input = report->status ? NULL : report->inputs[0];
    bool is_read = input && !input->status;
    if (!input)
        (void)FAIL(error, report->status, "%s", report->error);
    else if (!is_read)
        (void)FAIL(error, input->status, "%s", input->error);
    for (size_t i = 0; is_read && i < input->file_count; i++)
        file->cuda_major = MAX(file->cuda_major, cuda_of_added_code(input->files[i]));
    fatbin_report_free(report);
    return is_read;
}

bool revision_learn_needs(struct mirror_directory *output, struct mirrored *package,
                          struct error *error) {
    FOR_EACH (file, &package->revisions) {
        if (!file->number || file->cuda_major || !file->is_present)
            continue;
        struct error fault;
        const char *path =
            mirror_path(&output->state.pool, output, package->folder, file->name, error);
        if (!path)
            return false;
        if (!learn_need(output->tree, path, file, &fault) &&
            !mirror_add_failure(output, path, &fault, error))
            return false;
        output->state.is_changed = true;
    }
    return true;
}
