/* add-arch over what is new in a channel or a directory of wheels, and then the indexes. */
#include "base/monitor.h"
#include "base/path.h"
#include "base/system.h"
#include "commands/add_arch.h"
#include "commands/loop.h"
#include "commands/mirror/indexes.h"
#include "commands/mirror/repodata.h"
#include "commands/mirror/results.h"
#include "commands/mirror/revision.h"
#include "commands/mirror/source.h"
#include "commands/mirror/withdrawal.h"
#include "deliver/changes.h"
#include "deliver/jobs.h"
#include "deliver/patch.h"
#include "formats/formats.h"
#include "report/finding.h"

/* For fewer new packages, a sync of each file is quicker than one that waits for other programs'
 * files too. */
enum {
    MANY_PACKAGES = 16
};

/* A package that add-arch is to read. The run's queue has them in the same order. */
struct arrival {
    struct mirrored *package;
    struct revision next;
};

struct mirror {
    struct mirror_directory output;
    const char *source;
    const char *options;
    struct left_out left_out;
    struct withdrawals withdrawals;
    VECTOR(struct arrival) arrivals;
    string_list paths;    /* Of the arrivals. */
    struct table by_path; /* From the path of each input to its arrival. */
    size_t recorded_count;
    size_t excluded_count;
};

static struct mirror *mirror_of(const struct session *session) {
    return session->state;
}

static struct arrival *arrival_of(const struct input *input) {
    return table_get_text(&mirror_of(session_of(&input->root))->by_path, input->root.name);
}

static bool check_request(struct session *session, struct error *error) {
    const struct fatbin_options *options = &session->tree.options;
    const uint64_t unfit = FATBIN_STRICT | FATBIN_KEEP_NAME | FATBIN_BUMP_BUILD_NUMBER;
    if (session->paths.count != 1 || !options->output)
        return FAIL_WITH(error, FATBIN_ERROR_USAGE,
                         "write it as: fatpatch mirror sm_120 SOURCE -o DIR",
                         "mirror needs one source, and -o");
    if (policy_asks_for_store(&session->policy))
        return FAIL_WITH(
            error, FATBIN_ERROR_USAGE, "leave --include-nvidia and --sidecar out",
            "a mirror holds no sidecar store, and NVIDIA's libraries are never changed");
    if (options->flags & unfit || options->build_tag || options->local_version)
        return FAIL(error, FATBIN_ERROR_USAGE,
                    "a mirror takes every package, and names its own files");
    const char *source = session->paths.items[0];
    if (file_info(source).kind != FILE_DIRECTORY)
        return FAIL_WITH(error, FATBIN_ERROR_USAGE,
                         "give a conda channel or a directory of wheels on this machine",
                         "%s is not a directory", source);
    const char *output;
    source = path_resolve(&session->pool, source, error);
    if (!source || !path_resolve_if_there(&session->pool, options->output, &output, error))
        return false;
    if (output && (path_equal(source, output) || path_beneath(output, source)))
        return FAIL_WITH(error, FATBIN_ERROR_USAGE, "choose another -o",
                         "the mirror would hold its own source");
    return true;
}

/* For a name that is in the mirror already. */
static bool compare_source(struct mirror_directory *output, struct mirrored *package,
                           struct error *error) {
    struct revision *original = package->revisions.items;
    struct digest digest;
    if (!stamp_fits(package->source_stamp, package->source_info)) {
        if (!monitor_continue(output->tree->monitor, error) ||
            !file_digest(package->source, &digest, error))
            return false;
        if (strcmp(digest_hex(&digest).text, original->sha256) != 0)
            return FAIL_WITH(
                error, FATBIN_ERROR_UNSUPPORTED,
                "give the new build a new name, put the old one back, or pass it over with "
                "--exclude",
                "the mirror has published other bytes under this name, which lock files rely on");
        package->source_stamp = stamp_of(package->source_info);
        output->state.is_changed = true;
    }
    if (!withdrawal_undo(output, package, error))
        return false;
    if (original->is_present || output->is_read_only)
        return true;
    const char *path =
        mirror_path(&output->state.pool, output, package->folder, package->name, error);
    output->state.is_changed = true;
    return path && (file_link_info(path).kind != FILE_MISSING ||
                    mirror_stage_original(output, package, original->sha256, original, error));
}

