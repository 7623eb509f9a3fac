#include "deliver/patch.h"

#include "base/system.h"
#include "rewrite/apply.h"

static struct apply_request request_for(struct gpu_file *file, const order_list *order,
                                        const char *scratch_directory) {
    const struct session *session = session_of(file->node);
    return (struct apply_request){&file->task->binary, order, &session->batch.spool,
                                  scratch_directory, session->tree.monitor};
}

static bool check_size(struct gpu_file *file, struct error *error) {
    struct task *task = file->task;
    struct pool pool = {0};
    order_list order;
    struct apply_request request = request_for(file, &order, system_temporary_directory());
    uint64_t excess = 0;
    bool is_known = gpu_file_order(&pool, file, ROUTE_PATCH, &order, error) &&
                    patch_find_excess(&request, &excess, error);
    pool_free(&pool);
    if (!is_known || !excess)
        return is_known;
    const char *detail =
        pool_format(&task->plan.pool, error,
                    "it would take %" PRIu64 " bytes in memory, and the limit is %" PRIu64, excess,
                    task->binary.object.image_limit);
    task->too_large = (struct obstacle){true, FATBIN_REASON_TOO_LARGE, detail};
    return detail != NULL;
}

static bool is_due(const struct gpu_file *file) {
    return gpu_file_gains(file, ROUTE_PATCH);
}

bool patch_check_sizes(struct input *input, struct session *session, struct error *error) {
    if (!session_writes_for_real(session))
        return true;
    FOR_EACH (node, &input->binaries) {
        struct gpu_file *file = gpu_file_of(*node);
        bool is_written = (*node)->action == FATBIN_WRITTEN || file->task->result;
        if (!file->task->binary.object.image_limit || is_written)
            continue;
        if (!is_due(file) || !gpu_file_is_compiled(file))
            continue;
        if (!check_size(file, error))
            return FAIL_IN_NODE(error, *node);
    }
    return true;
}

static bool write_patched(struct gpu_file *file, const char *scratch_directory, struct draft *draft,
                          struct error *error) {
    struct pool pool = {0};
    order_list order;
    struct apply_request request = request_for(file, &order, scratch_directory);
    bool written = gpu_file_order(&pool, file, ROUTE_PATCH, &order, error) &&
                   patch_apply(&request, draft, &file->task->result_digest, error);
    pool_free(&pool);
    return written;
}

static bool list_added_code(struct node *node, const struct record *record, struct error *error) {
    node->added_code.count = 0;
    FOR_EACH (addition, &record->additions) {
        bool is_new = true;
        FOR_EACH (known, &node->added_code)
            is_new &= arch_compare(known->arch, addition->arch) != 0 ||
                      ptxas_version_compare(known->ptxas, addition->ptxas) != 0;
        if (is_new && !VECTOR_PUSH(&node->input->pool, error, &node->added_code,
                                   (struct added_code){addition->arch, addition->ptxas}))
            return false;
    }
    return true;
}

bool patch_find_added_code(struct node *node, struct error *error) {
    if (!node->result)
        return !node->is_patched ||
               list_added_code(node, &gpu_file_of(node)->task->binary.record, error);
    struct binary result;
    bool found = binary_read(&result, node->result->bytes, &(struct binary_options){0}, error) &&
                 list_added_code(node, &result.record, error);
    binary_close(&result);
    return found;
}

const struct change patch_change = {
    .description = "GPU machine code was compiled from the file's own PTX and added.",
    .is_due = is_due,
    .write = write_patched,
};
