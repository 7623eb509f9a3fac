#include "platform.h"

#include "cli.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

static volatile sig_atomic_t interrupted;

static void note_interruption(int number) {
    (void)number;
    interrupted = 1;
}

static void say(const char *text) {
    (void)!write(STDERR_FILENO, text, strlen(text));
}

/* The file that is mapped at the address, or NULL. Only what a signal handler may call is used. */
static char *file_mapped_at(uintptr_t address) {
    static char line[PATH_MAX + 128];
    int maps = open("/proc/self/maps", O_RDONLY);
    size_t length = 0;
    for (char next; read(maps, &next, 1) == 1;) {
        if (next != '\n') {
            /* The name is an input's, and goes to a terminal. */
            line[length] = (char)(next >= ' ' && next <= '~' ? next : '?');
            length += length < sizeof line - 1;
            continue;
        }
        line[length] = 0;
        length = 0;
        uintptr_t range[2] = {0};
        const char *digit = line;
        for (size_t i = 0; i < COUNT_OF(range); i++, digit++) {
            for (; *digit >= '0'; digit++)
                range[i] =
                    range[i] * 16 + (uintptr_t)(*digit <= '9' ? *digit - '0' : *digit - 'a' + 10);
        }
        if (address >= range[0] && address < range[1])
            return strchr(line, '/');
    }
    return NULL;
}

/* Raised when a mapped file shrinks or its disk fails. Nothing is published by then. */
static void report_lost_input(int number, siginfo_t *fault, void *context) {
    static atomic_flag is_reported = ATOMIC_FLAG_INIT;
    (void)number, (void)context;
    while (atomic_flag_test_and_set(&is_reported))
        pause();
    const char *name = file_mapped_at((uintptr_t)fault->si_addr);
    say("fatpatch: error: ");
    say(name ? name : "an input");
    say(": it was truncated or became unreadable during the run; nothing more was written. Run "
        "again\n");
    _exit(EXIT_ERROR);
}

static void handle(int number, void (*handler)(int)) {
    sigaction(number, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_RESTART}, NULL);
}

char **platform_start(char **argv) {
    /* Otherwise a file that we open could take a closed stream's number, and get its text. */
    for (int descriptor = 0; descriptor <= STDERR_FILENO; descriptor++) {
        if (fcntl(descriptor, F_GETFD) < 0)
            (void)!open("/dev/null", O_RDONLY);
    }
    /* Unbuffered, each character of a message would be a call to the system. */
    setvbuf(stderr, NULL, _IOLBF, BUFSIZ);
    struct sigaction hangup;
    /* nohup ignores it on purpose. */
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
        handle(SIGHUP, note_interruption);
    handle(SIGINT, note_interruption);
    handle(SIGTERM, note_interruption);
    sigaction(SIGBUS,
              &(struct sigaction){.sa_sigaction = report_lost_input, .sa_flags = SA_SIGINFO}, NULL);
    handle(SIGPIPE, SIG_IGN);
    handle(SIGXFSZ, SIG_IGN);
    handle(SIGCHLD, SIG_DFL);
    return argv;
}

bool platform_interrupted(void) {
    return interrupted != 0;
}

int platform_columns(FILE *stream) {
    const char *terminal = getenv("TERM");
    if (!isatty(fileno(stream)) || (terminal && strcmp(terminal, "dumb") == 0))
        return 0;
    struct winsize size;
    return ioctl(fileno(stream), TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col : 80;
}

void platform_print_coloured(FILE *stream, enum colour colour, const char *text) {
    fprintf(stream, "\033[%dm%s\033[0m", (int)colour, text);
}

void platform_redraw(FILE *stream, const char *text, int length) {
    fprintf(stream, "\r%.*s\033[K", length, text);
    fflush(stream);
}

void platform_read_bytes_as_they_are(void) {
}

bool platform_can_ask(void) {
    return isatty(STDIN_FILENO) && isatty(STDOUT_FILENO);
}

/* A read would be restarted after an interrupt, and poll never is. */
bool platform_read_line(char *line, int size) {
    while (!interrupted && poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, -1) < 0)
        continue;
    ssize_t got = interrupted ? 0 : read(STDIN_FILENO, line, (size_t)size - 1);
    line[got > 0 ? got : 0] = 0;
    return got > 0;
}

double platform_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}
