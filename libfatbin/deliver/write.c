#include "deliver/write.h"

#include "base/stream.h"
#include "base/system.h"
#include "deliver/changes.h"
#include "deliver/destination.h"
#include "deliver/patch.h"
#include "formats/records/installation.h"
#include "tree/publish.h"

/* Adds what the new members take in scratch files. The old ones are there already. */
static bool check_archives(struct node *file, uint64_t *scratch_size, struct error *error) {
    FOR_EACH_NODE (node, file) {
        const struct format *format = node->format;
        if (!node->changes)
            continue;
        *scratch_size += node->is_on_disk && !format_is_package(format) ? 0 : node->size;
        if (format && format->check_source && !format->check_source(node, error))
            return changes_leave_file(node, error);
    }
    return true;
}

bool write_check(struct input *input, struct session *session, struct error *error) {
    struct node *root = &input->root;
    bool is_in_place = input_is_in_place(input);
    if (root->changes && is_in_place && !installation_check_frozen(input, error))
        return false;
    uint64_t needed = 0;
    node_list files = input_files(&root);
    FOR_EACH (file, &files) {
        uint64_t scratch_size = 0;
        if (!(*file)->changes)
            continue;
        /* In place, each old file's room comes free, unless a package cache shares it. */
        needed = (is_in_place ? 0 : needed) + (*file)->size;
        if (!check_archives(*file, &scratch_size, error))
            return false;
        if (!directory_check_space(system_temporary_directory(), scratch_size, error) ||
            !output_check((*file)->output, needed, &session->tree, error))
            return FAIL_IN_NODE(error, *file);
    }
    return true;
}

static void mark(struct node *node, enum fatbin_action action) {
    FOR_EACH_NODE (each, node) {
        if (each->changes)
            each->action = action;
    }
}

void write_mark(struct input *input, enum fatbin_action action) {
    input->action = action;
    mark(&input->root, action);
}

static void take_result(struct node *node, struct blob *result) {
    node->result = result;
    node->result_size = result->bytes.size;
    node->result_digest =
        node->binary ? gpu_file_of(node)->task->result_digest : digest_of(result->bytes);
}

/* The result is kept for the files that share the task. */
static bool write_binary(struct gpu_file *file, const char *directory, struct draft *draft,
                         struct error *error) {
    const struct session *session = session_of(file->node);
    struct task *task = file->task;
    if (task->result)
        return stream_append(draft, task->result->bytes, session->tree.monitor, error);
    if (session->purpose.change->is_due(file)) {
        if (!session->purpose.change->write(file, directory, draft, error))
            return false;
    } else {
        /* One that an earlier output has handed over may be complete as it is. */
        task->result_digest =
            task->binary.has_digest ? task->binary.digest : digest_of(task->content->bytes);
        if (!stream_append(draft, task->content->bytes, session->tree.monitor, error))
            return false;
    }
    task->result = blob_of_draft(draft, error);
    /* The others need only the result, and Windows does not replace a file that is mapped. */
    if (task->result)
        blob_release(&task->content);
    return task->result != NULL;
}

/* Its members have been rebuilt by now. */
static bool rebuild(struct node *node, const char *directory, struct draft *draft,
                    struct error *error) {
    struct gpu_file *file = gpu_file_of(node);
    if (file && !write_binary(file, directory, draft, error))
        return false;
    if (!file && !node->format->rebuild(node, draft, error))
        return false;
    struct blob *result = file ? blob_hold(file->task->result) : blob_of_draft(draft, error);
    if (result)
        take_result(node, result);
    FOR_EACH (child, &node->children)
        node_release(*child);
    return result != NULL;
}

static bool rebuild_member(struct node *node, struct error *error) {
    const char *directory = system_temporary_directory();
    if (node->binary && gpu_file_of(node)->task->result) {
        take_result(node, blob_hold(gpu_file_of(node)->task->result));
    } else {
        struct draft *draft = draft_create(directory, error);
        bool rebuilt = draft && rebuild(node, directory, draft, error);
        draft_close(draft);
        if (!rebuilt)
            return FAIL_IN_NODE(error, node);
    }
    member_change(&node->parent->members.items[node->member], node->result->bytes,
                  node->result_digest);
    return true;
}

static bool prepare_member(struct node *node, struct error *error) {
    if (node->changes && !rebuild_member(node, error))
        return false;
    return !node->binary || patch_find_added_code(node, error) || FAIL_IN_NODE(error, node);
}

static bool fill(void *context, struct draft *draft, const char *directory, struct error *error) {
    struct node *file = context;
    bool rebuilt = true;
    FOR_EACH_NODE (node, file)
        rebuilt = rebuilt && (node == file ? rebuild(node, directory, draft, error)
                                           : prepare_member(node, error));
    /* Before the rename, which some file systems refuse for a mapped file. */
    node_release(file);
    return rebuilt;
}

