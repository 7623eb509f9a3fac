/* An input as a tree. A node is anything with a name in it: it has a format and children, or it is
 * a binary. What is neither is not kept. */
#ifndef TREE_NODE_H
#define TREE_NODE_H

#include "archive/member.h"
#include "base/table.h"
#include "fatbin/release.h"
#include "fatbin/targets.h"
#include "object/object.h"
#include "tree/loose.h"

/* In an environment: its hooks, its copies of ptxas and its record of use. No walk enters it. */
#define OWN_DIRECTORY "etc/fatpatch"

struct format;
struct input;
struct node;
struct tree;

/* What a run has learned of directories, so that it does not list one again for each of its files.
 */
struct listed {
    struct pool pool;
    struct table swept;   /* Killed runs' drafts have been removed from these. */
    struct table records; /* To a string_list of the RECORD files of packages installed there. */
    struct table thin_members; /* Files that a thin archive has taken. */
    struct table reservations; /* By output_reserve. */
};

/* What a binary has gained, as far as the records of a package speak of it. */
struct gains {
    arch_list inherited_gpus; /* An earlier output had these. */
    bytes_list cubins;        /* Those that are new, as they are stored. */
};

/* Cubins of one architecture that one ptxas made. */
struct added_code {
    struct arch arch;
    struct ptxas_version ptxas;
};

typedef VECTOR(struct added_code) added_code_list;

/* What the walk's user does with the binaries. */
struct binary_handler {
    /* Sets the node's `binary`, `has_modules` and `is_patched`. */
    bool (*take)(struct node *node, struct error *error);
    void (*release)(struct node *node);
    /* Adds to the lists, in the input's pool. */
    bool (*list_gains)(const struct node *node, struct gains *gains, struct error *error);
    /* False unless its content is that of a patched file. */
    bool (*find_original_digest)(const struct node *node, struct digest *digest);
    /* Whether a file in an image keeps its content, whatever that is. Any thread may call it. */
    bool (*keeps)(const struct tree *tree, const char *name);
};

/* What the nodes of all inputs share. */
struct tree {
    const struct format *const *formats; /* A NULL follows them. */
    const struct binary_handler *handler;
    void *context;                 /* The handler's. */
    struct fatbin_options options; /* With the defaults filled in. */
    const struct fatbin_callbacks *monitor;
    int64_t source_date; /* SOURCE_DATE_EPOCH; negative if it is not set. */
    arch_list targets;
    const char *target_names; /* "sm_90,sm_120" */
    bool audits;
    bool writes;
    bool restores; /* What it writes undoes our changes. */
    bool seeks_loose_code;
    bool syncs_later;        /* New files wait for the command to sync their whole file system. */
    const char *description; /* Of what it writes, for a package's records. */
    struct table named;      /* The real paths that the user gave, each to a `struct named`. */
    struct listed *listed;
};

struct named {
    bool excluded;      /* Under any of its names. */
    bool met_in_a_tree; /* As a file of a directory, which then answers for it. */
};

struct package {
    const char *stem;             /* NAME-VERSION, and for conda NAME-VERSION-BUILD. */
    const char *record;           /* The member that lists what it requires. */
    const char *made_from;        /* The file name of what fatpatch made it from, or NULL. */
    const char *made_from_sha256; /* NULL if that was not recorded. */
};

typedef VECTOR(struct loose_place) loose_place_list;

struct node {
    struct input *input;
    struct node *parent;  /* NULL for the input itself. */
    const char *name;     /* As the user knows it: through all archives, from the input's root. */
    const char *location; /* Its real path, or its name in its archive. */
    bool is_on_disk;
    struct file_info info; /* If so. */
    size_t member;         /* If not, its index among its parent's members. */
    size_t place;          /* Its index among its parent's children. */
    struct blob *content;
    uint64_t size;
    bool excluded;
    struct obstacle obstacle; /* To changing it, or anything in it. */

    const struct format *format; /* NULL for a binary. */
    void *state;                 /* The format's own. */
    VECTOR(struct node *) children;
    member_list members;   /* Of a directory, only its records, with real paths as names. */
    struct budget *budget; /* Of the outermost archive. */
    struct package package;
    struct {
        bool is_container;     /* It is a root, and not only mounted in one. */
        const char *system;    /* As an object's; NULL until that is known. */
        string_list variables; /* "NAME=VALUE" */
        VECTOR(struct sidecar *) stores;
        bool has_config; /* Its variables lie there, and can be changed. */
        bool changes_variables;
        bool has_opened_stores;
        bool changes_stores;
    } image; /* Of a file system. */

    bool lacks_loose_code; /* It has been searched already. */
    bool is_object;        /* It is an ELF, PE or COFF file for a CPU, or a .fatbin. */
    bool is_loose;         /* It stands for loose code in its parent. */
    enum loose_kind loose_kind;
    uint64_t loose_size; /* Of a file: how much loose code has been decompressed, at any depth. */
    struct bytes host;   /* Of PTX or cubins, while they are taken: the parent's content. */
    loose_place_list loose_places; /* Of PTX or cubins: where each module lies in the parent. */

