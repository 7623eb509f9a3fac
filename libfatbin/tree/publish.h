/* Writing a file that matters: beside its destination, then synced, then renamed. */
#ifndef TREE_PUBLISH_H
#define TREE_PUBLISH_H

#include "tree/node.h"

struct output {
    /* Lends its mode, and must not have changed since it was read. NULL for a new creation. */
    const char *source;
    struct file_info source_info;
    const char *destination;
};

/* Fills the empty draft, which lies in `directory`. */
typedef bool (*output_filler)(void *context, struct draft *draft, const char *directory,
                              struct error *error);

/* Checks that a file of about this size can be created there. Creates missing directories, unless
 * it is a dry run. */
bool output_check(const char *destination, uint64_t size, const struct tree *tree,
                  struct error *error);
/* The same for a new creation, which replaces only an empty file or one that starts with `magic`.
 */
bool output_check_new(const char *destination, const char *magic, const char *kind,
                      const struct tree *tree, struct error *error);
/* Narrows the barrier by those of a file, from which something is to be written to `destination`.
 * What it sets lasts for the run. */
bool output_add_barriers(const char *destination, const char *origin, struct barrier *barrier,
                         const struct tree *tree, struct error *error);
/* What the run writes there from now on is closed to those whom the barrier keeps out, and replaces
 * only what is there now. */
bool output_reserve(const char *destination, struct barrier barrier, const struct tree *tree,
                    struct error *error);
/* Removes the drafts that killed runs left there, once in a run. output_write does it too. */
bool output_sweep(const char *directory, const struct tree *tree, struct error *error);
bool output_write(const struct output *output, output_filler fill, void *context,
                  const struct tree *tree, struct error *error);
bool output_write_bytes(const struct output *output, struct bytes bytes, const struct tree *tree,
                        struct error *error);
/* Writes a clone or a copy of its source, which may be its destination too. */
bool output_copy(const struct output *output, const struct tree *tree, struct error *error);

/* Makes it another name of `existing`. False, with nothing changed, where that cannot be done. */
bool output_link(const struct output *output, const char *existing);

#endif
