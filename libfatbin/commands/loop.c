#include "commands/loop.h"

#include "base/monitor.h"
#include "base/path.h"
#include "base/system.h"
#include "decide/cubin_sets.h"
#include "deliver/destination.h"
#include "deliver/jobs.h"
#include "deliver/store.h"
#include "deliver/write.h"
#include "formats/formats.h"
#include "formats/image/stores.h"
#include "report/report.h"
#include "usage/generated.h"

/* A window is full at the first of these. It is large so that one slow module leaves no core idle
 * for long. */
#define WINDOW_SCRATCH_SIZE (16 * GIB)
enum {
    WINDOW_INPUTS = 256,
    WINDOW_TASKS = 4096,
    WINDOW_MEMBERS = 200000,
};

static bool take_binary(struct node *node, struct error *error) {
    struct session *session = session_of(node);
    const struct change *change = session->purpose.change;
    struct gpu_file *file = gpu_file_open(node, &session->policy, &session->window.tasks, error);
    if (!file)
        return false;
    bool examined = !session->purpose.examine || session->purpose.examine(file, session, error);
    bool is_written = change && !gpu_file_is_left_out(file) &&
                      (change->is_due(file) || store_needs_content_of(file));
    if (!examined || !(is_written || node->input->is_earlier_output))
        node_release(node);
    return examined;
}

static void release_binary(struct node *node) {
    gpu_file_release(gpu_file_of(node));
}

static bool find_original_digest(const struct node *node, struct digest *digest) {
    struct binary binary;
    struct error ignored;
    bool is_read =
        binary_read(&binary, node->content->bytes, &(struct binary_options){0}, &ignored);
    bool is_patched = is_read && binary.object.record.size;
    *digest = binary.record.original_digest;
    binary_close(&binary);
    return is_patched;
}

static bool keeps(const struct tree *tree, const char *name) {
    const struct session *session = tree->context;
    if (policy_reads_stores(&session->policy) && image_store_owns(name))
        return true;
    return session->purpose.reads && session->purpose.reads(name);
}

static const struct binary_handler handler = {take_binary, release_binary, jobs_list_gains,
                                              find_original_digest, keeps};

bool loop_open(struct session *session, const struct purpose *purpose, const char *const *paths,
               const struct fatbin_options *options) {
    *session = (struct session){*purpose, .report = report_create()};
    if (!session->report)
        return false;
    session->report_pool = report_pool(session->report);
    session->has_failed = !session_set_up(session, paths, options, &session->error);
    session->tree.handler = &handler;
    return true;
}

void loop_step(struct session *session, session_pass pass) {
    if (!session->has_failed)
        session->has_failed = !pass(session, &session->error);
}

static bool keep_text(struct session *session, const char **text, struct error *error) {
    return !*text || (*text = pool_copy(&session->pool, bytes_of_text(*text), error)) != NULL;
}

static struct queued *enqueue(struct session *session, struct source source, struct error *error) {
    struct queued *queued = POOL_NEW(&session->pool, struct queued, 1, error);
    struct error fault;
    if (!queued || !keep_text(session, &source.path, error) ||
        !keep_text(session, &source.output_dir, error))
        return NULL;
    queued->source = source;
    queued->real_path = path_resolve(&session->pool, source.path, &fault);
    queued->is_directory = queued->real_path && file_info(queued->real_path).kind == FILE_DIRECTORY;
    if (source.failure || !queued->real_path) {
        struct error *kept = POOL_NEW(&session->pool, struct error, 1, error);
        if (!kept)
            return NULL;
        *kept = source.failure ? *source.failure : fault;
        queued->source.failure = kept;
    }
    return VECTOR_PUSH(&session->pool, error, &session->queue, queued) ? queued : NULL;
}

static bool enqueue_named(struct session *session, const string_list *paths, struct error *error) {
    struct tree *tree = &session->tree;
    FOR_EACH (path, paths) {
        struct queued *queued = enqueue(
            session,
            (struct source){*path, .output_dir = tree->writes ? tree->options.output : NULL},
            error);
        if (!queued)
            return false;
        struct named *named = table_get_text(&tree->named, queued->real_path);
        if (!named && queued->real_path &&
            !((named = POOL_NEW(&session->pool, struct named, 1, error)) &&
              table_put_text(&session->pool, &tree->named, queued->real_path, named, error)))
            return false;
        if (named)
            named->excluded |= tree_excludes(tree, *path);
    }
    return paths->count || FAIL(error, FATBIN_ERROR_USAGE, "no file was given");
}