    void *binary; /* The handler's; NULL unless it is one. */
    bool has_modules;
    bool is_patched;
    /* For the provenance record of an archive around it, once that is rebuilt or audited. */
    added_code_list added_code; /* By all its patches. */
    bool is_edited;             /* By another tool, since. Only an audit knows. */
    const char *owner;          /* The installed package that it came with, if that was sought. */

    bool has_earlier_output; /* An earlier run made one from it as it is now. */
    bool has_current_output; /* An earlier run's, which lacks nothing that the node has. */
    bool changes;
    bool is_awaited; /* It takes effect as soon as its own jobs are done. */
    enum fatbin_action action;
    const char *output;      /* If it is on disk. */
    const char *copy_output; /* Where it goes if it has nothing to gain; may be NULL. */
    struct blob *result;     /* Of an archive in an archive. */
    uint64_t result_size;
    struct digest result_digest;
};

typedef VECTOR(struct node *) node_list;

/* A path that the user gave, or a package, archive or environment found under one. */
struct source {
    const char *path;
    const char *parent;     /* The path of the input that it was found in, or NULL. */
    const char *output_dir; /* NULL without -o. */
    bool excluded;
    struct obstacle obstacle;
    const struct error *failure; /* If it is a file that has failed already. */
};

/* It must not move once it has a root. */
struct input {
    struct pool pool;
    struct tree *tree;
    struct source source;
    struct node root;
    node_list binaries;           /* Once it has been walked. */
    struct table layer_files;     /* Under its output, those that an earlier run wrote. */
    string_list layer_records;    /* And the records that this run has written there. */
    struct table updated_records; /* Those on disk that this run has changed. */
    void *state;                  /* The command's own. */
    VECTOR(struct source) found;
    string_list environments; /* The real paths of those among them. */
    bool holds_packages;      /* Or environments, among those. */
    uint64_t scratch_size;
    uint64_t member_count;

    struct sidecar *sidecar;         /* NULL if it has no store. */
    struct sidecar *other_sidecar;   /* Its own, beside one that was named. */
    const struct manifest *manifest; /* Its root's, as the walk found it, if that was needed. */
    bool changes_sidecar;
    bool knows_of_store; /* The user has been told how it is used. */
    bool is_store;       /* It is one itself. Its roots lie in the report's pool. */
    VECTOR(const struct fatbin_root *) roots;
    uint64_t store_size;
    bool is_earlier_output; /* It is read only to be compared with an input. */
    bool passed_over;       /* It is left out of the report. */
    const char *output;
    bool has_output_digest; /* In its root's `result_digest`. */
    enum fatbin_action action;
    struct error error; /* Its status is FATBIN_OK until the input fails. */
    string_list notes;
    VECTOR(struct fatbin_unexamined) unexamined;
    VECTOR(struct fatbin_step) steps;
    VECTOR(const struct fatbin_finding *) findings; /* They lie in the report's pool. */
};

static inline bool tree_has_flag(const struct tree *tree, enum fatbin_flag flag) {
    return (tree->options.flags & flag) != 0;
}

bool tree_excludes(const struct tree *tree, const char *path);

/* The node's own, or that of the nearest around it; NULL if there is none. */
const struct obstacle *node_obstacle(const struct node *node);
/* The node itself, or the file that it is the loose code of. */
static inline const struct node *node_file(const struct node *node) {
    while (node->is_loose)
        node = node->parent;
    return node;
}

/* The node itself, or the file on disk that it lies in. */
static inline const struct node *node_on_disk(const struct node *node) {
    while (!node->is_on_disk)
        node = node->parent;
    return node;
}

/* The name of the archive that holds it, unless that is the input itself. */
static inline const char *node_parent_name(const struct node *node) {
    const struct node *parent = node_file(node)->parent;
    return parent && parent->parent ? parent->name : NULL;
}

struct node *node_first(struct node *top);
struct node *node_next(const struct node *top, const struct node *node);

/* Declares `each` as every node from `top` down, children before their parent. */
/* NOLINTBEGIN(bugprone-macro-parentheses): `each` is being declared. */
#define FOR_EACH_NODE(each, top)                                                                   \
    for (struct node *each = node_first(top); each; each = node_next(top, each))
/* NOLINTEND(bugprone-macro-parentheses) */

/* Adds the binaries at any depth. */
bool node_list_binaries(struct node *node, node_list *binaries, struct error *error);
/* Lets go of all content at any depth. The nodes can still be reported on. */
void node_release(struct node *node);

/* Text for the user, about the node. */
bool node_add_note(const struct node *node, const char *text, struct error *error);
/* For what may hold GPU code, and was not looked into. Of an excluded node it is only a note. */
bool node_add_unexamined(const struct node *node, const struct error *why, struct error *error);
/* A command to run next. The arguments end with NULL, and lie in the input's pool or are static. */
bool input_add_step(struct input *input, const char *purpose, const char *const *arguments,
                    struct error *error);

/* Names the node in an error, unless it is the input itself. */
#define FAIL_IN_NODE(error, node) ((node)->parent && FAIL_IN(error, "%s", (node)->name))

#endif
