/* sync: each request in an environment's fatpatch.toml, or of a store's root, is one more add-arch.
 * status asks of each what that would do. */
#include "base/monitor.h"
#include "base/path.h"
#include "commands/add_arch.h"
#include "commands/loop.h"
#include "commands/sync/drift.h"
#include "commands/sync/fingerprint.h"
#include "commands/sync/store.h"
#include "deliver/hooks.h"
#include "fatbin/release.h"
#include "formats/records/installation.h"
#include "report/finding.h"

typedef struct fatbin_report *command_for_request(const char *const *paths,
                                                  const struct fatbin_options *options);

static bool add_inputs(struct session *session, struct error *error) {
    FOR_EACH (path, &session->paths) {
        if (!loop_add_input(session, *path, error))
            return false;
    }
    return session->paths.count || FAIL(error, FATBIN_ERROR_USAGE, "no environment was given");
}

/* Leaves them empty for a store, whose roots become inputs of their own. */
static bool read_requests(struct input *input, struct requests *requests, struct error *error) {
    const struct store_root *root = input->state;
    if (root && root->requests.list.count) {
        *requests = root->requests;
        return true;
    }
    input->root.location = path_resolve(&input->pool, input->source.path, error);
    if (!input->root.location ||
        !requests_read(&input->pool, input->root.location, requests, error))
        return false;
    if (requests->list.count || requests->settings.count)
        return true;
    if (root)
        return node_add_note(&input->root, "it has no request, so its code stays as it is", error);
    if (!sync_open_store(input, error))
        return false;
    return input->is_store ||
           FAIL_WITH(error, FATBIN_ERROR_USAGE,
                     "name a store or an environment, and run add-arch on it once",
                     "it has no " REQUESTS_NAME " that says what was asked for");
}

/* Gives the report, which has become a part of the session's; NULL after a failure. */
static const struct fatbin_report *run_request(struct input *input, const struct requests *requests,
                                               struct request *request,
                                               command_for_request *command, struct error *error) {
    struct session *session = session_of(&input->root);
    struct fatbin_options options = session->tree.options;
    const char *const paths[] = {requests->source ? requests->source : input->source.path, NULL};
    if (!request_apply(&input->pool, request, &options, error))
        return NULL;
    const struct store_root *root = input->state;
    options.sidecar_dir = root ? root->named_store : NULL;
    options.output = requests->source ? input->source.path : NULL;
    /* A layer has no store. Its request may be from when NVIDIA's libraries were patched. */
    if (requests->source)
        options.flags &= ~(uint64_t)FATBIN_INCLUDE_NVIDIA;
    struct fatbin_report *part = command(paths, &options);
    return loop_take_part(session, part, error) ? part : NULL;
}

/* Also where the user has taken the last setting out. A layer and a store's root have no hooks. */
static bool list_stale_hooks(struct input *input, const struct requests *requests,
                             string_list *paths, struct error *error) {
    bool has_hooks = requests->directory && requests->is_there && !requests->source;
    return !has_hooks || hooks_update(input, &requests->settings, false, paths, error);
}

static bool renew_hooks(struct input *input, const struct requests *requests, struct error *error) {
    struct session *session = session_of(&input->root);
    string_list paths = {0};
    if (!list_stale_hooks(input, requests, &paths, error))
        return false;
    if (!paths.count || !session_writes_for_real(session))
        return true;
    monitor_message(session->tree.monitor, FATBIN_MESSAGE_NOTICE, "renewing the hooks of %s",
                    input->source.path);
    return installation_check_frozen(input, error) &&
           hooks_update(input, &requests->settings, true, &paths, error);
}

static bool check_hooks(struct input *input, const struct requests *requests, struct error *error) {
    struct finding finding = finding_start(session_of(&input->root), "stale-hooks", true, error);
    string_list paths = {0};
    finding.report.summary = "The environment's hooks are not those of its settings.";
    if (!list_stale_hooks(input, requests, &paths, error))
        return false;
    FOR_EACH (path, &paths)
        finding_add_evidence(&finding, "%s", *path);
    return finding_finish_if_evident(&finding, input);
}

/* Other machines may still have the request's driver, so only the user can raise it. */
static void tell_of_newer_driver(struct input *input, const struct requests *requests) {
    const struct fatbin_callbacks *monitor = input->tree->monitor;
    FOR_EACH (request, &requests->list) {
        unsigned driver = request->options.oldest_driver;
        if (!driver || driver >= driver_for_cuda(13) ||
            driver_of_this_machine(&input->pool) < driver_for_cuda(13))
            continue;
        monitor_message(monitor, FATBIN_MESSAGE_NOTICE,
                        "%s is kept for driver %u, and this machine's takes a better ptxas. If no "
                        "older driver runs it any more, run add-arch again",
                        input->source.path, driver);
        return;
    }
}

