#include "commands/mirror/results.h"

#include "base/digest.h"
#include "base/text.h"
#include "decide/options.h"
#include "decide/reasons.h"
#include "fatbin/faults.h"

#define NO_CODE "no-code"

static const char *const words[] = {"served", "lacking", "unexamined", "cannot-run"};

static void add_texts(struct hasher *hasher, const char *const *texts) {
    for (; texts && *texts; texts++)
        hasher_add_field(hasher, bytes_of_text(*texts));
    hasher_add_field(hasher, bytes_of_text(""));
}

const char *results_hash_options(struct pool *pool, const struct fatbin_options *options,
                                 struct error *error) {
    const uint64_t numbers[] = {options->oldest_driver,
                                options->flags & option_flags_with(OPTION_SHAPES)};
    struct hasher hasher = hasher_start();
    hasher_add(&hasher, bytes_of(numbers, sizeof numbers));
    faults_add_to_hash(&hasher);
    add_texts(&hasher, options->ptxas);
    FOR_EACH_OPTION (row) {
        if (row->traits & OPTION_SHAPES && row->commands & FOR_MIRROR && row->kind == OPTION_TEXTS)
            add_texts(&hasher, option_texts(row, options));
    }
    struct digest digest = hasher_finish(&hasher);
    return pool_format(pool, error, "%.16s", digest_hex(&digest).text);
}

/* Removes "sm_90=served" from the front of the list. */
static bool take_result(struct bytes *list, struct arch *gpu, enum result *result) {
    struct bytes item;
    if (!text_take_word(list, ",", &item) || !text_take(&item, "sm_") || !arch_take(&item, gpu) ||
        !text_take(&item, "="))
        return false;
    for (*result = RESULT_SERVED; *result < RESULT_UNKNOWN && !text_is(item, words[*result]);)
        ++*result;
    return *result < RESULT_UNKNOWN;
}

static struct bytes results_that_hold(const struct mirrored *package, const char *options) {
    bool hold = strcmp(package->reader, FATBIN_VERSION) == 0 &&
                (strcmp(package->options, options) == 0 || strcmp(package->results, NO_CODE) == 0);
    return bytes_of_text(hold ? package->results : "");
}

enum result results_for(const struct mirrored *package, const char *options, struct arch gpu) {
    struct bytes rest = results_that_hold(package, options);
    struct arch each;
    enum result result;
    if (text_is(rest, NO_CODE))
        return RESULT_SERVED;
    while (take_result(&rest, &each, &result)) {
        if (arch_compare(each, gpu) == 0)
            return result;
    }
    return RESULT_UNKNOWN;
}

/* The remedy for these is to install something, of which the next run cannot know without trying.
 */
static bool waits_for_toolchain(const struct fatbin_file *file, size_t target) {
    for (size_t i = 0; i < file->module_count; i++) {
        const struct fatbin_verdict *verdict = file->modules[i]->verdicts[target];
        if (verdict->outcome == FATBIN_CANNOT &&
            reason_has(verdict->reason, REASON_AWAITS_TOOLCHAIN))
            return true;
    }
    return false;
}

static enum result result_in(const struct fatbin_input *report, size_t target) {
    enum result worst = report->incomplete ? RESULT_UNEXAMINED : RESULT_SERVED;
    for (size_t i = 0; i < report->file_count; i++) {
        const struct fatbin_file *file = report->files[i];
        const struct fatbin_totals *totals = file->totals[target];
        if (!file->sets_status || !totals->left)
            continue;
        enum result result = waits_for_toolchain(file, target) ? RESULT_UNKNOWN
                             : totals->cannot_run              ? RESULT_CANNOT_RUN
                                                               : RESULT_LACKING;
        worst = MAX(worst, result);
    }
    return worst;
}

static void add_result(struct buffer *text, struct arch gpu, enum result result) {
    if (result != RESULT_UNKNOWN)
        buffer_format(text, "%s%s=%s", text->content.count ? "," : "", arch_name(gpu).text,
                      words[result]);
}

bool results_update(struct pool *pool, struct mirrored *package, const char *options,
                    const arch_list *gpus, const struct fatbin_input *report, struct error *error) {
    struct buffer text = {.pool = pool, .error = error};
    struct bytes earlier = results_that_hold(package, options);
    struct arch gpu;
    for (enum result result; take_result(&earlier, &gpu, &result);) {
        bool is_replaced = false;
        FOR_EACH (each, gpus)
            is_replaced |= arch_compare(*each, gpu) == 0;
        add_result(&text, gpu, is_replaced ? RESULT_UNKNOWN : result);
    }
    for (size_t i = 0; i < gpus->count; i++)
        add_result(&text, gpus->items[i], result_in(report, i));
    /* A note may be about an excluded member that was not opened. */
    bool has_no_code = !report->file_count && !report->note_count;
    package->reader = FATBIN_VERSION;
    package->options = options;
    package->results = has_no_code                          ? NO_CODE
                       : text.content.count && !text.failed ? buffer_text(&text)
                                                            : NO_VALUE;
    return !text.failed;
}
