/* What each kind of directory and archive implements, and the walk that it hands its members to. */
#ifndef TREE_FORMAT_H
#define TREE_FORMAT_H

#include "tree/node.h"

struct format {
    const char *name;
    bool is_directory;   /* Its members are files on disk. */
    bool is_library;     /* Its members belong to whomever it belongs to. */
    bool is_file_system; /* Programs run from it as it is, so it can hold a sidecar store. */
    bool is_in_object;   /* It is an archive that a program carries, and so has no `bids`. */
    /* By the first MEMBER_PREFIX_SIZE bytes: whether `probe` is worth the whole content. */
    bool (*bids)(struct bytes prefix);
    /* Whether it is of this format. A directory has no content. Both may run on any thread. */
    bool (*probe)(const struct tree *tree, const char *location, struct bytes content);
    /* Offers each member once, in order, because a compressed tar cannot seek. */
    bool (*visit)(struct node *node, struct error *error);

    /* The rest may be NULL. */

    /* Whether a rebuild may read or change this member for what it says of the others. */
    bool (*is_metadata)(const struct node *node, const char *name);
    /* Fails, before hours are spent compiling, where a rebuild would hide damage. */
    bool (*check_source)(struct node *node, struct error *error);
    /* Writes it anew, with its members' fates, into the empty draft, and reads that back. */
    bool (*rebuild)(struct node *node, struct draft *draft, struct error *error);
    /* Of a directory, once its files have been written: makes its own list of them true. */
    bool (*update_list)(struct node *node, struct error *error);
    /* Lists where the hashes that it records are not true. */
    bool (*audit)(struct node *node, string_list *faults, struct error *error);
    /* A small member by its name, into the pool. False if it cannot be had. */
    bool (*read)(const struct node *node, struct pool *pool, const char *name, struct bytes *text);

    /* A package that is an input is never replaced. It has these two instead: the path of the new
     * one, which by default lies in `directory`; and the commands that install that. */
    const char *(*choose_output)(struct node *node, const char *directory, struct error *error);
    bool (*advise)(struct node *node, struct error *error);
};

static inline bool format_is_package(const struct format *format) {
    return format && format->choose_output;
}

static inline bool node_is_directory(const struct node *node) {
    return node->format && node->format->is_directory;
}

/* The image's file system in which the node, or the file that it is loose code of, is a file; else
 * NULL. */
static inline struct node *node_file_system(const struct node *node) {
    struct node *parent = node_file(node)->parent;
    return parent && parent->format->is_file_system ? parent : NULL;
}

/* Whether content that starts so could be, or hold, GPU code. */
bool walk_may_want(const struct tree *tree, const char *location, struct bytes prefix);
/* The same by all of it. Both may run on any thread. */
bool walk_wants(const struct tree *tree, const char *location, struct bytes content);
/* The same, whatever loose code it has. */
bool walk_wants_itself(const struct tree *tree, const char *location, struct bytes content);

/* NULL for content of no format. */
const struct format *walk_probe(const struct tree *tree, const char *location,
                                struct bytes content);

/* Walks an input's root, which has its content unless it is a directory. */
bool walk_root(struct node *root, struct error *error);
/* Walks a copy of `model`, taking its content over, and keeps it if it holds GPU code. What cannot
 * be opened is reported as not examined; only a binary that is damaged fails. */
bool walk_child(struct node *parent, struct node model, struct node **kept, struct error *error);
/* For an archive's `visit`: has its members listed, and walked. */
struct unpacking walk_members(struct node *archive);

/* For a package's `visit`, once it has `package.made_from`: whether an earlier run made it, from an
 * original that this run meets too. It is then marked as excluded. */
bool walk_passes_over(struct node *package, bool *passes_over, struct error *error);

#endif
