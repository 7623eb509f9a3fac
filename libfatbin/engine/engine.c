#include "engine/engine.h"

#include "base/monitor.h"
#include "base/path.h"
#include "base/system.h"
#include "engine/cubin_sets.h"
#include "engine/destination.h"
#include "engine/report.h"
#include "engine/setup.h"
#include "engine/storing.h"
#include "engine/task.h"
#include "engine/write.h"

/* A window is full at the first of these. It is large so that one slow module leaves no core idle
 * for long. */
#define WINDOW_SCRATCH_SIZE (16 * GIB)
enum {
    WINDOW_INPUTS = 256,
    WINDOW_TASKS = 4096,
    WINDOW_MEMBERS = 200000,
};

static bool keep_text(struct run *run, const char **text, struct error *error) {
    return !*text || (*text = pool_copy(&run->pool, bytes_of_text(*text), error)) != NULL;
}

static struct queued *enqueue(struct run *run, struct source source, struct error *error) {
    struct queued *queued = POOL_NEW(&run->pool, struct queued, 1, error);
    struct error fault;
    if (!queued || !keep_text(run, &source.path, error) ||
        !keep_text(run, &source.output_dir, error))
        return NULL;
    queued->source = source;
    queued->real_path = path_resolve(&run->pool, source.path, &fault);
    queued->is_directory = queued->real_path && file_info(queued->real_path).kind == FILE_DIRECTORY;
    if (source.failure || !queued->real_path) {
        struct error *kept = POOL_NEW(&run->pool, struct error, 1, error);
        if (!kept)
            return NULL;
        *kept = source.failure ? *source.failure : fault;
        queued->source.failure = kept;
    }
    return VECTOR_PUSH(&run->pool, error, &run->queue, queued) ? queued : NULL;
}

