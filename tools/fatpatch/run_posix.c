#include "platform.h"

#include "cli.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

/* A store has this for each platform, as libfatbin/sidecar/preload.h describes. */
#define PRELOADED "fatpatch-sidecar-before-libasan.so"

/* Returns false. */
static bool refuse(const struct launch *launch) {
    snprintf(launch->mistake, launch->mistake_size, "cannot run %s: %s", launch->command[0],
             strerror(errno));
    return false;
}

static bool prepend(const char *variable, const char *item) {
    const char *old = getenv(variable);
    char *value;
    if (asprintf(&value, "%s%s%s", item, old && old[0] ? ":" : "", old ? old : "") < 0)
        return false;
    bool is_set = setenv(variable, value, 1) == 0;
    free(value);
    return is_set;
}

static bool preload(const char *directory, const char *machine) {
    /* A sandbox such as gVisor may give the loader no value for $PLATFORM. */
    const char *platform = getauxval(AT_PLATFORM) ? "$PLATFORM" : machine;
    char path[2 * PATH_MAX];
    /* LD_PRELOAD is split at spaces too, and the search path is not. */
    if (strchr(directory, ' ')) {
        snprintf(path, sizeof path, "%s/preload/%s", directory, platform);
        return prepend("LD_LIBRARY_PATH", path) && prepend("LD_PRELOAD", PRELOADED);
    }
    snprintf(path, sizeof path, "%s/preload/%s/" PRELOADED, directory, platform);
    return prepend("LD_PRELOAD", path);
}

static bool put_all(const char *const *variables) {
    while (variables && *variables && putenv((char *)*variables) == 0)
        variables++;
    return !variables || !*variables;
}

static bool set_variables(const struct launch *launch) {
    const char *store = launch->store;
    struct utsname system;
    char directory[PATH_MAX] = "";
    char library[2 * PATH_MAX];
    uname(&system);
    snprintf(library, sizeof library, "%s/fatpatch-sidecar-%s.so",
             realpath(store, directory) ? directory : store, system.machine);
    if (access(library, R_OK) != 0) {
        snprintf(
            launch->mistake, launch->mistake_size,
            "%s is no sidecar store for this system; fill it with 'fatpatch add-arch --sidecar'",
            store);
        return false;
    }
    if (strpbrk(directory, ":;$")) {
        snprintf(launch->mistake, launch->mistake_size,
                 "the loader takes no path with ':', ';' or '$'; move %s", store);
        return false;
    }
    snprintf(library, sizeof library, "%s/preload/%s/" PRELOADED, directory, system.machine);
    bool is_set = put_all(launch->variables[0]) && put_all(launch->variables[1]);
    if (access(library, R_OK) == 0)
        is_set = is_set && preload(directory, system.machine);
    else
        fprintf(stderr, RUN_OUTDATED_WARNING, store);
    return is_set || refuse(launch);
}

/* A program inherits what is ignored. */
static void become_command(const struct launch *launch) {
    signal(SIGPIPE, SIG_DFL);
    signal(SIGXFSZ, SIG_DFL);
    execvp(launch->command[0], (char *const *)launch->command);
}

void platform_run(struct launch *launch) {
    if (!set_variables(launch))
        return;
    become_command(launch);
    refuse(launch);
}

static const int passed_on[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM};
static struct sigaction former_actions[COUNT_OF(passed_on)];
static volatile sig_atomic_t child;

/* What the terminal sends reaches the child by itself. */
static void pass_on(int number, siginfo_t *origin, void *context) {
    (void)context;
    if (number != SIGCHLD && origin->si_code != SI_KERNEL && origin->si_pid != child)
        kill(child, number);
}

/* The child's end must interrupt the recorder's wait. */
static void pass_signals_on(void) {
    struct sigaction action = {.sa_sigaction = pass_on, .sa_flags = SA_SIGINFO | SA_RESTART};
    sigaction(SIGCHLD, &action, NULL);
    for (size_t i = 0; i < COUNT_OF(passed_on); i++)
        sigaction(passed_on[i], &action, &former_actions[i]);
}

/* The variables are set in the child, since this program may go on to start ptxas. A successful
 * exec closes the pipe with nothing in it. */
uint32_t platform_spawn(struct launch *launch) {
    int line[2];
    sigset_t all;
    sigset_t before;
    if (pipe2(line, O_CLOEXEC) != 0)
        return refuse(launch);
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &before);
    launch->child = child = fork();
    if (child > 0)
        pass_signals_on();
    sigprocmask(SIG_SETMASK, &before, NULL);
    if (child < 0)
        refuse(launch);
    if (child == 0) {
        if (launch->keeps_output_clear)
            dup2(STDERR_FILENO, STDOUT_FILENO);
        platform_run(launch);
        (void)!write(line[1], launch->mistake, strlen(launch->mistake) + 1);
        _exit(EXIT_ERROR);
    }
    close(line[1]);
    if (read(line[0], launch->mistake, launch->mistake_size) > 0)
        platform_wait(launch);
    close(line[0]);
    return launch->mistake[0] ? 0 : (uint32_t)child;
}

int platform_wait(const struct launch *launch) {
    int ending = 0;
    waitpid((pid_t)launch->child, &ending, 0);
    for (size_t i = 0; i < COUNT_OF(passed_on); i++)
        sigaction(passed_on[i], &former_actions[i], NULL);
    signal(SIGCHLD, SIG_DFL);
    return ending;
}

/* The command has left its own core file, if any. */
void platform_end_as(int ending) {
    if (WIFSIGNALED(ending)) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        signal(WTERMSIG(ending), SIG_DFL);
        raise(WTERMSIG(ending));
    }
    exit(WEXITSTATUS(ending));
}
