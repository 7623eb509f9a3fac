/* An input is one path that the user gave. Its kind supplies units to the pipeline, and puts the
 * patched ones where they belong. */
#ifndef PACKAGE_INPUT_H
#define PACKAGE_INPUT_H

#include "package/unit.h"

struct input {
    struct pool pool;
    const char *path;
    const char *real_path; /* With no link in it. */
    struct file_info info;
    const struct input_kind *kind;
    VECTOR(struct unit *) units;
    const char *output; /* Where a result goes. */
    enum fatbin_action action;
    struct error error; /* Its status is FATBIN_OK until the input fails. */
};

struct input_kind {
    const char *name;
    /* Adds the units, and chooses the output. */
    bool (*open)(struct input *input, const struct run *run, struct error *error);
    /* Fails, before hours are spent compiling, where writing is sure to. */
    bool (*check_output)(struct input *input, const struct run *run, struct error *error);
    /* Writes the units that gain code. */
    bool (*write)(struct input *input, const struct run *run, struct error *error);
    /* Copies the input to the output as it is. */
    bool (*copy)(struct input *input, const struct run *run, struct error *error);
};

extern const struct input_kind single_file_kind;

/* Tells the input's kind from its content, and opens it. */
bool input_open(struct input *input, const struct run *run, struct error *error);
void input_close(struct input *input);

/* Names the unit in an error, unless it is the input itself. */
#define FAIL_IN_UNIT(error, input, unit)                                                           \
    ((unit)->name != (input)->path && FAIL_IN(error, "%s", (unit)->name))

/* Adds an empty unit. */
struct unit *input_add_unit(struct input *input, const char *name, struct error *error);

bool input_gains_code(const struct input *input);
/* Whether a module that counts towards the status stays without SASS. */
bool input_has_findings(const struct input *input);

#endif
