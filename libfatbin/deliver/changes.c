#include "deliver/changes.h"

#include "deliver/store.h"

bool changes_are_due(const struct node *binary) {
    const struct change *change = session_of(binary)->purpose.change;
    const struct gpu_file *file = gpu_file_of(binary);
    return change && !gpu_file_is_left_out(file) && !node_obstacle(binary) && change->is_due(file);
}

bool changes_mark(struct node *node) {
    FOR_EACH_NODE (each, node) {
        each->image.changes_stores = each->image.stores.count && store_changes_image(each);
        each->changes = each->image.changes_stores;
        if (each->binary)
            each->changes |= gpu_file_of(each)->inherits || changes_are_due(each);
        FOR_EACH (child, &each->children)
            each->changes |= (*child)->changes;
    }
    return node->changes;
}

bool changes_leave_file(struct node *member, struct error *error) {
    struct node *file = member;
    node_list binaries = {0};
    while (!file->is_on_disk)
        file = file->parent;
    if (!file->parent || !error_is_the_inputs(error))
        return FAIL_IN_NODE(error, member);
    if (!node_add_unexamined(member, error, error) || !node_list_binaries(file, &binaries, error))
        return false;
    FOR_EACH (binary, &binaries) {
        (*binary)->action = FATBIN_EXCLUDED;
        gpu_file_of(*binary)->inherits = false;
    }
    changes_mark(file->parent);
    return true;
}
