#include "commands/gate/comparison.h"

#include "base/text.h"
#include "commands/gate/key.h"
#include "commands/loop.h"
#include "fatbin/products.h"
#include "report/finding.h"

#define ACCEPTING "If that is meant, record it with --write-baseline."

enum {
    FUTURE_GPU = 999,
    /* Less is no growth, however small the package. */
    SIZE_SLACK = 100000,
};

typedef VECTOR(struct baseline_entry *) entry_list;

bool comparison_start(struct comparison *comparison, struct session *session, struct error *error) {
    const char *path = session->tree.options.baseline;
    struct mapping file;
    if (!file_map(path, &file, error))
        return file_info(path).kind == FILE_MISSING &&
               FAIL_ADVISING(error, "check the path, or make it with --write-baseline");
    bool is_read = baseline_parse(&session->pool, file.bytes, &comparison->baseline, error) ||
                   FAIL_IN(error, "%s", path);
    file_unmap(&file);
    comparison->is_of_chosen_files = true;
    FOR_EACH (entry, &comparison->baseline.entries) {
        entry_list *family =
            is_read ? table_get(&comparison->families, key_family(entry->key)) : NULL;
        is_read = is_read &&
                  (family || ((family = POOL_NEW(&session->pool, entry_list, 1, error)) &&
                              table_put(&session->pool, &comparison->families,
                                        key_family(entry->key), family, error))) &&
                  VECTOR_PUSH(&session->pool, error, family, entry);
    }
    return is_read;
}

/* SASS may take the place of PTX, but not the other way round. */
static bool is_replaced_on(const struct code *old, const code_list *codes, unsigned gpu) {
    FOR_EACH (code, codes) {
        if ((old->is_ptx || !code->is_ptx) && (old->is_partial || !code->is_partial) &&
            code_runs_on(code, gpu))
            return true;
    }
    return false;
}

/* Adds a line unless every GPU that ran the old code is served as well as it was. */
static void compare_code(struct buffer *lines, const struct code *old, const code_list *codes) {
    const struct code *same = code_find(codes, old);
    size_t count = 0;
    for (unsigned gpu = 1; (!same || same->is_partial > old->is_partial) && gpu <= FUTURE_GPU;
         gpu++) {
        if (!code_runs_on(old, gpu) ||
            !(gpu == old->arch.number || gpu == FUTURE_GPU || arch_is_known(gpu)) ||
            is_replaced_on(old, codes, gpu))
            continue;
        if (!count++)
            buffer_format(lines, "%s is gone%s; it served", code_name(old).text,
                          same ? " from some modules" : "");
        buffer_format(lines, "%s %s", count > 1 ? "," : "",
                      gpu == FUTURE_GPU ? "later GPUs"
                                        : arch_name((struct arch){.number = gpu}).text);
    }
    buffer_format(lines, "%s", count ? "\n" : "");
}

static void compare_codes(struct buffer *lines, const struct baseline_entry *old,
                          const struct baseline_entry *now) {
    if (now->binary_count < old->binary_count && !now->binary_count) {
        buffer_format(lines, "all its GPU code is gone\n");
        return;
    }
    if (now->binary_count < old->binary_count)
        buffer_format(lines, "the files with GPU code fell from %zu to %zu\n", old->binary_count,
                      now->binary_count);
    FOR_EACH (code, &old->codes)
        compare_code(lines, code, &now->codes);
}

static void compare_costs(struct buffer *lines, const struct baseline_entry *old,
                          const struct baseline_entry *now, unsigned growth) {
    if (old->binary_count && !now->binary_count)
        return;
    if (old->binary_count && !old->driver && now->driver)
        buffer_format(lines, "the lowest driver rose to %u\n", now->driver);
    else if (old->binary_count && now->driver > old->driver)
        buffer_format(lines, "the lowest driver rose from %u to %u\n", old->driver, now->driver);
    /* Its own size is rounded too, or a package would differ from its own baseline. */
    if (now->size > old->size + SIZE_SLACK &&
        (double)now->size > (double)old->size * (1 + growth / 100.0) &&
        strcmp(size_text(now->size).text, size_text(old->size).text) != 0)
        buffer_format(lines, "it grew from %s to %s, by more than %u%%\n",
                      size_text(old->size).text, size_text(now->size).text, growth);
}

