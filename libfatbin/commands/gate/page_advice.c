#include "commands/gate/page_advice.h"

#include "base/markup.h"
#include "base/shell.h"
#include "base/system.h"
#include "decide/reasons.h"

static void append(void *buffer, const char *text, size_t size) {
    buffer_append(buffer, bytes_of(text, size));
}

static void add_command(struct buffer *text, struct shell_line line,
                        const struct fatbin_step *step) {
    struct buffer command = {.pool = text->pool, .error = text->error};
    line.context = &command;
    shell_write(&line, step->arguments);
    text->failed |= command.failed;
    markup_add(text, "<p><small>",
               line.shell == SHELL_POWERSHELL ? "in PowerShell" : step->purpose);
    markup_add(text, "</small><code>", buffer_text(&command));
    markup_add(text, "</code></p>", "");
}

static void add_step(struct buffer *text, const struct fatbin_step *step) {
    struct shell_line line = {system_is_windows ? SHELL_CMD : SHELL_SH, .write = append};
    add_command(text, line, step);
    if (shell_misleads_powershell(&line, step->arguments))
        add_command(text, (struct shell_line){SHELL_POWERSHELL, .write = append}, step);
}

static void add_remark(struct buffer *text, const char *cause, const char *remedy) {
    markup_add(text, "<p>", cause);
    markup_add(text, "<small>", remedy ? remedy : "");
    markup_add(text, "</small></p>", "");
}

/* Those that keep a module from being served. */
static reason_set reasons_of(const struct fatbin_file *file, size_t target) {
    reason_set reasons = 0;
    for (size_t i = 0; i < file->module_count; i++) {
        const struct fatbin_verdict *verdict = file->modules[i]->verdicts[target];
        if (verdict->outcome == FATBIN_CANNOT && reason_matters(verdict->reason))
            reasons |= reason_bit(verdict->reason);
    }
    return reasons;
}

static void add_reasons(struct buffer *text, const struct page_package *package,
                        size_t target_count) {
    reason_set reasons = 0;
    bool has_nvidias = false;
    FOR_EACH (place, &package->files) {
        const struct fatbin_file *file = package->input->report->files[*place];
        for (size_t target = 0; target < target_count; target++) {
            reasons |= file->sets_status ? reasons_of(file, target) : 0;
            has_nvidias |=
                file->nvidia && file->action == FATBIN_EXCLUDED && file->totals[target]->left;
        }
    }
    for (enum fatbin_reason reason = 0; fatbin_reason_info(reason); reason++) {
        const struct fatbin_reason_info *info = fatbin_reason_info(reason);
        if (reasons & reason_bit(reason))
            add_remark(text, info->explanation, info->remedy);
    }
    if (has_nvidias)
        add_remark(text, "NVIDIA's libraries are left alone",
                   "--include-nvidia serves them from a sidecar store once they are installed, if "
                   "your licence allows that; or install versions that were built for the GPU");
}

static void add_remarks_on_input(struct buffer *text, const struct fatbin_input *report) {
    if (report->error)
        add_remark(text, report->error_cause, report->error_remedy);
    for (size_t i = 0; i < report->unexamined_count; i++) {
        markup_add(text, "<p>not examined: ", report->unexamined[i]->path);
        markup_add(text, "</p>", "");
        add_remark(text, report->unexamined[i]->cause, report->unexamined[i]->remedy);
    }
    for (size_t i = 0; i < report->finding_count; i++) {
        const struct fatbin_finding *finding = report->findings[i];
        add_remark(text, finding->summary, finding->remedy);
        for (size_t j = 0; j < finding->evidence_count; j++) {
            markup_add(text, "<p><small>", finding->evidence[j]);
            markup_add(text, "</small></p>", "");
        }
    }
}

void page_add_steps(struct buffer *text, const struct fatbin_input *report) {
    for (size_t i = 0; i < report->step_count; i++)
        add_step(text, report->steps[i]);
}

void page_add_advice(struct buffer *text, const struct page_package *package, size_t gpu_count) {
    add_reasons(text, package, gpu_count);
    if (page_input_is_whole(package->input))
        page_add_steps(text, package->input->report);
    if (package->is_whole)
        add_remarks_on_input(text, package->input->report);
}