static bool sync_input(struct input *input, struct session *session, struct error *error) {
    (void)session;
    struct requests requests;
    if (!read_requests(input, &requests, error) || !renew_hooks(input, &requests, error))
        return false;
    tell_of_newer_driver(input, &requests);
    FOR_EACH (request, &requests.list) {
        if (!run_request(input, &requests, request,
                         input->state ? add_arch_for_root : add_arch_for_request, error))
            return false;
    }
    /* The parts speak for it. */
    input->passed_over = requests.list.count > 0;
    return true;
}

/* Those about a GPU are told for each request, and the others once. */
static bool take_findings(struct input *input, const struct fatbin_input *part,
                          struct error *error) {
    for (size_t i = 0; i < part->finding_count; i++) {
        const struct fatbin_finding *finding = part->findings[i];
        bool is_new = true;
        FOR_EACH (earlier, &input->findings)
            is_new &= drift_is_about_gpus(finding) || strcmp(finding->name, (*earlier)->name) != 0;
        if (is_new && !VECTOR_PUSH(&input->pool, error, &input->findings, finding))
            return false;
    }
    return true;
}

static bool take_unexamined(struct input *input, const struct fatbin_input *part,
                            struct error *error) {
    bool is_first = !input->unexamined.count;
    for (size_t i = 0; is_first && i < part->unexamined_count; i++) {
        const struct fatbin_unexamined *each = part->unexamined[i];
        const char *note = pool_format(&input->pool, error, "%s: not examined: %s; %s", each->path,
                                       each->cause, each->remedy);
        if (!node_add_note(&input->root, note, error) ||
            !VECTOR_PUSH(&input->pool, error, &input->unexamined, *each))
            return false;
    }
    return true;
}

static bool advise_sync(struct input *input, struct error *error) {
    bool helps = false;
    FOR_EACH (finding, &input->findings)
        helps |= drift_is_cured_by_sync(*finding);
    if (!helps)
        return true;
    return sync_add_step(input, "to make it true again", error);
}

static bool find_status(struct input *input, struct session *session, struct error *error) {
    struct requests requests;
    struct fingerprint fingerprint = {0};
    bool is_clear = true;
    if (!read_requests(input, &requests, error) || !check_hooks(input, &requests, error))
        return false;
    if (!requests.list.count)
        return !requests.settings.count || advise_sync(input, error);
    tell_of_newer_driver(input, &requests);
    if (!requests.source && !input->state && !requests_select(&requests))
        fingerprint = fingerprint_take(input->root.location, session->tree.options.jobs);
    if (fingerprint_is_remembered(session, input->root.location, fingerprint))
        return advise_sync(input, error);
    FOR_EACH (request, &requests.list) {
        const struct fatbin_report *part =
            run_request(input, &requests, request, drift_find, error);
        if (!part)
            return false;
        is_clear &= !part->exit_status;
        if (!part->input_count)
            continue;
        input->passed_over |= part->inputs[0]->status != FATBIN_OK;
        if (!take_findings(input, part->inputs[0], error) ||
            !take_unexamined(input, part->inputs[0], error))
            return false;
    }
    if (is_clear && !input->findings.count)
        fingerprint_remember(session, input->root.location, fingerprint);
    return advise_sync(input, error);
}

static struct fatbin_report *for_each_environment(const struct purpose *purpose, input_pass pass,
                                                  const char *const *paths,
                                                  const struct fatbin_options *options) {
    struct session session;
    if (!loop_open(&session, purpose, paths, options))
        return NULL;
    loop_step(&session, add_inputs);
    loop_for_each(&session, pass);
    loop_for_each(&session, sync_close_store);
    return loop_close(&session);
}

struct fatbin_report *fatbin_drift(const char *const *paths, const struct fatbin_options *options) {
    static const struct purpose purpose = {.name = "status", .aim = AIM_CHECK};
    return for_each_environment(&purpose, find_status, paths, options);
}

struct fatbin_report *fatbin_sync(const char *const *paths, const struct fatbin_options *options) {
    static const struct purpose purpose = {.name = "sync", .aim = AIM_ADD};
    return for_each_environment(&purpose, sync_input, paths, options);
}
