/* The commands, and the exit statuses that they share. */
#ifndef FATPATCH_CLI_H
#define FATPATCH_CLI_H

enum exit_status {
    EXIT_DONE = 0,
    EXIT_FINDING = 1,
    EXIT_ERROR = 2,
    EXIT_INTERRUPTED = 130,
};

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* argv[0] is the command's name. */
enum exit_status command_add_arch(int argc, char **argv);

#endif
