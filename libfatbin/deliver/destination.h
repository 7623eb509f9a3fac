/* Where results go, and what becomes of the files that are there already. */
#ifndef DELIVER_DESTINATION_H
#define DELIVER_DESTINATION_H

#include "session/session.h"

/* The nodes of the input that are files on disk. */
static inline node_list input_files(struct node **root) {
    return node_is_directory(*root)
               ? (node_list){(*root)->children.items, (*root)->children.count, 0}
               : (node_list){root, 1, 0};
}

/* Gives each file of an input that has been walked its `output`, which no other may have. */
bool destination_choose(struct input *input, struct session *session, struct error *error);

/* Has a package that is an input take the name that the path ends in. Returns the path, which may
 * be the NULL of a failed allocation. */
const char *destination_name_package(struct node *package, const char *path, struct error *error);

#endif