static bool report_unknown(struct input *input, const char *key, struct error *error) {
    struct finding finding =
        finding_start(session_of(&input->root), "not-in-baseline", false, error);
    finding.report.summary =
        finding_text(&finding, "The baseline has nothing to compare '%s' with.", key);
    finding.report.remedy = "Record it with --write-baseline.";
    return finding_finish(&finding, input);
}

static bool report_worse(struct input *input, const char *key, struct bytes lines,
                         struct error *error) {
    struct finding finding =
        finding_start(session_of(&input->root), "worse-than-baseline", true, error);
    finding.report.summary = finding_text(&finding, "It is worse than the baseline's '%s'.", key);
    finding.report.remedy = "Look at what changed in its build. " ACCEPTING;
    for (struct bytes line; text_take_word(&lines, "\n", &line);)
        finding_add_evidence(&finding, "%.*s", (int)line.size, (const char *)line.data);
    return finding_finish_if_evident(&finding, input);
}

/* A channel may have several versions under one key, so the mildest comparison counts. A new key,
 * as for another Python, is compared with those of its family that have GPU code. A mirror keeps
 * all its versions, so there an entry is met only by a package that has all of its code. */
bool comparison_judge(struct comparison *comparison, struct input *input,
                      const struct baseline_entry *now, bool is_in_mirror, struct error *error) {
    const entry_list *found = table_get(&comparison->families, key_family(now->key));
    entry_list family = found ? *found : (entry_list){0};
    bool has_key = false;
    FOR_EACH (old, &family)
        has_key |= strcmp((*old)->key, now->key) == 0;
    struct baseline_entry *best = NULL;
    struct buffer least = {.pool = &input->pool, .error = error};
    struct buffer lines = least;
    FOR_EACH (each, &family) {
        struct baseline_entry *old = *each;
        if (has_key ? strcmp(old->key, now->key) != 0 : !old->binary_count)
            continue;
        lines.content.count = 0;
        compare_codes(&lines, old, now);
        old->was_met |= has_key && !(is_in_mirror && lines.content.count);
        compare_costs(&lines, old, now, comparison->baseline.growth);
        if (lines.failed)
            return false;
        if (best && (lines.content.count == least.content.count
                         ? !best->was_met
                         : lines.content.count > least.content.count))
            continue;
        struct buffer spare = least;
        least = lines;
        lines = spare;
        best = old;
    }
    comparison->is_of_chosen_files &=
        best && !input->source.parent && !node_is_directory(&input->root);
    if (!best)
        return report_unknown(input, now->key, error);
    best->was_met = true;
    return report_worse(input, best->key, buffer_bytes(&least), error);
}

bool comparison_finish(const struct comparison *comparison, struct session *session,
                       struct error *error) {
    struct finding finding =
        finding_start(session, "missing-package", !comparison->is_of_chosen_files, error);
    finding.report.summary = "The baseline has GPU code in these, which were not among the inputs.";
    finding.report.remedy =
        finding.report.is_fault
            ? "Check that they were built. " ACCEPTING
            : "To have that count as a fault, name the directory and not its files.";
    FOR_EACH (entry, &comparison->baseline.entries) {
        if (!entry->was_met && entry->binary_count)
            finding_add_evidence(&finding, "%s", entry->key);
    }
    if (!finding.evidence.count)
        return !finding.failed;
    struct input *input = loop_add_input(session, session->tree.options.baseline, error);
    return input && finding_finish(&finding, input);
}