static bool check_name_is_free(struct pool *pool, const struct mirror_directory *output,
                               const struct mirrored *package, struct error *error) {
    const char *path = mirror_path(pool, output, package->folder, package->name, error);
    if (!path)
        return false;
    if (file_link_info(path).kind != FILE_MISSING ||
        table_get_text(&package->folder->given_names, package->name))
        return FAIL_WITH(error, FATBIN_ERROR_UNSUPPORTED,
                         "rename it, or pass it over with --exclude",
                         "the mirror has given its name to another file, %s", path);
    return true;
}

static bool stage_new_original(struct mirror_directory *output, struct mirrored *package,
                               struct error *error) {
    struct pool pool = {0};
    const char *sha256 = NULL;
    bool staged = check_name_is_free(&pool, output, package, error);
    if (staged && package->folder->is_conda)
        staged = repodata_stated_hash(&pool, package, &sha256, error);
    if (staged && !output->is_read_only)
        staged = mirror_stage_original(output, package, sha256, &package->incoming, error);
    pool_free(&pool);
    return staged;
}

static bool add_revision(struct mirror_directory *output, struct mirrored *package,
                         struct revision revision, struct error *error) {
    output->state.is_changed = true;
    if (!revision.number)
        package->source_stamp = stamp_of(package->source_info);
    return VECTOR_PUSH(&output->state.pool, error, &package->revisions, revision);
}

/* An excluded package is mirrored as it is, which is how a user gets past one that cannot be
 * patched. */
static bool take_source(struct mirror_directory *output, struct mirrored *package,
                        struct error *error) {
    if (package->revisions.count)
        return compare_source(output, package, error);
    return !package->is_excluded ||
           (stage_new_original(output, package, error) &&
            (output->is_read_only || add_revision(output, package, package->incoming, error)));
}

/* The newest revision is what gets patched, so that architectures add up whatever the cache holds.
 */
static bool choose_input(struct mirror *mirror, struct mirrored *package, struct session *session,
                         struct error *error) {
    struct mirror_directory *output = &mirror->output;
    const struct revision *newest = newest_revision(package);
    FOR_EACH (gpu, &session->tree.targets)
        package->is_read |= results_for(package, mirror->options, *gpu) == RESULT_UNKNOWN;
    package->is_read &= newest || (package->source && !package->revisions.count);
    if (!package->is_read)
        return true;
    const char *path =
        newest ? mirror_path(&output->state.pool, output, package->folder, newest->name, error)
               : package->source;
    return path && VECTOR_PUSH(&session->pool, error, &mirror->paths, path) &&
           VECTOR_PUSH(&output->state.pool, error, &mirror->arrivals,
                       (struct arrival){.package = package});
}

/* Upstream may drop a record, and keep the file. */
static void follow_repodata(struct state *state, struct mirrored *package) {
    if (package->folder->repodata && package->revisions.count &&
        package->listing != LISTING_WITHDRAWN)
        state_set_listing(state, package, has_record(package) ? LISTING_OFFERED : LISTING_DROPPED);
}

static bool consider(struct mirror *mirror, struct mirrored *package, struct session *session,
                     struct error *error) {
    struct mirror_directory *output = &mirror->output;
    bool is_conda = package->folder->is_conda;
    struct error fault;
    package->is_excluded =
        tree_excludes(&session->tree, package->source ? package->source : package->name);
    if (!mirror_survey(output, package, error))
        return false;
    follow_repodata(&output->state, package);
    bool is_gone = !package->is_in_source && !mirror->left_out.unseen && !package->is_excluded;
    if (is_gone && !withdrawal_take_gone(output, package, &mirror->withdrawals, error))
        return false;
    if (is_conda && !output->is_read_only && !revision_learn_needs(output, package, error))
        return false;
    if (is_conda && !has_record(package))
        return package->revisions.count || !package->folder->repodata ||
               VECTOR_PUSH(&output->state.pool, error, &mirror->left_out.unlisted, package->source);
    mirror->excluded_count += package->is_excluded;
    if (package->source && !take_source(output, package, &fault) &&
        !mirror_add_failure(output, package->source, &fault, error))
        return false;
    return package->is_excluded || package->listing != LISTING_OFFERED ||
           choose_input(mirror, package, session, error);
}

