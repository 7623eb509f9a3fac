#include "engine/setup.h"

#include "base/path.h"
#include "base/scratch.h"
#include "base/system.h"
#include "base/text.h"

#include "engine/storing.h"
#include "engine/task.h"
#include "fatbin/torch_list.h"
#include "formats/formats.h"
#include "formats/image/stores.h"

#include <stdlib.h>

enum {
    JOB_LIMIT = 4096
};

#define LAST_SECOND_OF_9999 253402300799

#define LAST_FLAG FATBIN_TABULATE

/* An older caller's struct is shorter. A newer one's is longer, and may only leave the rest zero.
 */
static bool copy_options(const struct fatbin_options *given, struct fatbin_options *options,
                         struct error *error) {
    if (!given || given->size < offsetof(struct fatbin_options, output))
        return FAIL(error, FATBIN_ERROR_USAGE,
                    "options.size must be sizeof(struct fatbin_options)");
    memcpy(options, given, MIN(given->size, sizeof *options));
    if (!bytes_are_zero(bytes_from(bytes_of(given, given->size), sizeof *options)) ||
        options->flags / 2 >= LAST_FLAG || options->fail_on > FATBIN_FAIL_ON_NEVER)
        return FAIL(error, FATBIN_ERROR_USAGE, "an option is set that libfatbin %s does not know",
                    fatbin_version());
    return true;
}

static bool fill_in_defaults(struct run *run, struct error *error) {
    struct fatbin_options *options = &run->tree.options;
    options->jobs = options->jobs ? MIN(options->jobs, JOB_LIMIT) : system_cores();
    run->batch.split_compile = MIN(options->split_compile, JOB_LIMIT);
    run->toolchains.monitor = run->tree.monitor;

    run->binary_options = (struct binary_options){
        .loaders = options->loaders,
        .threads = options->jobs,
        .drop_signature = run_has_flag(run, FATBIN_DROP_SIGNATURE),
    };
    return run_has_flag(run, FATBIN_NO_CACHE) ||
           (cache_locate(&run->pool, options->cache_dir, &run->caches.own, error) &&
            cache_locate_read_only(&run->pool, options->read_caches, &run->caches.read_only,
                                   error));
}

/* NVIDIA's licence forbids changing its libraries, so only a store can serve them. */
static bool take_include_nvidia(struct run *run, struct error *error) {
    if (!run_has_flag(run, FATBIN_INCLUDE_NVIDIA))
        return true;
    if (run->tree.description && !run->command->knows_sidecars)
        return FAIL_WITH(error, FATBIN_ERROR_USAGE, "leave --include-nvidia out",
                         "NVIDIA's libraries are never changed, and %s fills no sidecar store",
                         run->command->name);
    run->tree.options.flags |= run_has_flag(run, FATBIN_SIDECAR_ONLY) ? 0 : FATBIN_SIDECAR;
    return true;
}

static bool check_names(const struct fatbin_options *options, struct error *error) {
    const char *tag = options->build_tag;
    const char *label = options->local_version;
    if (options->output && !options->output[0])
        return FAIL(error, FATBIN_ERROR_USAGE, "the output path is empty");
    if (options->flags & FATBIN_COPY_UNCHANGED && !options->output)
        return FAIL_WITH(error, FATBIN_ERROR_USAGE, "give -o, or leave it out",
                         "--copy-unchanged has no place to copy to");
    if (options->output && options->sidecar_dir)
        return storing_refuse_output(error);
    if (options->flags & FATBIN_KEEP_NAME && !options->output)
        return FAIL_WITH(error, FATBIN_ERROR_USAGE, "give -o with another directory",
                         "with --keep-name a package would replace its original");
    if (options->flags & FATBIN_KEEP_NAME && (tag || label))
        return FAIL_WITH(error, FATBIN_ERROR_USAGE, "leave one of them out",
                         "--keep-name keeps the name, and %s changes it",
                         tag ? "--build-tag" : "--local-version");
    if (tag && (!is_digit(tag[0]) || !text_is_made_of(tag, "_.")))
        return FAIL_WITH(error, FATBIN_ERROR_USAGE,
                         "start with a digit and use no dash, such as 1sm120",
                         "'%s' is not a build tag", tag);
    /* Only the normal form, since a wheel's name must be in it. */
    if (label && (!label[0] || label[strspn(label, "abcdefghijklmnopqrstuvwxyz0123456789.")] ||
                  label[0] == '.' || text_ends_with(label, ".") || strstr(label, "..")))
        return FAIL_WITH(error, FATBIN_ERROR_USAGE,
                         "use lower-case letters and digits, with dots between them, such as sm120",
                         "'%s' is not a local version", label);
    return true;
}

