#include "steps.h"

#include "../../libfatbin/base/shell.h"

static void print(void *stream, const char *text, size_t size) {
    fwrite(text, 1, size, stream);
}

static struct shell_line line_for(const struct fatbin_step *step) {
    return (struct shell_line){step->for_cmd ? SHELL_CMD : SYSTEM_SHELL, step->for_cmd, print,
                               stdout};
}

void step_print(const struct fatbin_step *step, const char *indent, bool names_shell) {
    struct shell_line line = line_for(step);
    bool needs_second = shell_misleads_powershell(&line, step->arguments);
    fputs(indent, stdout);
    if (names_shell && step->for_cmd)
        fputs(needs_second ? "in cmd: " : "in cmd or PowerShell: ", stdout);
    shell_write(&line, step->arguments);
    if (needs_second) {
        line.shell = SHELL_POWERSHELL;
        printf("\n%sin PowerShell: ", indent);
        shell_write(&line, step->arguments);
    }
    putchar('\n');
}

size_t step_measure(const struct fatbin_step *step) {
    struct shell_line line = line_for(step);
    return shell_misleads_powershell(&line, step->arguments) ? 2 : 1;
}