static bool choose_inputs(struct mirror *mirror, struct session *session, struct error *error) {
    struct mirror_directory *output = &mirror->output;
    FOR_EACH (each, &output->state.folders) {
        struct folder *folder = *each;
        struct error fault;
        if (folder->repodata_path && !repodata_read(folder, &session->tree, &fault) &&
            !mirror_add_failure(output, folder->repodata_path, &fault, error))
            return false;
        FOR_EACH (package, &folder->packages) {
            if (!consider(mirror, *package, session, error))
                return false;
        }
    }
    for (size_t i = 0; i < mirror->paths.count; i++) {
        if (!table_put_text(&output->state.pool, &mirror->by_path, mirror->paths.items[i],
                            &mirror->arrivals.items[i], error))
            return false;
    }
    /* An original that was put back may be among the inputs. */
    return mirror_commit(output, error);
}

static bool has_many_new_packages(const struct state *state) {
    size_t count = 0;
    FOR_EACH (folder, &state->folders) {
        FOR_EACH (package, &(*folder)->packages)
            count += !(*package)->revisions.count;
    }
    return count >= MANY_PACKAGES;
}

static bool start(struct session *session, struct error *error) {
    struct mirror *mirror = mirror_of(session);
    struct mirror_directory *output = &mirror->output;
    if (!check_request(session, error) || !add_arch_check_options(session, error))
        return false;
    mirror->source = session->paths.items[0];
    output->tree = &session->tree;
    output->root = session->tree.options.output;
    output->is_read_only =
        session_has_flag(session, FATBIN_DRY_RUN) || session->tree.options.shard_count;
    mirror->options = results_hash_options(&output->state.pool, &session->tree.options, error);
    if (!mirror->options || !mirror_open(output, error) ||
        !source_scan(output, mirror->source, &mirror->left_out, error))
        return false;
    if (!output->state.folders.count && !output->failures.count && !mirror->left_out.unlisted.count)
        return FAIL_WITH(error, FATBIN_ERROR_USAGE, "check the path",
                         "%s holds no wheel and no conda channel", mirror->source);
    session->tree.syncs_later =
        !system_is_windows && !output->is_read_only && has_many_new_packages(&output->state);
    return withdrawal_check_source(output, mirror->source, error) &&
           choose_inputs(mirror, session, error);
}

static bool choose_output(struct input *input, struct session *session, struct error *error) {
    struct mirror_directory *output = &mirror_of(session)->output;
    struct arrival *arrival = arrival_of(input);
    struct node *root = &input->root;
    const struct folder *folder = arrival->package->folder;
    if (root->format != (folder->is_conda ? &conda_format : &wheel_format))
        return FAIL_DAMAGED(error, "it is not the kind of package that its name says");
    if (!arrival->package->revisions.count && !stage_new_original(output, arrival->package, error))
        return false;
    changes_mark(root);
    return true;
}

/* A revision's name and its metadata depend on the ptxas that will make its code. */
static bool plan_revision(struct input *input, struct session *session, struct error *error) {
    struct arrival *arrival = arrival_of(input);
    return !changes_mark(&input->root) ||
           revision_plan(&mirror_of(session)->output, arrival->package, input, &arrival->next,
                         error);
}

static bool settle_revision(struct input *input, struct session *session, struct error *error) {
    struct arrival *arrival = arrival_of(input);
    return input->action != FATBIN_WRITTEN ||
           revision_settle(&mirror_of(session)->output, arrival->package, input, &arrival->next,
                           error);
}

/* Enters the input's files in the state, and has the report speak of the source and the mirror. */
static bool take_outputs(struct mirror_directory *output, struct input *input,
                         struct error *error) {
    struct arrival *arrival = arrival_of(input);
    struct mirrored *package = arrival->package;
    bool is_new = !package->revisions.count;
    bool is_patched = input->action == FATBIN_WRITTEN || input->action == FATBIN_WOULD_WRITE;
    input->source.path = package->source ? package->source : input->source.path;
    input->steps.count = 0;
    if (!is_patched && (input->action != FATBIN_UNCHANGED || !is_new))
        return true;
    input->output = mirror_path(&input->pool, output, package->folder,
                                is_patched ? arrival->next.name : package->name, error);
    if (!input->output || output->is_read_only) {
        input->action = FATBIN_WOULD_WRITE;
        package->would_gain = is_patched;
        return input->output != NULL;
    }
    if (!is_patched) {
        input->action = FATBIN_COPIED;
        input->root.result_digest = package->incoming.digest;
        input->has_output_digest = true;
    }
    return (!is_new || add_revision(output, package, package->incoming, error)) &&
           (!is_patched || (mirror_take_staged(output, package, &arrival->next, error) &&
                            add_revision(output, package, arrival->next, error)));
}

