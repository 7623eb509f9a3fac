#include "commands/gate/gate.h"

#include "base/monitor.h"
#include "base/path.h"
#include "commands/gate/comparison.h"
#include "commands/gate/exactly.h"
#include "commands/gate/key.h"
#include "commands/gate/mirrors.h"
#include "commands/gate/page.h"
#include "commands/loop.h"
#include "formats/formats.h"
#include "tree/publish.h"

struct gate {
    struct mirrors mirrors;
    bool is_asked_for;     /* By an option. Otherwise the rest is not used. */
    struct table profiles; /* By the address of a binary of the open input. */
    struct comparison comparison;
    struct baseline recorded;
    struct table viewed;  /* From the path of an input to its page_input. */
    struct table filled;  /* The paths of directories in which an input was found and judged. */
    string_list deferred; /* Directories that have nothing but what was found in them. */
};

static bool prepare_baseline(struct gate *gate, struct session *session, struct error *error) {
    const char *path = session->tree.options.write_baseline;
    struct mapping old = {0};
    gate->recorded.growth =
        session->tree.options.baseline ? gate->comparison.baseline.growth : DEFAULT_GROWTH;
    bool is_ours =
        file_info(path).kind != FILE_REGULAR ||
        (file_map(path, &old, error) &&
         (baseline_take_over(old.bytes, &gate->recorded, error) || FAIL_IN(error, "%s", path)));
    file_unmap(&old);
    return is_ours && output_check_new(path, "", "a baseline", &session->tree, error);
}

bool gate_start(struct session *session, struct error *error) {
    const struct fatbin_options *options = &session->tree.options;
    struct gate *gate = session->state = POOL_NEW(&session->pool, struct gate, 1, error);
    if (!gate)
        return false;
    gate->is_asked_for = session_has_flag(session, FATBIN_EXACTLY) || options->baseline ||
                         options->write_baseline || options->html;
    if (options->html && options->write_baseline &&
        path_equal(options->html, options->write_baseline))
        return FAIL_WITH(error, FATBIN_ERROR_USAGE, "give each a name of its own",
                         "the page and the baseline would be one file");
    if (options->baseline && !comparison_start(&gate->comparison, session, error))
        return false;
    if (options->write_baseline && !prepare_baseline(gate, session, error))
        return false;
    return !options->html || output_check_new(options->html, PAGE_MAGIC, "a page of fatpatch's",
                                              &session->tree, error);
}

/* Whether the binary stays in its input is known only after the walk. */
bool gate_examine(struct node *binary, struct session *session, struct error *error) {
    struct gate *gate = session->state;
    if (!gate->is_asked_for)
        return true;
    struct profile *profile = POOL_NEW(&session->pool, struct profile, 1, error);
    uintptr_t *key = profile ? POOL_NEW(&session->pool, uintptr_t, 1, error) : NULL;
    if (key)
        *key = (uintptr_t)binary;
    return key && profile_take(&session->pool, binary, profile, error) &&
           table_put(&session->pool, &gate->profiles, bytes_of(key, sizeof *key), profile, error);
}

static bool judge(struct gate *gate, struct input *input, const struct page_input *view,
                  struct session *session, struct error *error) {
    const struct fatbin_options *options = &session->tree.options;
    struct profile sum = {0};
    struct baseline_entry entry = {.size = view->size};
    for (size_t i = 0; i < input->binaries.count; i++) {
        if (gpu_file_of(input->binaries.items[i])->weight == WEIGHT_FULL &&
            !profile_merge(&input->pool, &sum, &view->profiles[i], error))
            return false;
    }
    if (session_has_flag(session, FATBIN_EXACTLY) &&
        !exactly_judge(input, view->profiles, &sum, session, error))
        return false;
    if (!options->baseline && !options->write_baseline)
        return true;
    entry.binary_count = sum.binary_count;
    entry.driver = sum.driver;
    return (entry.key = key_of_input(&session->pool, input, error)) &&
           profile_list_code(&session->pool, &sum, &entry.codes, error) &&
           (!options->baseline || comparison_judge(&gate->comparison, input, &entry,
                                                   mirrors_offer(&gate->mirrors, input), error)) &&
           VECTOR_PUSH(&session->pool, error, &gate->recorded.entries, entry);
}

