/* The command line. One table drives both parsing and --help. */
#ifndef FATPATCH_ARGUMENTS_H
#define FATPATCH_ARGUMENTS_H

#include <fatbin.h>
#include <stdio.h>

/* Groups for a command's list of options. */
#define PACKAGE_OPTIONS                                                                            \
    "copy-unchanged skip-existing build-tag local-version bump-build-number override-frozen "      \
    "include-nvidia"
#define COMPILE_OPTIONS                                                                            \
    "ptxas driver jobs max-memory timeout cache-dir read-cache no-cache split-compile"

enum fail_on {
    FAIL_ON_ANY,
    FAIL_ON_CANNOT_RUN,
    FAIL_ON_NEVER,
};

struct word_list {
    const char **items; /* A NULL follows them. */
    size_t count;
};

struct arguments {
    struct fatbin_options options;
    struct word_list operands;
    struct word_list ptxas;
    struct word_list loaders;
    struct word_list excludes;
    struct word_list read_caches;
    enum fail_on fail_on;
    int verbosity;
    bool json;
    bool help;
    bool version;
    char mistake[512]; /* The first one; empty if there is none. */
};

/* `names` are the command's own options. Reads on after a mistake, so that --json is still
 * honoured. Free the result in any case. */
void arguments_parse(int argc, char **argv, const char *names, struct arguments *arguments);
void arguments_free(struct arguments *arguments);

void arguments_print_options(FILE *stream, const char *names);

#endif