static bool read_source_date(struct run *run, struct error *error) {
    const char *text = system_variable("SOURCE_DATE_EPOCH");
    run->tree.source_date = text ? strtoll(text, NULL, 10) : -1;
    return !text ||
           (!text[strspn(text, "0123456789")] && run->tree.source_date <= LAST_SECOND_OF_9999) ||
           FAIL(error, FATBIN_ERROR_USAGE, "SOURCE_DATE_EPOCH must be seconds since 1970, not '%s'",
                text);
}

static bool read_targets(struct run *run, struct error *error) {
    struct tree *tree = &run->tree;
    const char *text = tree->options.targets;
    if (text && run_has_flag(run, FATBIN_EXACTLY) &&
        !(text = torch_list_spell_out(&run->pool, text, error)))
        return false;
    if ((text || run->command->needs_targets) &&
        !targets_parse(&run->pool, text ? text : "", &run->asked, error))
        return false;
    if (run->command->needs_targets)
        tree->targets = run->asked.gpus;
    return (tree->target_names = targets_text(&run->pool, &run->asked.gpus, error)) != NULL;
}

/* Slips of the command line. Going on would write a result that lacks an architecture. */
static bool check_path(const struct run *run, const char *path, struct error *error) {
    if (!path[0])
        return FAIL_WITH(error, FATBIN_ERROR_USAGE,
                         "if it came from a variable, such as CONDA_PREFIX, set that",
                         "a path is empty");
    if (run->asked.gpus.count && targets_is_name(path) && file_info(path).kind == FILE_MISSING)
        return FAIL(error, FATBIN_ERROR_USAGE,
                    "'%s' is a GPU and not a file; put commas between GPUs, as in %s,%s", path,
                    run->tree.target_names, path);
    return true;
}

static bool keeps(const struct tree *tree, const char *name) {
    const struct command *command = ((const struct run *)tree)->command;
    return (command->knows_sidecars && image_store_owns(name)) ||
           (command->reads && command->reads(name));
}

bool run_set_up(struct run *run, const char *const *paths, const struct fatbin_options *options,
                struct error *error) {
    static const struct format *const formats[] = {ALL_FORMATS, NULL};
    run->tree = (struct tree){
        .formats = formats,
        .monitor = &run->tree.options.callbacks,
        .audits = run->command->audits,
        .writes = run->command->rewrite != NULL,
        .description = run->command->description,
        .store = &run->batch.store,
        .named.of_paths = true,
        .listed = &run->listed,
        .take_binary = task_take_binary,
        .keeps = keeps,
    };
    run->first_names.of_paths = run->outputs.of_paths = true;
    loader_list checked_loaders = {0};
    if (!copy_options(options, &run->tree.options, error) || !read_targets(run, error) ||
        !loaders_make(&run->pool, run->tree.options.loaders, &checked_loaders, error) ||
        !check_names(&run->tree.options, error) || !read_source_date(run, error) ||
        !take_include_nvidia(run, error) || !fill_in_defaults(run, error))
        return false;
    if (!run_has_flag(run, FATBIN_DRY_RUN))
        scratch_remove_leftovers(system_temporary_directory());
    for (; paths && *paths; paths++) {
        if (!path_expand_argument(&run->pool, *paths, &run->paths, error))
            return false;
    }
    FOR_EACH (path, &run->paths) {
        if (!check_path(run, *path, error))
            return false;
    }
    return true;
}

const char *fatbin_version(void) {
    return FATBIN_VERSION;
}
