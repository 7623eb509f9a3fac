/* The words for each grade. The program includes them too, so they lie whole in this header. */
#ifndef REPORT_GRADES_H
#define REPORT_GRADES_H

#include "fatbin.h"

static const struct {
    const char *name;   /* In JSON. */
    const char *cell;   /* In a table. */
    const char *phrase; /* After an input's name. */
} grade_words[] = {
    [FATBIN_GRADE_NO_CODE] = {"no-code", "no GPU code", "no GPU code"},
    [FATBIN_GRADE_NATIVE] = {"native", "native", "runs natively"},
    [FATBIN_GRADE_LACKING] = {"lacking", "no PTX", "lacks the PTX that was asked for"},
    [FATBIN_GRADE_UNKNOWN] = {"unknown", "unknown", "not all of it was examined"},
    [FATBIN_GRADE_JIT] = {"jit", "JIT", "needs JIT"},
    [FATBIN_GRADE_CANNOT_RUN] = {"cannot-run", "cannot run", "some of it cannot run"},
    [FATBIN_GRADE_FAULTY] = {"faulty", "faulty ptxas", "has code from a faulty ptxas"},
};

/* By this note the program knows that the remedy is not add-arch. */
#define NOTE_IN_MIRROR                                                                             \
    "it lies in a mirror, so run 'fatpatch mirror' again for these GPUs, with any option that "    \
    "its reasons name"

/* What was not examined may be anything. */
static inline enum fatbin_grade grade_with_doubt(enum fatbin_grade grade, bool is_incomplete) {
    return is_incomplete && grade < FATBIN_GRADE_UNKNOWN ? FATBIN_GRADE_UNKNOWN : grade;
}

#endif
