/* Files that another tool relies on byte for byte, which only their paths tell. */
#ifndef TREE_OWNERSHIP_H
#define TREE_OWNERSHIP_H

#include "tree/node.h"

/* Whether it is a version control system's own directory. */
bool ownership_is_repository(const char *directory);
/* Gives a file its obstacle if it lies in such a directory, or is named by its hash. */
void ownership_find_obstacle(struct node *file);

#endif
