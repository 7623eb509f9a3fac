/* Counts of a file's verdicts for one target. */
#ifndef FATPATCH_TALLY_H
#define FATPATCH_TALLY_H

#include "arguments.h"
#include "console.h"

struct tally {
    size_t outcomes[FATBIN_CANNOT + 1];
    size_t served;     /* The modules that have SASS in the result. */
    size_t variants;   /* Those of NVIDIA's for other GPUs, which are no holes. */
    size_t cannot_run; /* Apart from those. */
    size_t needs_jit;
    size_t fixable; /* By add-arch, which has not done so yet. */
    double jit_seconds;
    uint64_t jit_bytes; /* PTX that the driver will still compile. */
};

struct tally tally_of(const struct fatbin_file *file, size_t target);

static inline bool tally_has_hole(struct tally tally, const struct fatbin_file *file) {
    return tally.served + tally.variants < file->module_count;
}

static inline enum colour tally_colour(struct tally tally) {
    return tally.cannot_run ? COLOUR_RED : tally.needs_jit ? COLOUR_YELLOW : COLOUR_GREEN;
}

/* On any of the report's targets. */
bool tally_any_hole(const struct fatbin_report *report, const struct fatbin_file *file);

/* What the driver does with the module in the result, given what became of the file. */
enum fatbin_behaviour tally_behaviour(const struct fatbin_file *file,
                                      const struct fatbin_verdict *verdict);

/* Whether a module is left in a state that --fail-on names. */
bool tally_has_finding(const struct fatbin_report *report, const struct arguments *arguments);

#endif