static bool enqueue_named(struct run *run, struct error *error) {
    struct tree *tree = &run->tree;
    FOR_EACH (path, &run->paths) {
        struct queued *queued = enqueue(
            run, (struct source){*path, .output_dir = tree->writes ? tree->options.output : NULL},
            error);
        if (!queued)
            return false;
        struct named *named = table_get_text(&tree->named, queued->real_path);
        if (!named && queued->real_path &&
            !((named = POOL_NEW(&run->pool, struct named, 1, error)) &&
              table_put_text(&run->pool, &tree->named, queued->real_path, named, error)))
            return false;
        if (named)
            named->excluded |= tree_excludes(tree, *path);
    }
    return run->paths.count || FAIL(error, FATBIN_ERROR_USAGE, "no file was given");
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

static void announce(const struct run *run, enum fatbin_phase phase, const struct input *input,
                     size_t later_count) {
    size_t done = run->opened_count - 1 - later_count;
    monitor_progress(run->tree.monitor,
                     (struct fatbin_progress){phase, input->source.path, done, run->queue.count,
                                              (double)done / (double)run->queue.count, -1});
}

static struct input *add_to_window(struct run *run, struct queued *queued, struct source source,
                                   struct error *error) {
    struct window *window = &run->window;
    struct opened *opened = POOL_NEW(&window->pool, struct opened, 1, error);
    if (!opened || !VECTOR_PUSH(&window->pool, error, &window->inputs, opened))
        return NULL;
    *opened = (struct opened){{.tree = &run->tree, .source = source}, queued};
    opened->input.root = (struct node){&opened->input,    NULL, source.path,
                                       queued->real_path, true, .obstacle = source.obstacle};
    return &opened->input;
}

/* With -o, each name of a library gets a copy, since programs may load it by any of them.
 * Directories come first, so that they keep the records of their own files true. */
static bool find_if_duplicate(struct run *run, struct queued *queued, struct input *input,
                              struct error *error) {
    const struct named *named = table_get_text(&run->tree.named, queued->real_path);
    const struct queued *first = table_get_text(&run->first_names, queued->real_path);
    const char *key = queued->real_path;
    if (first && !first->format && queued->source.output_dir &&
        !path_equal(path_name(first->source.path), path_name(queued->source.path))) {
        key = pool_format(&run->pool, error, "%s//%s", key, path_name(queued->source.path));
        first = table_get_text(&run->first_names, key);
    }
    if (!first && !(named && named->met_in_a_tree))
        return table_put_text(&run->pool, &run->first_names, key, queued, error);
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
static bool open_input(struct input *input, struct queued *queued, struct run *run,
                       struct error *error) {
    struct node *root = &input->root;
    if (queued->source.failure) {
        *error = *queued->source.failure;
        return false;
    }
    if (!find_if_duplicate(run, queued, input, error) || input->action == FATBIN_DUPLICATE)
        return input->action == FATBIN_DUPLICATE;
    if (!storing_open(input, run, error) ||
        (run->command->begin && !run->command->begin(input, run, error)))
        return false;
    bool walked = walk(input, queued, error);
    bool is_incidental =
        input->source.parent && !queued->is_directory && !format_is_package(root->format);
    queued->format = root->format;
    if (!walked) {
        node_release(root);
        root->children.count = 0;
        root->task = NULL;
        if (error->status == FATBIN_ERROR_CANCELLED ||
            !(root->excluded || (is_incidental && error_is_the_inputs(error))) ||
            !node_add_unexamined(root, error, error))
            return false;
    }
    /* Excluding a file is how a user gets past one that cannot be read. */
    if (root->excluded && !root->task && !root->children.count && !queued->is_directory)
        input->action = FATBIN_EXCLUDED;
    if (input->action == FATBIN_EXCLUDED)
        root->children.count = 0;
    FOR_EACH (found, &input->found) {
        found->parent = queued->source.path;
        if (!enqueue(run, *found, error))
            return false;
    }
    input->passed_over = is_incidental && !root->children.count && !input->notes.count;
    return node_list_binaries(root, &input->binaries, error) && cubin_sets_mark(input, error) &&
           (!run->tree.writes || !walked || input->action || input->passed_over ||
            (!run->tree.description && format_is_package(root->format)) ||
            destination_choose(input, run, error));
}

static bool is_active(const struct input *input) {
    return input->action == FATBIN_UNCHANGED && !input->passed_over;
}

/* Fails only for a cancellation. */
static bool take_fault(struct input *input, const struct error *fault, struct error *error) {
    if (fault->status == FATBIN_ERROR_CANCELLED)
        *error = *fault;
    else
        fail_input(input, fault);
    return fault->status != FATBIN_ERROR_CANCELLED;
}

static bool for_each(struct run *run, input_pass pass, bool writes, struct error *error) {
    for (size_t i = 0; i < run->window.inputs.count; i++) {
        struct input *input = &run->window.inputs.items[i]->input;
        struct error fault;
        if (!monitor_continue(run->tree.monitor, error))
            return false;
        if (writes && is_active(input) && input->root.changes && !run_has_flag(run, FATBIN_DRY_RUN))
            announce(run, FATBIN_PHASE_WRITING, input, run->window.inputs.count - 1 - i);
        if (is_active(input) && !pass(input, run, &fault) && !take_fault(input, &fault, error))
            return false;
        if (writes)
            node_release(&input->root);
    }
    return true;
}

bool engine_for_each(struct run *run, input_pass pass, struct error *error) {
    return for_each(run, pass, false, error);
}

bool engine_write(struct run *run, struct error *error) {
    return for_each(run, write_input, true, error);
}

bool engine_for_each_done(struct run *run, input_pass pass, struct error *error) {
    FOR_EACH (opened, &run->window.inputs) {
        struct input *input = &(*opened)->input;
        struct error fault;
        bool is_done = input->action != FATBIN_FAILED && input->action != FATBIN_WITHHELD &&
                       input->action != FATBIN_DUPLICATE && input->action != FATBIN_EXCLUDED;
        if (is_done && !pass(input, run, &fault) && !take_fault(input, &fault, error))
            return false;
    }
    return true;
}

const struct fatbin_report *engine_run_part(struct run *run, const struct command *command,
                                            const char *const *paths,
                                            const struct fatbin_options *options,
                                            struct error *error) {
    struct fatbin_report *part = engine_run(command, paths, options);
    if (!part) {
        (void)FAIL_NO_MEMORY(error);
        return NULL;
    }
    pool_merge(run->report_pool, report_pool((struct report *)part));
    if (part->status)
        (void)FAIL_WITH(error, part->status, part->error_remedy ? part->error_remedy : "", "%s",
                        part->error_cause);
    return !part->status && VECTOR_PUSH(run->report_pool, error, &run->parts, part) ? part : NULL;
}

bool engine_compile(struct run *run, struct error *error) {
    const struct tree *tree = &run->tree;
    if (!run->has_compiled && run->toolchains.found.count) {
        FOR_EACH (ptxas, &run->toolchains.found)
            monitor_message(tree->monitor, FATBIN_MESSAGE_DETAIL, "%s ptxas %s at %s",
                            ptxas->chosen ? "using" : "found", ptxas->version_text, ptxas->path);
        FOR_EACH (directory, &run->caches.read_only) {
            if (file_info(*directory).kind != FILE_DIRECTORY)
                monitor_message(
                    tree->monitor, FATBIN_MESSAGE_WARNING,
                    "%s is not a directory; check --read-cache and FATPATCH_READ_CACHES",
                    *directory);
        }
        run->has_compiled = true;
    }
    FOR_EACH (ptxas, &run->toolchains.found) {
        if (ptxas->fault && !run->has_warned_of_fault)
            monitor_message(
                tree->monitor, FATBIN_MESSAGE_WARNING, "ptxas %s %s; %s", ptxas->version_text,
                ptxas->fault,
                run->toolchains.were_named
                    ? "without --ptxas a sound one is chosen"
                    : "so can this driver's own compiler, and no release without the fault suits "
                      "that driver and this code. Upgrade the driver and run again to be rid of "
                      "it");
        run->has_warned_of_fault |= ptxas->fault != NULL;
    }
    struct schedule_limits limits = {
        .workers = tree->options.jobs,
        .max_memory = tree->options.max_memory,
        .timeout_seconds = (double)tree->options.timeout_seconds,
    };
    return run_has_flag(run, FATBIN_DRY_RUN) ||
           batch_run(&run->batch, run->caches, limits, tree->monitor, error);
}

struct input *engine_add_input(struct run *run, const char *path, struct error *error) {
    struct queued *queued = POOL_NEW(&run->pool, struct queued, 1, error);
    if (!queued || !VECTOR_PUSH(&run->pool, error, &run->queue, queued))
        return NULL;
    *queued = (struct queued){.source.path = path, .real_path = path, .was_opened = true};
    return add_to_window(run, queued, queued->source, error);
}

struct input *engine_read_back(struct run *run, const char *path, struct blob *content,
                               struct error *error) {
    struct input *input = content ? engine_add_input(run, path, error) : NULL;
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

static void close_window(struct run *run, struct report *report) {
    struct window *window = &run->window;
    FOR_EACH (each, &window->inputs) {
        struct input *input = &(*each)->input;
        while (input->binaries.count &&
               input->binaries.items[input->binaries.count - 1]->is_standby)
            input->binaries.count--;
        (*each)->queued->report = input->passed_over ? NULL : report_add_input(report, input);
        node_release(&input->root);
        pool_free(&input->pool);
    }
    batch_close(&run->batch);
    FOR_EACH (task, &window->tasks)
        task_close(*task);
    pool_free(&window->pool);
    *window = (struct window){0};
}

/* Directories go first, in the order of the queue, which only they make longer. */
static struct queued *take_next(struct run *run, size_t next[2]) {
    for (int is_directory = 1; is_directory >= 0; is_directory--) {
        while (next[is_directory] < run->queue.count) {
            struct queued *queued = run->queue.items[next[is_directory]++];
            if (queued->is_directory == is_directory)
                return queued;
        }
    }
    return NULL;
}

static bool fill_window(struct run *run, size_t next[2], struct error *error) {
    const struct window *window = &run->window;
    uint64_t room = UINT64_MAX;
    if (run->command->compiles)
        directory_free_space(system_temporary_directory(), &room);
    /* Old members, new members, cubins and new archives each need about as much. */
    room = MIN(room / 4, WINDOW_SCRATCH_SIZE);
    uint64_t scratch_size = 0;
    uint64_t member_count = 0;
    for (struct queued *queued; (queued = take_next(run, next));) {
        struct input *input = monitor_continue(run->tree.monitor, error)
                                  ? add_to_window(run, queued, queued->source, error)
                                  : NULL;
        struct error fault;
        if (!input)
            return false;
        queued->was_opened = true;
        run->opened_count++;
        announce(run, FATBIN_PHASE_READING, input, 0);
        if (!open_input(input, queued, run, &fault) && !take_fault(input, &fault, error))
            return false;
        if (!is_active(input) ||
            (run->tree.writes && !input->root.changes && !storing_is_used(input)))
            node_release(&input->root);
        else
            scratch_size += input->scratch_size;
        member_count += input->member_count;
        if (!run->command->compiles || scratch_size >= room || member_count >= WINDOW_MEMBERS ||
            window->inputs.count >= WINDOW_INPUTS || window->tasks.count >= WINDOW_TASKS)
            break;
    }
    return true;
}

static bool go_through_inputs(struct run *run, struct report *report, struct error *error) {
    size_t next[2] = {0};
    bool goes_on = enqueue_named(run, error);
    while (goes_on && run->opened_count < run->queue.count) {
        goes_on = fill_window(run, next, error) &&
                  (!run->command->work || run->command->work(run, error));
        close_window(run, report);
    }
    return goes_on;
}

struct fatbin_report *engine_run(const struct command *command, const char *const *paths,
                                 const struct fatbin_options *options) {
    struct report *report = report_create();
    if (!report)
        return NULL;
    struct run run = {.report_pool = report_pool(report), .command = command};
    struct error error;
    bool finished = run_set_up(&run, paths, options, &error);
    run.tree.seeks_loose_code = !command->ignores_loose_code;
    finished = finished && (!command->start || command->start(&run, &error)) &&
               (command->is_all_in_start || go_through_inputs(&run, report, &error)) &&
               (!command->finish || command->finish(&run, &error));
    close_window(&run, report);
    finished = storing_close(&run, finished, &error);
    struct fatbin_report *result = report_finish(report, &run, finished ? NULL : &error);
    pool_free(&run.toolchains.pool);
    pool_free(&run.listed.pool);
    pool_free(&run.pool);
    return result;
}
