/* Writes entries as files. */
#include "base/path.h"
#include "commands/loop.h"

#include "base/parallel.h"
#include "base/text.h"
#include "commands/inventory.h"
#include "fatbin/nature.h"
#include "fatbin/payload.h"
#include "fatbin/ptx.h"
#include "object/embedded.h"
#include "tree/publish.h"

/* Leaves room for our endings in a file name of 255 bytes. */
enum {
    NAME_PART_LIMIT = 180
};

struct work {
    struct pool pool;
    const struct session *session;
    const struct object *object;
    bool has_loose_cubins;
    const char *directory;
    struct barrier barrier;
    stock_list stock;
};

/* Windows takes such a name for a device in any directory, and with any extension. */
static bool names_device(struct bytes part) {
    char stem[6] = {0};
    for (size_t i = 0; i < MIN(part.size, sizeof stem - 1) && part.data[i] != '.'; i++)
        stem[i] = to_lower(is_digit(part.data[i]) ? '0' : part.data[i]);
    static const char *const devices[] = {"aux", "con", "nul", "prn", "com0", "lpt0"};
    for (size_t i = 0; i < COUNT_OF(devices); i++) {
        if (strcmp(stem, devices[i]) == 0)
            return true;
    }
    return false;
}

/* Each part of the path loses what a shell, a terminal or Windows could take for more than text. */
static void append_safely(struct buffer *path, const char *unsafe) {
    struct bytes rest = bytes_of_text(unsafe);
    struct bytes part;
    while (text_take_word(&rest, "/", &part)) {
        buffer_append(path, bytes_of_text(names_device(part) ? "/_" : "/"));
        part.size = MIN(part.size, NAME_PART_LIMIT);
        for (size_t i = 0; i < part.size; i++) {
            bool is_inner = i > 0 && i + 1 < part.size;
            bool is_safe = is_letter(part.data[i]) || is_digit(part.data[i]) ||
                           (is_inner && is_one_of(part.data[i], ".-+"));
            buffer_integer(path, is_safe ? part.data[i] : '_', 1);
        }
    }
}

/* The run's state maps each stem that was taken to how many have wanted it. */
static const char *choose_stem(const struct node *node, struct session *session,
                               struct error *error) {
    const struct input *input = node->input;
    struct buffer path = {.pool = &session->pool, .error = error};
    struct bytes root = bytes_of_text(session->tree.options.output);
    root.size -= path_ends_in_separator(session->tree.options.output);
    buffer_append(&path, root);
    const struct node *file = node_file(node);
    if (!file->parent || input->source.parent || session->paths.count > 1)
        append_safely(&path, path_name(node_is_directory(&input->root) ? input->root.location
                                                                       : input->source.path));
    if (file->parent)
        append_safely(&path, file->name);
    if (path.failed)
        return NULL;
    unsigned *count = table_get_text(session->state, buffer_text(&path));
    if (!count &&
        !((count = POOL_NEW(&session->pool, unsigned, 1, error)) &&
          table_put_text(&session->pool, session->state, buffer_text(&path), count, error)))
        return NULL;
    return ++*count == 1 ? buffer_text(&path)
                         : pool_format(&session->pool, error, "%s~%u", buffer_text(&path), *count);
}

static bool is_wanted(const struct session *session, const struct entry *entry) {
    bool has_architecture = !session->policy.asked.gpus.count;
    FOR_EACH (wanted, &session->policy.asked.gpus)
        has_architecture |= wanted->number == entry->arch.number &&
                            (!wanted->suffix || wanted->suffix == entry->arch.suffix);
    return has_architecture &&
           (entry->kind == ENTRY_PTX || !session_has_flag(session, FATBIN_ONLY_PTX)) &&
           (entry->kind == ENTRY_CUBIN || !session_has_flag(session, FATBIN_ONLY_CUBINS));
}

/* A module's number comes from its id, which a patch does not change. */
static bool name_item(const struct work *work, const struct binary *binary, const char *stem,
                      const struct stock_item *item, struct error *error) {
    size_t repeats = 0;
    for (const struct stock_item *other = item; other-- > work->stock.items &&
                                                other->module == item->module &&
                                                other->member == item->member;)
        repeats += other->entry.kind == item->entry.kind &&
                   arch_compare(other->entry.arch, item->entry.arch) == 0;
    struct buffer name = {.pool = work->session->report_pool, .error = error};
    buffer_format(&name, "%s.%zu", stem, VECTOR_COUNT_UP_TO(&binary->by_id, id, item->module->id));
    if (item->member)
        buffer_format(&name, "-%zu", item->member);
    if (repeats)
        buffer_format(&name, "~%zu", repeats + 1);
    buffer_format(&name, ".%s.%s", item->report->arch,
                  item->entry.kind == ENTRY_PTX ? "ptx" : "cubin");
    item->report->extracted_to = buffer_text(&name);
    return !name.failed;
}

static bool holds_kernel(struct pool *pool, const struct entry *entry, const char *glob,
                         bool *holds, struct error *error) {
    symbol_list symbols = {0};
    *holds = !glob;
    if (glob && !symbols_of_entry(pool, entry, &symbols, error))
        return false;
    FOR_EACH (symbol, &symbols)
        *holds |= symbol->kind == SYMBOL_KERNEL && name_matches(symbol->name, glob);
    return true;
}

