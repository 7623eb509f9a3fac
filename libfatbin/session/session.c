#include "session/session.h"

#include "base/monitor.h"
#include "base/path.h"
#include "base/scratch.h"
#include "base/system.h"
#include "base/text.h"
#include "compile/eviction.h"
#include "fatbin/torch_list.h"
#include "formats/formats.h"
#include "formats/records/installation.h"

#include <stdlib.h>

enum {
    JOB_LIMIT = 4096
};

#define LAST_SECOND_OF_9999 253402300799

#define LAST_FLAG FATBIN_DELETE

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

static bool fill_in_defaults(struct session *session, struct error *error) {
    struct fatbin_options *options = &session->tree.options;
    options->jobs = options->jobs ? MIN(options->jobs, JOB_LIMIT) : system_cores();
    session->batch.split_compile = MIN(options->split_compile, JOB_LIMIT);
    session->toolchains.monitor = session->tree.monitor;

    session->policy.binary_options = (struct binary_options){
        .loaders = options->loaders,
        .threads = options->jobs,
        .drop_signature = session_has_flag(session, FATBIN_DROP_SIGNATURE),
    };
    return session_has_flag(session, FATBIN_NO_CACHE) ||
           (cache_locate(&session->pool, options->cache_dir, &session->caches.own, error) &&
            cache_locate_read_only(&session->pool, options->read_caches, &session->caches.read_only,
                                   error));
}