void loop_enqueue(struct session *session, const string_list *paths) {
    if (!session->has_failed)
        session->has_failed = !enqueue_named(session, paths, &session->error);
}

static void fail_input(struct input *input, const struct error *cause) {
    input->action = FATBIN_FAILED;
    input->error = *cause;
    if (cause->status != FATBIN_ERROR_DAMAGED)
        return;
    error_add_context(&input->error, "damaged");
    if (!cause->remedy[0])
        error_set_remedy(&input->error, "download or install it again");
}

static void announce(const struct session *session, enum fatbin_phase phase,
                     const struct input *input, size_t later_count) {
    size_t done = session->opened_count - 1 - later_count;
    monitor_progress(session->tree.monitor,
                     (struct fatbin_progress){phase, input->source.path, done, session->queue.count,
                                              (double)done / (double)session->queue.count, -1});
}

static struct input *add_to_window(struct session *session, struct queued *queued,
                                   struct source source, struct error *error) {
    struct window *window = &session->window;
    struct opened *opened = POOL_NEW(&window->pool, struct opened, 1, error);
    if (!opened || !VECTOR_PUSH(&window->pool, error, &window->inputs, opened))
        return NULL;
    *opened = (struct opened){{.tree = &session->tree, .source = source}, queued};
    opened->input.root = (struct node){&opened->input,    NULL, source.path,
                                       queued->real_path, true, .obstacle = source.obstacle};
    return &opened->input;
}

/* With -o, each name of a library gets a copy, since programs may load it by any of them.
 * Directories come first, so that they keep the records of their own files true. */
static bool find_if_duplicate(struct session *session, struct queued *queued, struct input *input,
                              struct error *error) {
    const struct named *named = table_get_text(&session->tree.named, queued->real_path);
    const struct queued *first = table_get_text(&session->first_names, queued->real_path);
    const char *key = queued->real_path;
    if (first && !first->format && queued->source.output_dir &&
        !path_equal(path_name(first->source.path), path_name(queued->source.path))) {
        key = pool_format(&session->pool, error, "%s//%s", key, path_name(queued->source.path));
        first = table_get_text(&session->first_names, key);
    }
    if (session->takes_duplicates)
        return true;
    if (!first && !(named && named->met_in_a_tree))
        return table_put_text(&session->pool, &session->first_names, key, queued, error);
    input->action = FATBIN_DUPLICATE;
    input->root.format = first ? first->format : NULL;
    return true;
}

static bool walk(struct input *input, const struct queued *queued, struct error *error) {
    struct node *root = &input->root;
    const struct named *named = table_get_text(&input->tree->named, root->location);
    root->excluded = input->source.excluded || (named && named->excluded) ||
                     tree_excludes(input->tree, root->name) ||
                     tree_excludes(input->tree, root->location);
    if (!queued->is_directory && !(root->content = blob_of_file(root->location, error)))
        return false;
    root->info = root->content ? root->content->mapping.info : file_info(root->location);
    return walk_root(root, error);
}

/* What was only found, and is no package, is nothing that the user vouched for. */
static bool is_incidental(const struct input *input, const struct queued *queued) {
    return input->source.parent && !queued->is_directory && !format_is_package(input->root.format);
}

/* Excluding a file is how a user gets past one that cannot be read. `error` is the walk's. */
static bool pass_over_unread(struct input *input, const struct queued *queued,
                             struct error *error) {
    struct node *root = &input->root;
    node_release(root);
    root->children.count = 0;
    root->binary = NULL;
    if (error->status == FATBIN_ERROR_CANCELLED)
        return false;
    if (!root->excluded && !(is_incidental(input, queued) && error_is_the_inputs(error)))
        return false;
    return node_add_unexamined(root, error, error);
}

static bool choose_outputs(struct input *input, struct session *session, struct error *error) {
    /* A package is never replaced, so there is nothing of it to restore. */
    bool is_never_written = session->tree.restores && format_is_package(input->root.format);
    if (!session->tree.writes || input->action || input->passed_over || is_never_written)
        return true;
    if (session->purpose.choose_output)
        return session->purpose.choose_output(input, session, error);
    return destination_choose(input, session, error);
}