/* Extracted PTX is there to be edited. */
static bool check_replaceable(const char *path, struct bytes content, struct error *error) {
    struct mapping old = {0};
    if (file_link_info(path).kind == FILE_REGULAR && !file_map(path, &old, error))
        return false;
    bool is_other = old.bytes.size && !bytes_equal(old.bytes, content);
    file_unmap(&old);
    return !is_other ||
           FAIL_WITH(error, FATBIN_ERROR_USAGE, "choose another -o, or remove it first",
                     "%s exists, and has other content", path);
}

/* By rename, so that a link in the directory is replaced and not followed. */
static bool write_entry(struct pool *pool, const struct work *work, const struct stock_item *item,
                        struct error *error) {
    struct bytes plain;
    bool is_read = item->entry.kind == ENTRY_PTX
                       ? ptx_read(pool, &item->entry, &plain, error)
                       : payload_read(pool, &item->entry, UINT64_MAX, &plain, error);
    if (!is_read)
        return FAIL_IN_MODULE(error, work->object, item->module);
    /* The entry that stands for a loose cubin is padded. */
    if (work->has_loose_cubins)
        plain.size = embedded_size(plain);
    if (!check_replaceable(item->report->extracted_to, plain, error))
        return false;
    struct draft *draft = draft_create_for(DRAFT_NEW, work->directory, error);
    bool written = draft && draft_restrict(draft, work->barrier, error) &&
                   draft_append(draft, plain, error) &&
                   draft_publish(draft, item->report->extracted_to, error);
    draft_close(draft);
    return written;
}

static bool extract_item(void *context, size_t index, struct error *error) {
    const struct work *work = context;
    const struct stock_item *item = &work->stock.items[index];
    if (!item->report->extracted_to)
        return true;
    struct pool pool = {0};
    bool wanted;
    bool done =
        (holds_kernel(&pool, &item->entry, work->session->tree.options.kernel, &wanted, error) ||
         FAIL_IN_MODULE(error, work->object, item->module)) &&
        (!wanted || session_has_flag(work->session, FATBIN_DRY_RUN) ||
         write_entry(&pool, work, item, error));
    if (!done || !wanted)
        item->report->extracted_to = NULL;
    pool_free(&pool);
    return done;
}

static bool extract(struct work *work, struct node *node, struct session *session,
                    struct error *error) {
    const char *stem = choose_stem(node, session, error);
    if (!stem || !(work->directory = path_parent(&work->pool, stem, error)))
        return false;
    size_t named = 0;
    size_t unreadable = 0;
    FOR_EACH (item, &work->stock) {
        bool is_readable = (item->entry.kind == ENTRY_PTX || item->entry.kind == ENTRY_CUBIN) &&
                           payload_is_readable(&item->entry);
        if (!is_wanted(session, &item->entry))
            continue;
        if (is_readable && !name_item(work, &gpu_file_of(node)->task->binary, stem, item, error))
            return false;
        named += is_readable;
        unreadable += !is_readable;
    }
    if (unreadable) {
        const char *note = pool_format(
            &work->pool, error, "entries left out as LTO IR or of unknown form: %zu", unreadable);
        if (!node_add_note(node, note, error))
            return false;
    }
    bool writes = named && !session_has_flag(session, FATBIN_DRY_RUN);
    if (writes && (!directory_create(work->directory, error) ||
                   !output_sweep(work->directory, &session->tree, error)))
        return false;
    if (writes && !output_add_barriers(stem, node_on_disk(node)->location, &work->barrier,
                                       &session->tree, error))
        return false;
    return parallel_for_monitored(work->stock.count, session->tree.options.jobs, extract_item, work,
                                  session->tree.monitor, error);
}

static bool examine(struct gpu_file *file, struct session *session, struct error *error) {
    struct node *node = file->node;
    struct work work = {.session = session, .object = &gpu_file_of(node)->task->binary.object};
    work.has_loose_cubins = node->loose_kind == LOOSE_CUBIN;
    bool extracted = binary_prove(&file->task->binary, error) &&
                     inventory_list(&work.pool, node, true, &work.stock, error) &&
                     (node->excluded || !work.stock.count || extract(&work, node, session, error));
    FOR_EACH (item, &work.stock) {
        if (extracted && item->report->extracted_to)
            node->input->output = session->tree.options.output;
    }
    pool_free(&work.pool);
    return extracted;
}

static bool start(struct session *session, struct error *error) {
    const char *output = session->tree.options.output;
    if (!output)
        return FAIL_WITH(error, FATBIN_ERROR_USAGE, "give -o DIR",
                         "extract needs a directory to write to");
    if (file_info(output).kind != FILE_MISSING && file_info(output).kind != FILE_DIRECTORY)
        return FAIL_WITH(error, FATBIN_ERROR_USAGE, "choose another -o", "%s is not a directory",
                         output);
    struct table *stems = session->state = POOL_NEW(&session->pool, struct table, 1, error);
    if (stems)
        stems->of_paths = true;
    return stems != NULL;
}

static bool mark(struct input *input, struct session *session, struct error *error) {
    (void)error;
    if (input->output)
        input->action =
            session_has_flag(session, FATBIN_DRY_RUN) ? FATBIN_WOULD_WRITE : FATBIN_WRITTEN;
    return true;
}

struct fatbin_report *fatbin_extract(const char *const *paths,
                                     const struct fatbin_options *options) {
    static const struct purpose purpose = {"extract", AIM_LIST, .examine = examine};
    struct session session;
    if (!loop_open(&session, &purpose, paths, options))
        return NULL;
    loop_step(&session, start);
    loop_enqueue(&session, &session.paths);
    while (loop_next_window(&session))
        loop_for_each(&session, mark);
    return loop_close(&session);
}
