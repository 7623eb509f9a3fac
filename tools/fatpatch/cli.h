/* What the commands have in common. */
#ifndef FATPATCH_CLI_H
#define FATPATCH_CLI_H

#include "../../libfatbin/base/spelling.h"
#include "../../libfatbin/decide/options.h"
#include "arguments.h"
#include PLATFORM_WORDS

/* The others come from a report. */
enum {
    EXIT_DONE = 0,
    EXIT_ERROR = 2,
};

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

struct command {
    const char *name;
    enum command_bit bit;
    const char *purpose;     /* One line, for the list of commands. */
    const char *usage;       /* What follows the options. */
    const char *description; /* Before the options in --help. */
    const char *epilogue;    /* After them: examples, and the exit status. */
    bool has_default_path; /* With none given, it takes the active or the project's environment. */
    size_t least_operands;
    const char *operands_hint; /* Completes "NAME needs ". */

    /* Calls the library; or fills in the arguments' `mistake` and returns NULL. */
    struct fatbin_report *(*call)(struct arguments *arguments);

    /* Prints the result for people. Errors are printed after it. */
    void (*print)(const struct fatbin_report *report, const struct arguments *arguments);
};

extern const struct command add_arch_command;
extern const struct command cache_command;
extern const struct command check_command;
extern const struct command doctor_command;
extern const struct command extract_command;
extern const struct command fix_command;
extern const struct command list_command;
extern const struct command mirror_command;
extern const struct command pack_command;
extern const struct command prune_command;
extern const struct command restore_command;
extern const struct command run_command;
extern const struct command status_command;
extern const struct command sync_command;
extern const struct command verify_command;

/* argv[0] is the command's name. */
int command_run(const struct command *command, int argc, char **argv);

#endif