/* A store that is named serves any program, so its input may be of any kind. */
static bool add_generated(struct input *input, struct session *session, struct error *error) {
    const struct usage *usage = &session->policy.usage;
    struct node *root = &input->root;
    bool is_installed = root->format == &environment_format || input->sidecar;
    bool takes_them = node_is_directory(root) && is_installed && !input->source.output_dir;
    if (input->source.parent || !usage->modules.count)
        return true;
    if (takes_them)
        return generated_add_nodes(root, usage, error) &&
               generated_add_notes(root, usage, true, error);
    bool is_named = session->tree.options.sidecar_dir != NULL;
    for (const char *const *record = session->tree.options.used; is_named && *record; record++) {
        struct source source = {path_join(&input->pool, *record, USAGE_GENERATED, error),
                                .parent = input->source.path};
        if (!source.path)
            return false;
        bool has_any = usage->generated.count && file_info(source.path).kind == FILE_DIRECTORY;
        if (has_any && !VECTOR_PUSH(&input->pool, error, &input->found, source))
            return false;
    }
    return generated_add_notes(root, usage, is_named, error);
}

static bool read_input(struct input *input, struct queued *queued, struct session *session,
                       struct error *error) {
    struct node *root = &input->root;
    bool is_walked = walk(input, queued, error);
    queued->format = root->format;
    if (!is_walked && !pass_over_unread(input, queued, error))
        return false;
    if (is_walked && !add_generated(input, session, error))
        return false;
    if (root->excluded && !root->binary && !root->children.count && !queued->is_directory)
        input->action = FATBIN_EXCLUDED;
    if (input->action == FATBIN_EXCLUDED)
        root->children.count = 0;
    FOR_EACH (found, &input->found) {
        found->parent = queued->source.path;
        if (!enqueue(session, *found, error))
            return false;
    }
    input->passed_over =
        is_incidental(input, queued) && !root->children.count && !input->notes.count;
    if (!node_list_binaries(root, &input->binaries, error) || !cubin_sets_mark(input, error))
        return false;
    return !is_walked || choose_outputs(input, session, error);
}

static bool open_input(struct input *input, struct queued *queued, struct session *session,
                       struct error *error) {
    if (queued->source.failure) {
        *error = *queued->source.failure;
        return false;
    }
    if (!find_if_duplicate(session, queued, input, error))
        return false;
    if (input->action == FATBIN_DUPLICATE)
        return true;
    if (!store_open(input, session, error))
        return false;
    if (session->purpose.before_walk && !session->purpose.before_walk(input, session, error))
        return false;
    return read_input(input, queued, session, error);
}

static bool is_active(const struct input *input) {
    return input->action == FATBIN_UNCHANGED && !input->passed_over;
}

/* Only a cancellation ends the session. */
static void take_fault(struct input *input, const struct error *fault, struct session *session) {
    if (fault->status != FATBIN_ERROR_CANCELLED) {
        fail_input(input, fault);
        return;
    }
    session->error = *fault;
    session->has_failed = true;
}

static bool goes_on(struct session *session) {
    if (!session->has_failed)
        session->has_failed = !monitor_continue(session->tree.monitor, &session->error);
    return !session->has_failed;
}

static void apply(input_pass pass, struct input *input, struct session *session) {
    struct error fault;
    if (!pass(input, session, &fault))
        take_fault(input, &fault, session);
}

void loop_for_each(struct session *session, input_pass pass) {
    for (size_t i = 0; i < session->window.inputs.count && goes_on(session); i++) {
        struct input *input = &session->window.inputs.items[i]->input;
        if (is_active(input))
            apply(pass, input, session);
    }
}

void loop_write(struct session *session) {
    size_t count = session->window.inputs.count;
    for (size_t i = 0; i < count && goes_on(session); i++) {
        struct input *input = &session->window.inputs.items[i]->input;
        if (is_active(input) && input->root.changes && !session_has_flag(session, FATBIN_DRY_RUN))
            announce(session, FATBIN_PHASE_WRITING, input, count - 1 - i);
        if (is_active(input))
            apply(write_input, input, session);
        node_release(&input->root);
    }
}

void loop_for_each_done(struct session *session, input_pass pass) {
    FOR_EACH (opened, &session->window.inputs) {
        struct input *input = &(*opened)->input;
        bool is_done = input->action != FATBIN_FAILED && input->action != FATBIN_WITHHELD &&
                       input->action != FATBIN_DUPLICATE && input->action != FATBIN_EXCLUDED;
        if (is_done && !session->has_failed)
            apply(pass, input, session);
    }
}