bool gate_judge(struct input *input, struct session *session, struct error *error) {
    struct gate *gate = session->state;
    const struct node *root = &input->root;
    if (root->format == &directory_format && !mirrors_choose(&gate->mirrors, input, error))
        return false;
    if (!mirrors_advise(input, error))
        return false;
    if (!gate->is_asked_for)
        return true;
    struct page_input *view = POOL_NEW(&session->pool, struct page_input, 1, error);
    struct profile *profiles =
        view ? POOL_NEW(&session->pool, struct profile, input->binaries.count, error) : NULL;
    if (!profiles ||
        !table_put_text(&session->pool, &gate->viewed, input->source.path, view, error) ||
        (input->source.parent &&
         !table_put_text(&session->pool, &gate->filled, input->source.parent, gate, error)))
        return false;
    *view = (struct page_input){NULL, profiles, root->size, format_is_package(root->format)};
    for (size_t i = 0; i < input->binaries.count; i++) {
        uintptr_t key = (uintptr_t)input->binaries.items[i];
        const struct profile *profile = table_get(&gate->profiles, bytes_of(&key, sizeof key));
        profiles[i] = profile ? *profile : (struct profile){0};
        view->size += node_is_directory(root) ? input->binaries.items[i]->size : 0;
    }
    if (root->excluded)
        return true;
    return input->found.count && !input->binaries.count
               ? VECTOR_PUSH(&session->pool, error, &gate->deferred, input->source.path)
               : judge(gate, input, view, session, error);
}

/* What was found in them was no package, and had no GPU code. */
static bool judge_deferred(struct gate *gate, struct session *session, struct error *error) {
    FOR_EACH (path, &gate->deferred) {
        if (table_get_text(&gate->filled, *path))
            continue;
        struct input *input = loop_add_input(session, *path, error);
        if (!input || !(input->root.location = path_resolve(&input->pool, *path, error)))
            return false;
        input->root.format = &directory_format;
        if (!judge(gate, input, &(struct page_input){0}, session, error))
            return false;
    }
    return true;
}

/* The report's own structs exist only for inputs whose window has been closed. */
static bool write_page(const struct gate *gate, struct session *session, struct error *error) {
    page_input_list inputs = {0};
    struct bytes text;
    FOR_EACH (queued, &session->queue) {
        const struct fatbin_input *report = (*queued)->report;
        const struct page_input *view = table_get_text(&gate->viewed, (*queued)->source.path);
        struct page_input input = view && report && !report->error ? *view : (struct page_input){0};
        input.report = report;
        if (report && report->action != FATBIN_DUPLICATE &&
            !VECTOR_PUSH(&session->pool, error, &inputs, input))
            return false;
    }
    return page_format(&session->pool, &inputs, session, &text, error) &&
           output_write_bytes(&(struct output){.destination = session->tree.options.html}, text,
                              &session->tree, error);
}

/* A baseline that lacks an input would let it get worse unseen. With --baseline too, it may only
 * get better. */
static bool write_baseline(const struct gate *gate, struct session *session, struct error *error) {
    const char *path = session->tree.options.write_baseline;
    const char *hindrance = NULL;
    struct bytes text;
    FOR_EACH (queued, &session->queue) {
        const struct fatbin_input *report = (*queued)->report;
        if (report && report->error)
            hindrance = "an input failed";
        else if (report && report->has_finding && session->tree.options.baseline && !hindrance)
            hindrance = "the check against --baseline failed";
    }
    if (hindrance)
        monitor_message(session->tree.monitor, FATBIN_MESSAGE_WARNING,
                        "%s was not written, since %s", path, hindrance);
    return hindrance ||
           (baseline_format(&session->pool, &gate->recorded, &text, error) &&
            output_write_bytes(&(struct output){.destination = path}, text, &session->tree, error));
}

bool gate_finish(struct session *session, struct error *error) {
    const struct fatbin_options *options = &session->tree.options;
    struct gate *gate = session->state;
    if (!gate->is_asked_for)
        return true;
    if (!judge_deferred(gate, session, error) ||
        (options->baseline && !comparison_finish(&gate->comparison, session, error)))
        return false;
    loop_close_window(session);
    if (session_has_flag(session, FATBIN_DRY_RUN))
        return true;
    return (!options->html || write_page(gate, session, error)) &&
           (!options->write_baseline || write_baseline(gate, session, error));
}
