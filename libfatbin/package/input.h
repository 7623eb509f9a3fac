/* An input is a path that the user gave, or a package found under one. Its kind supplies units to
 * the pipeline, and puts the patched ones where they belong. */
#ifndef PACKAGE_INPUT_H
#define PACKAGE_INPUT_H

#include "package/unit.h"

struct input {
    struct pool pool;
    const char *path;
    bool was_found;         /* In a directory, where what is no package is passed over. */
    const char *output_dir; /* NULL without -o. */

    const char *real_path; /* With no link in it. */
    struct file_info info;
    bool excluded;          /* Under any of its names. */
    struct mapping content; /* Of a package. */
    const struct input_kind *kind;
    void *state; /* The kind's own. */
    VECTOR(struct unit *) units;

    const char *output;
    const char *unchanged_output; /* For --copy-unchanged, if it is a single file. */
    struct digest output_digest;
    bool has_output_digest;
    enum fatbin_action action;
    bool passed_over;
    bool incomplete;    /* It may hold GPU code that was not examined. */
    struct error error; /* Its status is FATBIN_OK until the input fails. */
    string_list notes;
    VECTOR(struct fatbin_step) steps;
    VECTOR(const struct fatbin_finding *) findings; /* They lie in the report's pool. */
};

struct input_kind {
    const char *name;
    /* Chooses the output and, unless that is to be skipped, adds the units. */
    bool (*open)(struct input *input, struct run *run, struct error *error);
    /* Fails, before hours are spent compiling, where writing is sure to. */
    bool (*check_output)(struct input *input, const struct run *run, struct error *error);
    /* Writes the units that gain code. */
    bool (*write)(struct input *input, const struct run *run, struct error *error);
    /* Called instead when none does. */
    bool (*write_unchanged)(struct input *input, const struct run *run, struct error *error);
    /* May be NULL. Lists where its recorded hashes are not true, in its pool. */
    bool (*audit)(struct input *input, string_list *faults, struct error *error);
    /* For packages: sets the file name of what fatpatch made it from; NULL if it did not. */
    bool (*name_original)(struct input *input, const char **name, struct error *error);
    /* For packages: whether the file is one of this kind that fatpatch made. */
    bool (*is_own)(struct bytes package);
    /* May be NULL. */
    void (*close)(struct input *input);
};

extern const struct input_kind single_file_kind;
extern const struct input_kind wheel_kind;
extern const struct input_kind conda_kind;
extern const struct input_kind directory_kind;
extern const struct input_kind environment_kind;

static inline bool kind_is_package(const struct input_kind *kind) {
    return kind == &wheel_kind || kind == &conda_kind;
}

/* Adds an input to the end of the run. Both strings must last as long as the run. */
struct input *input_add(struct run *run, const char *path, const char *output_dir,
                        struct error *error);
/* Tells the input's kind from its content, and opens it. */
bool input_open(struct input *input, struct run *run, struct error *error);
void input_close(struct input *input);
void input_fail(struct input *input, const struct error *cause);

/* For a file that turns out to be no package: an error only if the user named it. */
bool input_reject(struct input *input, struct error *error);

/* Examines a copy of `model`, taking the mapping over. A found one with no module is dropped. */
bool input_add_unit(struct input *input, struct unit model, struct mapping content, struct run *run,
                    struct error *error);
/* Whether a file that was found is worth examining. */
bool input_may_hold_modules(struct bytes content);

/* Names the unit in an error, unless it is the input itself. */
#define FAIL_IN_UNIT(error, unit) (!(unit)->was_named && FAIL_IN(error, "%s", (unit)->name))

bool input_changes(const struct input *input);
/* Whether a module that counts towards the status stays without SASS. */
bool input_has_findings(const struct input *input);

/* Text for the user, and a command to run next. `text` is from pool_format, so it may be NULL. */
bool input_add_note(struct input *input, const char *text, struct error *error);
bool input_add_step(struct input *input, const char *purpose, const char *const *arguments,
                    struct error *error);

#endif
