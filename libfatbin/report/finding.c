#include "report/finding.h"

#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>

struct finding finding_start(const struct session *session, const char *name, bool is_fault,
                             struct error *error) {
    return (struct finding){
        {.name = name, .is_fault = is_fault}, session->report_pool, .error = error};
}

static void *allocate(struct finding *finding, size_t count, size_t size) {
    void *room = finding->failed ? NULL : pool_alloc(finding->pool, count, size, finding->error);
    finding->failed = !room;
    return room;
}

__attribute__((format(__printf__, 2, 0))) static const char *
format_text(struct finding *finding, const char *format, va_list arguments) {
    char text[4096];
    vsnprintf(text, sizeof text, format, arguments);
    char *copy = allocate(finding, strlen(text) + 1, 1);
    return copy ? memcpy(copy, text, strlen(text) + 1) : "";
}

const char *finding_text(struct finding *finding, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *text = format_text(finding, format, arguments);
    va_end(arguments);
    return text;
}

void finding_add_evidence(struct finding *finding, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *text = format_text(finding, format, arguments);
    va_end(arguments);
    finding->failed =
        finding->failed || !VECTOR_PUSH(finding->pool, finding->error, &finding->evidence, text);
}

static void add_step(struct finding *finding, struct fatbin_step model) {
    const char *const *arguments = model.arguments;
    size_t count = 0;
    while (arguments[count])
        count++;
    const char **copies = allocate(finding, count + 1, sizeof *copies);
    for (size_t i = 0; copies && i < count; i++)
        copies[i] = finding_text(finding, "%s", arguments[i]);
    struct fatbin_step *step = allocate(finding, 1, sizeof *step);
    if (!step)
        return;
    *step = (struct fatbin_step){model.purpose, copies, model.for_cmd};
    finding->failed = !VECTOR_PUSH(finding->pool, finding->error, &finding->steps, step);
}

void finding_add_step(struct finding *finding, const char *purpose, const char *const *arguments) {
    add_step(finding, (struct fatbin_step){purpose, arguments, false});
}

void finding_add_cmd_step(struct finding *finding, const char *purpose,
                          const char *const *arguments) {
    add_step(finding, (struct fatbin_step){purpose, arguments, true});
}

/* Letter case does not count, and an underscore is a dash. */
static bool is_ignored(const char *name, const char *const *ignored) {
    for (; ignored && *ignored; ignored++) {
        struct bytes rest = bytes_of_text(*ignored);
        for (struct bytes word; text_take_word(&rest, ", ", &word);) {
            size_t i = 0;
            while (i < word.size && name[i] == to_lower(word.data[i] == '_' ? '-' : word.data[i]))
                i++;
            if (i == word.size && !name[i])
                return true;
        }
    }
    return false;
}

bool finding_finish(struct finding *finding, struct input *input) {
    struct fatbin_finding *report = allocate(finding, 1, sizeof *report);
    if (!report)
        return false;
    *report = finding->report;
    report->is_ignored = is_ignored(report->name, input->tree->options.ignored);
    report->is_fault &= !report->is_ignored;
    report->evidence_count = finding->evidence.count;
    report->evidence = finding->evidence.items;
    report->step_count = finding->steps.count;
    report->steps = finding->steps.items;
    return VECTOR_PUSH(&input->pool, finding->error, &input->findings, report);
}

bool finding_finish_if_evident(struct finding *finding, struct input *input) {
    return (!finding->failed && !finding->evidence.count) || finding_finish(finding, input);
}
