/* The PTX that a program generated, as files of the input that it ran from. */
#ifndef USAGE_GENERATED_H
#define USAGE_GENERATED_H

#include "tree/node.h"
#include "usage/usage.h"

/* Whether the walk of the input comes to that file of a record by itself. */
bool generated_is_walked(const struct node *root, const char *path);
/* For a directory that has been walked. */
bool generated_add_nodes(struct node *root, const struct usage *usage, struct error *error);
/* Tells of what the record has, and no store of the input can serve. */
bool generated_add_notes(struct node *root, const struct usage *usage, bool is_served,
                         struct error *error);

#endif