/* An input has its totals once its window has been closed. */
static bool record_results(struct session *session, struct error *error) {
    struct mirror *mirror = mirror_of(session);
    struct state *state = &mirror->output.state;
    for (size_t *next = &mirror->recorded_count;
         *next < mirror->arrivals.count && session->queue.items[*next]->report; ++*next) {
        const struct fatbin_input *report = session->queue.items[*next]->report;
        if (report->status != FATBIN_OK || report->action == FATBIN_DUPLICATE)
            continue;
        state->is_changed = true;
        if (!results_update(&state->pool, mirror->arrivals.items[*next].package, mirror->options,
                            &session->tree.targets, report, error))
            return false;
    }
    return true;
}

static bool take_window(struct session *session, struct error *error) {
    struct mirror *mirror = mirror_of(session);
    FOR_EACH (opened, &session->window.inputs) {
        if (!take_outputs(&mirror->output, &(*opened)->input, error))
            return false;
    }
    /* The last window's commit is the one that ends the run. */
    return session->opened_count == session->queue.count ||
           mirror_commit_if_due(&mirror->output, error);
}

static bool report_failures(const struct mirror_directory *output, struct session *session,
                            struct error *error) {
    FOR_EACH (failure, &output->failures) {
        struct input *input = loop_add_input(session, failure->path, error);
        if (!input)
            return false;
        input->action = FATBIN_FAILED;
        (void)FAIL_WITH(&input->error, failure->status, failure->remedy, "%s", failure->cause);
    }
    return true;
}

static bool report_unlisted(const struct mirror *mirror, struct input *input,
                            const struct session *session, struct error *error) {
    struct finding finding = finding_start(session, "not-in-repodata", true, error);
    finding.report.summary =
        "These conda packages were left out, since no CHANNEL/SUBDIR/repodata.json lists them.";
    finding.report.remedy =
        "Fetch upstream's repodata.json beside them, which has its corrections. For packages of "
        "your own, run 'python -m conda_index' on the source.";
    FOR_EACH (path, &mirror->left_out.unlisted) {
        if (!tree_excludes(&session->tree, *path))
            finding_add_evidence(&finding, "%s", *path);
    }
    return finding_finish_if_evident(&finding, input);
}

/* The status is about the whole mirror, and not only about what this run read. */
static bool report_left_earlier(const struct mirror *mirror, struct input *input,
                                const struct session *session, struct error *error) {
    static const char *const phrases[] = {[RESULT_LACKING] = "some of it lacks machine code",
                                          [RESULT_UNEXAMINED] = "not all of it was examined",
                                          [RESULT_CANNOT_RUN] = "some of it cannot run",
                                          [RESULT_UNKNOWN] = NULL};
    struct finding finding = finding_start(session, "left-earlier", false, error);
    finding.report.summary =
        "An earlier run could not serve all of these, and they were not read again.";
    finding.report.remedy = "Run 'fatpatch check' on one for its reasons and their remedies.";
    FOR_EACH (folder, &mirror->output.state.folders) {
        FOR_EACH (package, &(*folder)->packages) {
            const struct revision *newest = newest_revision(*package);
            bool is_listed = newest && (*package)->listing == LISTING_OFFERED &&
                             (!(*folder)->is_conda || has_record(*package));
            for (size_t i = 0; is_listed && !(*package)->is_read && i < session->tree.targets.count;
                 i++) {
                struct arch gpu = session->tree.targets.items[i];
                enum result result = results_for(*package, mirror->options, gpu);
                if (!phrases[result])
                    continue;
                finding.report.is_fault |=
                    result != RESULT_LACKING || session->tree.options.fail_on == FATBIN_FAIL_ON_ANY;
                finding_add_evidence(&finding, "%s/%s: on %s, %s", (*folder)->name, newest->name,
                                     arch_name(gpu).text, phrases[result]);
            }
        }
    }
    return finding_finish_if_evident(&finding, input);
}

#define ADD_NOTE(input, error, ...)                                                                \
    node_add_note(&(input)->root, pool_format(&(input)->pool, error, __VA_ARGS__), error)

struct counts {
    size_t by_listing[LISTING_WITHDRAWN + 1];
    size_t patched;
};

