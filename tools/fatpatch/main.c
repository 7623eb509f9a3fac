#include "cli.h"
#include "console.h"
#include "platform.h"

#include <errno.h>
#include <fatbin.h>
#include <string.h>

/* A heading stands before the first command of its group. */
static const struct {
    const struct command *command;
    const char *heading;
} commands[] = {
    {&fix_command, "Commands to start with"},
    {&add_arch_command, NULL},
    {&doctor_command, "Commands for your environment"},
    {&check_command, NULL},
    {&run_command, NULL},
    {&status_command, NULL},
    {&sync_command, NULL},
    {&restore_command, NULL},
    {&mirror_command, "Commands for those who ship packages or look after a site"},
    {&prune_command, NULL},
    {&verify_command, NULL},
    {&cache_command, NULL},
    {&list_command, "Commands for those who work with GPU code"},
    {&extract_command, NULL},
    {&pack_command, NULL},
};

static void print_usage(FILE *stream) {
    fputs("fatpatch adds machine code for new GPUs to CUDA libraries that are already built,\n"
          "so that the driver has nothing to compile at start-up.\n\n"
          "Usage: fatpatch COMMAND [OPTION...] ARGUMENT...\n",
          stream);
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (commands[i].heading)
            fprintf(stream, "\n%s:\n", commands[i].heading);
        fprintf(stream, "  %-10s %s\n", commands[i].command->name, commands[i].command->purpose);
    }
    fputs("\nExamples:\n  fatpatch fix\n  fatpatch add-arch sm_120 libtensorflow_cc.so.2\n\n"
          "'fatpatch COMMAND --help' lists a command's options.\n",
          stream);
}

static int dispatch(int argc, char **argv) {
    if (argc < 2) {
        print_usage(stderr);
        return EXIT_ERROR;
    }
    if (argc == 3 && strcmp(argv[1], "help") == 0) {
        argv[1] = argv[2];
        argv[2] = "--help";
    }
    const char *name = argv[1];
    if (strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0 || strcmp(name, "help") == 0) {
        print_usage(stdout);
        return EXIT_DONE;
    }
    if (strcmp(name, "--version") == 0) {
        printf("fatpatch %s\n", fatbin_version());
        return EXIT_DONE;
    }
    struct spelling spelling = {.typed = name};
    spelling_offer(&spelling, "", "--help");
    spelling_offer(&spelling, "", "--version");
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (strcmp(name, commands[i].command->name) == 0)
            return command_run(commands[i].command, argc - 1, argv + 1);
        spelling_offer(&spelling, "", commands[i].command->name);
    }
    console_error("'%s' is not a command%s; see 'fatpatch --help'", name, spelling.question);
    return EXIT_ERROR;
}

int main(int argc, char **argv) {
    argv = platform_start(argv);
    if (!argv) {
        console_error("out of memory");
        return EXIT_ERROR;
    }
    for (argc = 0; argv[argc];)
        argc++;
    int status = dispatch(argc, argv);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        console_error("cannot write to standard output: %s", strerror(errno));
        if (status < EXIT_ERROR)
            status = EXIT_ERROR;
    }
    return (int)status;
}
