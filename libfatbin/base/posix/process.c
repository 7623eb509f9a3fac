#include "base/process.h"

#include "base/posix/posix.h"
#include "base/supervision.h"
#include "base/system.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define TUNABLES "GLIBC_TUNABLES"
/* These save ptxas most of its page faults. */
#define LARGE_HEAP "glibc.malloc.hugetlb=1:glibc.malloc.top_pad=16777216"

enum {
    STATUS_NOT_STARTED = 127,
};

struct child {
    char **environment;
    pid_t id;
    int output; /* -1 once it is closed. */
    long pause_ns;
    struct transcript transcript;
};

/* The user's own tunables come after ours, and so win. */
static char **environment_with_large_heap(struct pool *pool, struct error *error) {
    const char *own = system_variable(TUNABLES);
    VECTOR(char *) variables = {0};
    for (char **each = environ; each && *each; each++) {
        if (strncmp(*each, TUNABLES "=", strlen(TUNABLES "=")) != 0 &&
            !VECTOR_PUSH(pool, error, &variables, *each))
            return NULL;
    }
    char *ours =
        pool_format(pool, error, TUNABLES "=" LARGE_HEAP "%s%s", own ? ":" : "", own ? own : "");
    return ours && VECTOR_PUSH(pool, error, &variables, ours) &&
                   VECTOR_PUSH(pool, error, &variables, NULL)
               ? variables.items
               : NULL;
}

/* Runs in the parent's memory until exec, so only plain system calls may appear. */
__attribute__((noinline)) static _Noreturn void become_child(const struct process_request *request,
                                                             char **environment, pid_t parent,
                                                             int output, int failure) {
    /* Its own group lets us kill a wrapper script together with what that started. */
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent)
        _exit(STATUS_NOT_STARTED);
    /* When memory runs out, the kernel should take a job that can be retried. */
    int score = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    if (score >= 0)
        (void)!write(score, "1000", 4);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);

    int input = open("/dev/null", O_RDONLY);
    if (input >= 0 && dup2(input, STDIN_FILENO) >= 0 && dup2(output, STDOUT_FILENO) >= 0 &&
        dup2(output, STDERR_FILENO) >= 0 && chdir(request->directory) == 0)
        execve(request->arguments[0], (char *const *)request->arguments, environment);
    int number = errno;
    (void)!write(failure, &number, sizeof number);
    _exit(STATUS_NOT_STARTED);
}

static int reap(pid_t id) {
    int status = 0;
    while (waitpid(id, &status, 0) < 0) {
        if (errno != EINTR)
            return -1;
    }
    return status;
}

/* fork would copy the heap's page tables, which costs more than ptxas spends on a small module, and
 * posix_spawn cannot tie the child's life to ours. */
static pid_t spawn(const struct process_request *request, char **environment, int output,
                   int failure) {
    pid_t parent = getpid();
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pid_t id = vfork(); /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */
    if (id == 0)        /* NOLINTNEXTLINE(clang-analyzer-unix.Vfork) */
        become_child(request, environment, parent, output, failure);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return id;
}

static bool start_child(const struct process_request *request, struct child *child,
                        struct error *error) {
    int output[2] = {-1, -1};
    int failure[2] = {-1, -1};
    child->id = pipe2(output, O_CLOEXEC) == 0 && pipe2(failure, O_CLOEXEC) == 0
                    ? spawn(request, child->environment, output[1], failure[1])
                    : -1;
    int number = child->id < 0 ? errno : 0;
    close(output[1]);
    close(failure[1]);
    /* A successful exec closes the pipe with nothing in it. */
    while (child->id > 0 && read(failure[0], &number, sizeof number) < 0 && errno == EINTR)
        continue;
    close(failure[0]);
    child->output = output[0];
    if (number == 0)
        return true;
    close(output[0]);
    if (child->id > 0)
        reap(child->id);
    return FAIL(error, FATBIN_ERROR_TOOLCHAIN, "cannot run %s: %s", request->arguments[0],
                strerror(number));
}

static uint64_t resident_bytes(void *context) {
    const struct child *child = context;
    char text[128];
    snprintf(text, sizeof text, "/proc/%d/statm", (int)child->id);
    int descriptor = open(text, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return 0;
    ssize_t size = read(descriptor, text, sizeof text - 1);
    close(descriptor);
    text[MAX(size, 0)] = 0;
    const char *second_field = strchr(text, ' ');
    return second_field ? strtoull(second_field, NULL, 10) * (uint64_t)sysconf(_SC_PAGESIZE) : 0;
}

/* Returns whether anything happened within the interval. */
static bool collect_output(struct child *child, int interval_ms) {
    if (poll(&(struct pollfd){.fd = child->output, .events = POLLIN}, 1, interval_ms) <= 0)
        return false;
    size_t room = transcript_make_room(&child->transcript);
    ssize_t got = read(child->output, child->transcript.text + child->transcript.size, room);
    if (got > 0) {
        child->transcript.size += (size_t)got;
    } else if (got == 0 || errno != EINTR) {
        close(child->output);
        child->output = -1;
    }
    return true;
}

/* Leaves it unreaped, so that its group's number cannot be reused before we kill the group. */
static bool has_ended(void *context) {
    struct child *child = context;
    if (child->output >= 0 && collect_output(child, WATCH_INTERVAL_MS))
        return false;
    siginfo_t info = {0};
    if (waitid(P_PID, (id_t)child->id, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid != 0)
        return true;
    if (child->output < 0) {
        nanosleep(&(struct timespec){.tv_nsec = child->pause_ns}, NULL);
        child->pause_ns = MIN(child->pause_ns * 2, WATCH_INTERVAL_MS * 1000000L);
    }
    return false;
}

bool process_run(struct pool *pool, const struct process_request *request,
                 struct process_result *result, struct error *error) {
    struct child child = {environ, .pause_ns = 50000};
    if ((request->has_large_heap &&
         !(child.environment = environment_with_large_heap(pool, error))) ||
        !transcript_start(&child.transcript, pool, error) || !start_child(request, &child, error))
        return false;
    enum process_end end = supervise(request, has_ended, resident_bytes, &child);
    kill(-child.id, SIGKILL);
    int status = reap(child.id);
    if (status < 0)
        posix_error(error, "wait for", request->arguments[0]);
    if (child.output >= 0)
        collect_output(&child, 0);
    if (child.output >= 0)
        close(child.output);
    if (status < 0)
        return false;

    if (end == PROCESS_EXITED && WIFSIGNALED(status))
        end = WTERMSIG(status) == SIGKILL ? PROCESS_KILLED : PROCESS_CRASHED;
    *result = (struct process_result){
        .end = end,
        .code = WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status),
        .output = transcript_bytes(&child.transcript),
    };
    return true;
}