/* NVIDIA's licence forbids changing its libraries, so only a store can serve them. */
static bool take_include_nvidia(struct session *session, struct error *error) {
    if (!session_has_flag(session, FATBIN_INCLUDE_NVIDIA))
        return true;
    if (session->purpose.aim == AIM_PRUNE)
        return FAIL_WITH(error, FATBIN_ERROR_USAGE, "leave --include-nvidia out",
                         "NVIDIA's libraries are never changed, and prune fills no sidecar store");
    session->tree.options.flags |=
        session_has_flag(session, FATBIN_SIDECAR_ONLY) ? 0 : FATBIN_SIDECAR;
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
        return policy_refuse_store_with_output(error);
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

static bool read_source_date(struct session *session, struct error *error) {
    const char *text = system_variable("SOURCE_DATE_EPOCH");
    session->tree.source_date = text ? strtoll(text, NULL, 10) : -1;
    return !text ||
           (!text[strspn(text, "0123456789")] &&
            session->tree.source_date <= LAST_SECOND_OF_9999) ||
           FAIL(error, FATBIN_ERROR_USAGE, "SOURCE_DATE_EPOCH must be seconds since 1970, not '%s'",
                text);
}

static bool read_targets(struct session *session, struct error *error) {
    struct tree *tree = &session->tree;
    const char *text = tree->options.targets;
    if (text && session_has_flag(session, FATBIN_EXACTLY) &&
        !(text = torch_list_spell_out(&session->pool, text, error)))
        return false;
    if (text && !targets_parse(&session->pool, text, &session->policy.asked, error))
        return false;
    tree->target_names = targets_text(&session->pool, &session->policy.asked.gpus, error);
    return tree->target_names != NULL;
}

bool session_require_gpus(struct session *session, struct error *error) {
    struct targets *asked = &session->policy.asked;
    /* The parser words the refusal of an empty list. */
    if (!session->tree.options.targets && !targets_parse(&session->pool, "", asked, error))
        return false;
    session->tree.targets = asked->gpus;
    return true;
}

/* Slips of the command line. Going on would write a result that lacks an architecture. */
static bool check_path(const struct session *session, const char *path, struct error *error) {
    if (!path[0])
        return FAIL_WITH(error, FATBIN_ERROR_USAGE,
                         "if it came from a variable, such as CONDA_PREFIX, set that",
                         "a path is empty");
    if (session->policy.asked.gpus.count && targets_is_name(path) &&
        file_info(path).kind == FILE_MISSING)
        return FAIL(error, FATBIN_ERROR_USAGE,
                    "'%s' is a GPU and not a file; put commas between GPUs, as in %s,%s", path,
                    session->tree.target_names, path);
    return true;
}

static bool take_if_environment(struct session *session, const char *path, struct error *error) {
    return session->paths.count || !path || !installation_is_environment(path) ||
           VECTOR_PUSH(&session->pool, error, &session->paths, path);
}

/* A virtual environment that is active lies over any of conda's. */
static bool take_default_path(struct session *session, struct error *error) {
    static const char *const of_projects[] = {".venv", ".pixi/envs/default"};
    struct pool *pool = &session->pool;
    if (!take_if_environment(session, system_variable("VIRTUAL_ENV"), error) ||
        !take_if_environment(session, system_variable("CONDA_PREFIX"), error))
        return false;
    const char *directory = path_resolve(pool, ".", error);
    for (const char *last = ""; directory && strcmp(directory, last) != 0;) {
        for (size_t i = 0; i < COUNT_OF(of_projects); i++) {
            const char *path = path_join(pool, directory, of_projects[i], error);
            if (!path || !take_if_environment(session, path, error))
                return false;
        }
        last = directory;
        directory = path_parent(pool, directory, error);
    }
    return session->paths.count ||
           (directory &&
            FAIL_WITH(error, FATBIN_ERROR_USAGE, "activate one, or give its path",
                      "no environment is active, and the project has no .venv or .pixi"));
}

static bool take_paths(struct session *session, const char *const *paths, struct error *error) {
    for (; paths && *paths; paths++) {
        if (!path_expand_argument(&session->pool, *paths, &session->paths, error))
            return false;
    }
    if (!session->paths.count && session_has_flag(session, FATBIN_DEFAULT_PATH) &&
        !take_default_path(session, error))
        return false;
    FOR_EACH (path, &session->paths) {
        if (!check_path(session, *path, error))
            return false;
    }
    return true;
}

/* Only a store can serve what a program generates, and an environment has a place for one. */
static void ask_for_store_if_needed(struct session *session) {
    bool is_needed = session->policy.usage.generated.count && session->purpose.aim == AIM_ADD &&
                     !session->tree.options.output && !policy_asks_for_store(&session->policy);
    FOR_EACH (path, &session->paths)
        is_needed = is_needed && installation_is_environment(*path);
    session->tree.options.flags |= is_needed ? FATBIN_SIDECAR : 0;
}

/* A request keeps the paths, so they become absolute. With no module, all would count as served. */
static bool read_records(struct session *session, struct error *error) {
    struct usage *usage = &session->policy.usage;
    string_list paths = {0};
    for (const char *const *given = session->tree.options.used; given && *given; given++) {
        if (!usage_read(usage, *given, error))
            return false;
        const char *path = path_resolve(&session->pool, *given, error);
        if (!path || !VECTOR_PUSH(&session->pool, error, &paths, path))
            return false;
    }
    if (!paths.count)
        return true;
    if (!usage->modules.count)
        return FAIL_WITH(error, FATBIN_ERROR_USAGE,
                         "record a run that uses the GPU, or leave --used out",
                         "the record of use %s has no module that can be served", paths.items[0]);
    if (!VECTOR_PUSH(&session->pool, error, &paths, NULL))
        return false;
    session->tree.options.used = paths.items;
    ask_for_store_if_needed(session);
    return true;
}

static bool remove_leftovers(struct session *session, struct error *error) {
    scratch_remove_leftovers(system_temporary_directory());
    return !session->caches.own || cache_sweep(&session->pool, session->caches.own, error);
}

bool session_set_up(struct session *session, const char *const *paths,
                    const struct fatbin_options *options, struct error *error) {
    static const struct format *const formats[] = {ALL_FORMATS, NULL};
    const struct change *change = session->purpose.change;
    enum aim aim = session->purpose.aim;
    session->policy = (struct policy){.aim = aim, .tree = &session->tree};
    session->tree = (struct tree){
        .formats = formats,
        .context = session,
        .monitor = &session->tree.options.callbacks,
        .audits = aim == AIM_VERIFY,
        .writes = change != NULL,
        .restores = aim == AIM_RESTORE,
        .seeks_loose_code = aim != AIM_PRUNE && aim != AIM_RESTORE,
        .description = change ? change->description : NULL,
        .named.of_paths = true,
        .listed = &session->listed,
    };
    session->first_names.of_paths = session->outputs.of_paths = true;
    loader_list checked_loaders = {0};
    if (!copy_options(options, &session->tree.options, error) || !read_targets(session, error))
        return false;
    if (!loaders_make(&session->pool, session->tree.options.loaders, &checked_loaders, error))
        return false;
    if (!check_names(&session->tree.options, error) || !read_source_date(session, error))
        return false;
    if (!take_include_nvidia(session, error) || !fill_in_defaults(session, error))
        return false;
    session->toolchains.cache = session->caches.own;
    if (!session_has_flag(session, FATBIN_DRY_RUN) && !remove_leftovers(session, error))
        return false;
    return take_paths(session, paths, error) && read_records(session, error);
}

static void describe_toolchains(const struct session *session) {
    const struct fatbin_callbacks *monitor = session->tree.monitor;
    FOR_EACH (ptxas, &session->toolchains.found)
        monitor_message(monitor, FATBIN_MESSAGE_DETAIL, "%s ptxas %s at %s",
                        ptxas->chosen ? "using" : "found", ptxas->version_text, ptxas->path);
    FOR_EACH (directory, &session->caches.read_only) {
        if (file_info(*directory).kind != FILE_DIRECTORY)
            monitor_message(monitor, FATBIN_MESSAGE_WARNING,
                            "%s is not a directory; check --read-cache and FATPATCH_READ_CACHES",
                            *directory);
    }
}

static void warn_of_fault(struct session *session) {
    const char *more = session->toolchains.were_named
                           ? "without --ptxas it would not be used for this code"
                           : "so can the compiler of every driver for this GPU and this PTX";
    FOR_EACH (ptxas, &session->toolchains.found) {
        if (!ptxas->fault || session->has_warned_of_fault)
            continue;
        monitor_message(session->tree.monitor, FATBIN_MESSAGE_WARNING, "ptxas %s %s; %s",
                        ptxas->version_text, ptxas->fault, more);
        session->has_warned_of_fault = true;
    }
}

void session_hold_cache(struct session *session) {
    if (!session->hold && session->caches.own && !session_has_flag(session, FATBIN_DRY_RUN))
        session->hold = eviction_hold(&session->pool, session->caches.own);
}

void session_release_cache(struct session *session) {
    if (!session->hold)
        return;
    toolchains_remember(&session->toolchains);
    eviction_settle(session->caches.own, session->batch.tally, session->tree.monitor);
    /* A shard's entries wait for the run that patches. */
    if (!session->tree.options.shard_count)
        file_remove(session->hold);
    session->hold = NULL;
}

bool session_look_up(struct session *session, struct error *error) {
    if (!batch_is_empty(&session->batch))
        session_hold_cache(session);
    return batch_look_up(&session->batch, session->caches, session->tree.options.jobs,
                         session->tree.monitor, error);
}

bool session_compile(struct session *session, struct interlude interlude, struct error *error) {
    const struct tree *tree = &session->tree;
    if (!session->has_compiled && session->toolchains.found.count) {
        describe_toolchains(session);
        session->has_compiled = true;
    }
    warn_of_fault(session);
    struct schedule_limits limits = {
        .workers = tree->options.jobs,
        .max_memory = tree->options.max_memory,
        .timeout_seconds = (double)tree->options.timeout_seconds,
    };
    return session_has_flag(session, FATBIN_DRY_RUN) ||
           batch_run(&session->batch, limits, interlude, tree->monitor, error);
}

const char *fatbin_version(void) {
    return FATBIN_VERSION;
}
