#include "commands/gate/page_advice.h"

#include "base/markup.h"
#include "base/system.h"
#include "base/text.h"
#include "base/utf8.h"
#include "decide/reasons.h"

static void quote_for_sh(struct buffer *line, const char *word) {
    buffer_format(line, "'");
    for (size_t length; *word; word += MAX(length, 1)) {
        uint32_t point;
        length = utf8_decode(word, &point);
        if (!length || point < ' ' || point == 0x7F || point == '\'')
            buffer_format(line, *word == '\'' ? "'\\%c'" : "'$'\\x%02x''", (unsigned char)*word);
        else
            buffer_append(line, bytes_of(word, length));
    }
    buffer_format(line, "'");
}

/* cmd expands these even between quotes. A path has no quote of its own, and takes either slash. */
static void quote_for_cmd(struct buffer *line, const char *word) {
    buffer_format(line, "\"");
    for (; *word; word++)
        buffer_format(line, is_one_of(*word, "%!") ? "\"^%c\"" : "%c", *word == '\\' ? '/' : *word);
    buffer_format(line, "\"");
}

static void add_step(struct buffer *text, const struct fatbin_step *step) {
    struct buffer line = {.pool = text->pool, .error = text->error};
    for (const char *const *word = step->arguments; *word; word++) {
        if (**word && text_is_made_of(*word, "_+-./:,"))
            buffer_format(&line, "%s", *word);
        else
            (system_is_windows ? quote_for_cmd : quote_for_sh)(&line, *word);
        buffer_format(&line, "%s", word[1] ? " " : "");
    }
    text->failed |= line.failed;
    markup_add(text, "<p><small>", step->purpose);
    markup_add(text, "</small><code>", buffer_text(&line));
    markup_add(text, "</code></p>", "");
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
