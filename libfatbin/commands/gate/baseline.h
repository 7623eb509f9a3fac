/* The file that records what each package serves. docs/internals/formats.md has the layout. */
#ifndef COMMANDS_GATE_BASELINE_H
#define COMMANDS_GATE_BASELINE_H

#include "commands/gate/profile.h"

enum {
    DEFAULT_GROWTH = 10
};

struct baseline_entry {
    const char *key; /* Its heading, such as "wheel demo linux_x86_64 cp311-cp311". */
    code_list codes;
    size_t binary_count;
    unsigned driver;
    uint64_t size;
    bool was_met;
};

struct baseline {
    unsigned growth; /* By how many percent a package may grow. */
    VECTOR(struct baseline_entry) entries;
};

/* The error names the line. */
bool baseline_parse(struct pool *pool, struct bytes text, struct baseline *baseline,
                    struct error *error);
/* For a file that is to be replaced: fails unless it was a baseline, and takes only its `growth`.
 */
bool baseline_take_over(struct bytes text, struct baseline *baseline, struct error *error);
/* Sorted, and without repeats. */
bool baseline_format(struct pool *pool, const struct baseline *baseline, struct bytes *text,
                     struct error *error);

#endif