static void count_packages(const struct folder *folder, struct counts *counts) {
    FOR_EACH (package, &folder->packages) {
        const struct revision *newest = newest_revision(*package);
        if (!newest)
            continue;
        counts->by_listing[(*package)->listing]++;
        counts->patched += newest->number && (*package)->listing == LISTING_OFFERED;
    }
}

static bool add_notes(const struct mirror *mirror, struct input *input, struct error *error) {
    const string_list *others = &mirror->left_out.others;
    struct counts counts = {0};
    bool has_relations = false;
    FOR_EACH (each, &mirror->output.state.folders) {
        const struct folder *folder = *each;
        if (!indexes_can_be_made(folder) &&
            !ADD_NOTE(input, error,
                      "the index of %s stays as it was, for want of the source's repodata",
                      folder->name))
            return false;
        count_packages(folder, &counts);
        has_relations |= folder->relations.size > 0;
    }
    if (!ADD_NOTE(input, error,
                  "packages in the mirror: %zu, of which %zu patched; read in this run: %zu",
                  counts.by_listing[LISTING_OFFERED], counts.patched, mirror->arrivals.count))
        return false;
    if (mirror->excluded_count &&
        !ADD_NOTE(input, error, "excluded, and so not examined: %zu", mirror->excluded_count))
        return false;
    if (counts.by_listing[LISTING_DROPPED] &&
        !ADD_NOTE(
            input, error,
            "out of the index, since the source's repodata has dropped them: %zu; their files stay",
            counts.by_listing[LISTING_DROPPED]))
        return false;
    if (counts.by_listing[LISTING_WITHDRAWN] &&
        !ADD_NOTE(input, error, "withdrawn, with their files kept: %zu",
                  counts.by_listing[LISTING_WITHDRAWN]))
        return false;
    if (mirror->left_out.unseen &&
        !ADD_NOTE(input, error,
                  "no package counts as gone from the source, since %s cannot be read",
                  mirror->left_out.unseen))
        return false;
    if (has_relations && !ADD_NOTE(input, error,
                                   "its channel_relations send clients to other channels, which "
                                   "must lie beside the mirror as they do beside the source"))
        return false;
    return !others->count ||
           ADD_NOTE(input, error,
                    "left out, since they are neither wheels nor conda packages: %zu, such as %s",
                    others->count, others->items[0]);
}

static bool finish(struct session *session, struct error *error) {
    struct mirror *mirror = mirror_of(session);
    struct mirror_directory *output = &mirror->output;
    if (!withdrawal_trim(output, &mirror->withdrawals, error) || !mirror_commit(output, error))
        return false;
    if (!output->is_read_only &&
        !(indexes_update(output, error) && withdrawal_remove_files(output, error)))
        return false;
    struct input *input = report_failures(output, session, error)
                              ? loop_add_input(session, mirror->source, error)
                              : NULL;
    if (!input)
        return false;
    bool would_write = output->is_read_only && (mirror->arrivals.count || output->state.is_changed);
    input->root.format = &directory_format;
    input->output = output->root;
    input->action = would_write           ? FATBIN_WOULD_WRITE
                    : output->was_written ? FATBIN_WRITTEN
                                          : FATBIN_SKIPPED;
    return add_notes(mirror, input, error) && report_unlisted(mirror, input, session, error) &&
           report_left_earlier(mirror, input, session, error) &&
           withdrawal_report(&mirror->withdrawals, input, error);
}

struct fatbin_report *fatbin_mirror(const char *const *paths,
                                    const struct fatbin_options *options) {
    static const struct purpose purpose = {"mirror", AIM_ADD, &patch_change,
                                           .choose_output = choose_output};
    struct mirror mirror = {0};
    struct session session;
    if (!loop_open(&session, &purpose, paths, options))
        return NULL;
    session.state = &mirror;
    /* Two links to one file are two packages of a channel. */
    session.takes_duplicates = true;
    loop_step(&session, start);
    if (mirror.paths.count)
        loop_enqueue(&session, &mirror.paths);
    while (loop_next_window(&session)) {
        loop_step(&session, record_results);
        loop_step(&session, jobs_find_toolchains);
        loop_for_each(&session, jobs_choose_ptxas);
        loop_for_each(&session, plan_revision);
        add_arch_window(&session);
        loop_for_each_done(&session, settle_revision);
        loop_step(&session, take_window);
    }
    loop_step(&session, record_results);
    loop_step(&session, finish);
    struct fatbin_report *report = loop_close(&session);
    mirror_close(&mirror.output);
    return report;
}