bool loop_take_part(struct session *session, struct fatbin_report *part, struct error *error) {
    if (!part)
        return FAIL_NO_MEMORY(error);
    pool_merge(session->report_pool, report_pool((struct report *)part));
    if (part->status)
        return FAIL_WITH(error, part->status, part->error_remedy ? part->error_remedy : "", "%s",
                         part->error_cause);
    return VECTOR_PUSH(session->report_pool, error, &session->parts, part);
}

struct input *loop_add_input(struct session *session, const char *path, struct error *error) {
    struct queued *queued = POOL_NEW(&session->pool, struct queued, 1, error);
    if (!queued || !VECTOR_PUSH(&session->pool, error, &session->queue, queued))
        return NULL;
    *queued = (struct queued){.source.path = path, .real_path = path, .was_opened = true};
    return add_to_window(session, queued, queued->source, error);
}

struct input *loop_read_back(struct session *session, const char *path, struct blob *content,
                             struct error *error) {
    struct input *input = content ? loop_add_input(session, path, error) : NULL;
    if (!input) {
        blob_release(&content);
        return NULL;
    }
    input->root.content = content;
    input->passed_over = true;
    return walk_root(&input->root, error) &&
                   node_list_binaries(&input->root, &input->binaries, error)
               ? input
               : NULL;
}

void loop_close_window(struct session *session) {
    struct window *window = &session->window;
    FOR_EACH (each, &window->inputs) {
        struct input *input = &(*each)->input;
        (*each)->queued->report = input->passed_over ? NULL : report_add_input(session, input);
        node_release(&input->root);
        pool_free(&input->pool);
    }
    batch_close(&session->batch);
    tasks_close(&window->tasks);
    pool_free(&window->pool);
    *window = (struct window){0};
}

static struct queued *take_next(const struct session *session, size_t *next, bool is_directory) {
    while (*next < session->queue.count) {
        struct queued *queued = session->queue.items[(*next)++];
        if (queued->is_directory == is_directory && !queued->was_opened)
            return queued;
    }
    return NULL;
}

/* Directories go first, in the order of the queue, which only they make longer. */
static struct input *read_next(struct session *session) {
    struct queued *queued = take_next(session, &session->next_directory, true);
    queued = queued ? queued : take_next(session, &session->next_file, false);
    if (!queued || !goes_on(session))
        return NULL;
    struct input *input = add_to_window(session, queued, queued->source, &session->error);
    struct error fault = {0};
    session->has_failed = !input;
    if (!input)
        return NULL;
    queued->was_opened = true;
    session->opened_count++;
    announce(session, FATBIN_PHASE_READING, input, 0);
    if (!open_input(input, queued, session, &fault))
        take_fault(input, &fault, session);
    return input;
}

/* Only add-arch has inputs wait for each other, so that they share the cores. */
bool loop_next_window(struct session *session) {
    const struct window *window = &session->window;
    bool compiles = session->purpose.aim == AIM_ADD;
    uint64_t room = UINT64_MAX;
    uint64_t scratch_size = 0;
    uint64_t member_count = 0;
    loop_close_window(session);
    if (compiles)
        directory_free_space(system_temporary_directory(), &room);
    /* Old members, new members, cubins and new archives each need about as much. */
    room = MIN(room / 4, WINDOW_SCRATCH_SIZE);
    for (struct input *input; (input = read_next(session));) {
        bool has_no_work = session->tree.writes && !input->root.changes && !store_is_used(input);
        if (!is_active(input) || has_no_work)
            node_release(&input->root);
        else
            scratch_size += input->scratch_size;
        member_count += input->member_count;
        if (!compiles || scratch_size >= room || member_count >= WINDOW_MEMBERS)
            break;
        if (window->inputs.count >= WINDOW_INPUTS || window->tasks.list.count >= WINDOW_TASKS)
            break;
    }
    return window->inputs.count && !session->has_failed;
}

struct fatbin_report *loop_close(struct session *session) {
    loop_close_window(session);
    loop_step(session, store_close_all);
    session_release_cache(session);
    struct fatbin_report *report = report_finish(session);
    pool_free(&session->toolchains.pool);
    pool_free(&session->listed.pool);
    pool_free(&session->policy.usage.pool);
    pool_free(&session->pool);
    return report;
}
