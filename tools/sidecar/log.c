#include "log.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#define SUMMARY_VARIABLE "FATPATCH_SIDECAR_SUMMARY"

const char *const fate_words[FATE_COUNT] = {
    [FATE_NOT_STORED] = "not in a store",
    [FATE_DAMAGED] = "damaged in the store",
    [FATE_OLD_DRIVER] = "stored for a later driver",
    [FATE_JIT_OPTION] = "loaded with a JIT option that may change the code",
    [FATE_SERVED] = "served",
};

static atomic_long counts[FATE_COUNT];

struct line {
    char text[1024];
};

static void add_list(struct line *line, const char *format, va_list arguments)
    __attribute__((format(__printf__, 2, 0)));
static void add_list(struct line *line, const char *format, va_list arguments) {
    size_t size = strlen(line->text);
    vsnprintf(line->text + size, sizeof line->text - size, format, arguments);
}

static void add(struct line *line, const char *format, ...)
    __attribute__((format(__printf__, 2, 3)));
static void add(struct line *line, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    add_list(line, format, arguments);
    va_end(arguments);
}

/* A file's name must not control the terminal. */
static void print(const char *path, struct line *line) {
    size_t size = 0;
    for (; line->text[size]; size++) {
        if (line->text[size] < ' ' || line->text[size] > '~')
            line->text[size] = '?';
    }
    line->text[size] = '\n';
    platform_print(path, line->text, size + 1);
}

void log_line(const char *format, ...) {
    if (!platform_variable("FATPATCH_SIDECAR_LOG", NULL))
        return;
    struct line line = {"fatpatch-sidecar: "};
    va_list arguments;
    va_start(arguments, format);
    add_list(&line, format, arguments);
    va_end(arguments);
    print(NULL, &line);
}

bool log_wants_summary(void) {
    return platform_variable(SUMMARY_VARIABLE, NULL);
}

void log_count(enum fate fate, long count) {
    counts[fate] += count;
}

void log_summary(void) {
    char place[PATH_SIZE];
    char program[PATH_SIZE] = "";
    if (!platform_variable(SUMMARY_VARIABLE, place))
        return;
    long passed_on = 0;
    for (size_t i = 0; i < FATE_SERVED; i++)
        passed_on += counts[i];
    struct line line = {"fatpatch-sidecar: "};
    unsigned long process = platform_process(program);
    long served = counts[FATE_SERVED];
    add(&line, "process %lu (%.500s): %ld module%s served, %ld passed on", process, program, served,
        served == 1 ? "" : "s", passed_on);
    const char *separator = ":";
    for (size_t i = 0; i < FATE_SERVED; i++) {
        if (!counts[i])
            continue;
        add(&line, "%s %ld %s", separator, (long)counts[i], fate_words[i]);
        separator = ",";
    }
    print(strpbrk(place, "/\\") ? place : NULL, &line);
}
