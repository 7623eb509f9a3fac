/* The command line, and its part of --help, from which the manual's reference is made. */
#ifndef FATPATCH_ARGUMENTS_H
#define FATPATCH_ARGUMENTS_H

#include <fatbin.h>
#include <stdio.h>

struct command;

struct word_list {
    const char **items; /* A NULL follows them. */
    size_t count;
};

struct arguments {
    struct fatbin_options options;
    struct word_list operands;
    size_t before_dashes; /* How many of them stand before a "--". */

    int verbosity;
    bool json;
    bool json_progress;
    bool reads_stdin;
    bool help;
    bool version;
    char cured[512];   /* For fix: the names of the findings that its steps have cured so far. */
    char mistake[512]; /* The first one; empty if there is none. */

    /* The memory of the lists above. */
    const char **words;
    const char **stdin_words;
    char *stdin_text;
};

/* argv[0] is the command's name. Reads on after a mistake, so that --json is still
 * honoured. Free the result in any case. */
void arguments_parse(const struct command *command, int argc, char **argv,
                     struct arguments *arguments);
void arguments_free(struct arguments *arguments);

/* Unless an option has named the GPUs, the first operand does. Gives the other operands. */
const char *const *arguments_take_gpus(struct arguments *arguments);

/* Stores a size such as "12G" in a uint64_t. Gives what the text should have been, or NULL. */
const char *arguments_read_size(const char *text, void *field);

void arguments_print_options(FILE *stream, const struct command *command);

#endif