static bool copy(struct node *node, struct session *session, struct error *error) {
    struct output output = {node->location, node->info, node->output};
    struct blob *source = output_check(node->output, node->size, &session->tree, error)
                              ? blob_of_file(node->location, error)
                              : NULL;
    bool copied = source && output_write_bytes(&output, source->bytes, &session->tree, error);
    if (copied && !node->parent)
        node->result_digest = digest_of(source->bytes);
    blob_release(&source);
    return copied;
}

static bool has_work(struct node *file) {
    bool has = false;
    FOR_EACH_NODE (node, file)
        has = has || (node->binary && changes_are_due(node));
    return has;
}

/* An earlier name of the same file, which has been given the same content. */
static const struct node *find_hard_link(const struct node *node) {
    const struct gpu_file *file = gpu_file_of(node);
    for (size_t i = 0; node->parent && file && i < node->place; i++) {
        const struct node *other = node->parent->children.items[i];
        if (other->action != FATBIN_WRITTEN || !other->binary ||
            !file_is_same(other->info, node->info))
            continue;
        const struct record *record = &gpu_file_of(other)->task->binary.record;
        if (record->additions.count == file->task->binary.record.additions.count)
            return other;
    }
    return NULL;
}

static bool write_or_link(struct node *node, const struct output *output, const struct tree *tree,
                          struct error *error) {
    const struct node *first = find_hard_link(node);
    if (!first || !output_link(output, first->output))
        return output_write(output, fill, node, tree, error);
    node->result_size = first->result_size;
    node->result_digest = first->result_digest;
    node_release(node);
    return true;
}

static enum fatbin_action action_for(struct node *node, const struct session *session) {
    if (session_has_flag(session, FATBIN_SKIP_EXISTING) && node->has_current_output &&
        !has_work(node))
        return FATBIN_SKIPPED;
    if (session_has_flag(session, FATBIN_DRY_RUN))
        return FATBIN_WOULD_WRITE;
    return node->changes ? FATBIN_WRITTEN : FATBIN_COPIED;
}

static bool carry_out(struct node *node, enum fatbin_action action, struct session *session,
                      struct error *error) {
    struct output output = {node->location, node->info, node->output};
    if (action == FATBIN_WRITTEN)
        return write_or_link(node, &output, &session->tree, error);
    if (action == FATBIN_COPIED)
        return copy(node, session, error);
    if (action == FATBIN_SKIPPED && !node->parent)
        return file_digest(node->output, &node->result_digest, error);
    return true;
}

static bool write_file(struct node *node, struct session *session, struct error *error) {
    struct input *input = node->input;
    if (!node->changes && !node->copy_output)
        return true;
    enum fatbin_action action = action_for(node, session);
    node->output = node->changes ? node->output : node->copy_output;
    if (node->action != FATBIN_WRITTEN && !carry_out(node, action, session, error))
        return false;
    mark(node, action);
    if (node->parent) {
        node->action = action == FATBIN_WOULD_WRITE && !node->changes ? node->action : action;
        input->action =
            input->action == FATBIN_WRITTEN || action == FATBIN_SKIPPED ? input->action : action;
        return true;
    }
    input->action = action;
    input->output = node->output;
    input->has_output_digest = action != FATBIN_WOULD_WRITE;
    return action != FATBIN_WRITTEN || !format_is_package(node->format) ||
           node->format->advise(node, error);
}

bool write_input(struct input *input, struct session *session, struct error *error) {
    struct node *root = &input->root;
    node_list files = input_files(&root);
    bool has_records =
        !session_has_flag(session, FATBIN_DRY_RUN) && !format_is_package(root->format);
    /* An original bears no mark by which a later run could tell that its records were due. */
    bool written =
        !has_records || !session->tree.restores || installation_update(input, &files, true, error);
    FOR_EACH (file, &files)
        written = written && (write_file(*file, session, error) || FAIL_IN_NODE(error, *file));
    if (input->changes_sidecar && input->action == FATBIN_UNCHANGED)
        input->action =
            session_has_flag(session, FATBIN_DRY_RUN) ? FATBIN_WOULD_WRITE : FATBIN_STORED;
    /* Also after a failure, for the files that came before it, and in case the records went ahead.
     */
    struct error second;
    if (has_records && root->format && root->format->update_list)
        written &= root->format->update_list(root, written ? error : &second);
    if (has_records)
        written &= installation_update(input, &files, false, written ? error : &second);
    return installation_add_note(input, written ? error : &second) && written;
}

bool write_early(struct node *file, struct session *session, struct error *error) {
    if (!changes_mark(file))
        return true;
    if (!carry_out(file, FATBIN_WRITTEN, session, error))
        return FAIL_IN_NODE(error, file);
    mark(file, FATBIN_WRITTEN);
    return installation_update(file->input, &(node_list){&file, 1, 1}, false, error);
}
