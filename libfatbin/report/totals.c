#include "report/totals.h"

#include "decide/advice.h"

/* Wrong answers are worse than none. */
static enum fatbin_grade grade_of(const struct fatbin_totals *totals) {
    if (totals->faulty)
        return FATBIN_GRADE_FAULTY;
    if (totals->cannot_run)
        return FATBIN_GRADE_CANNOT_RUN;
    if (totals->needs_jit)
        return FATBIN_GRADE_JIT;
    if (totals->unknown)
        return FATBIN_GRADE_UNKNOWN;
    if (totals->left)
        return FATBIN_GRADE_LACKING;
    return totals->served || totals->empty || totals->variants || totals->unused
               ? FATBIN_GRADE_NATIVE
               : FATBIN_GRADE_NO_CODE;
}

static void count_result(struct fatbin_totals *totals, const struct decision *decision,
                         const struct fatbin_verdict *verdict) {
    size_t *const by_result[] = {&totals->served, &totals->needs_jit, &totals->cannot_run,
                                 &totals->unknown};
    bool is_left = decision_is_left(decision);
    /* It would not run, but it is not known to be loaded. */
    bool is_doubtful = verdict->reason == FATBIN_REASON_PERHAPS_VARIANT;
    ++*by_result[is_doubtful ? FATBIN_BEHAVIOUR_UNKNOWN : verdict->result];
    totals->left += is_left;
    totals->faulty += is_left && decision->is_untrusted;
    totals->fixable += is_left && cure_is_safe(cure_of(decision));
    totals->in_sidecar += verdict->in_sidecar && verdict->result == FATBIN_RUNS_NATIVELY;
    totals->empty_kernels += verdict->empty_kernel_count;
    /* No driver compiles what an environment has only for a linker. */
    if (verdict->result != FATBIN_NEEDS_JIT ||
        (decision->file->is_installed && !decision->is_loaded))
        return;
    totals->jit_ptx_size += verdict->ptx_size;
    totals->jit_seconds += verdict->compile_seconds;
}

void totals_count(struct fatbin_totals *totals, const struct decision *decision) {
    size_t *const by_outcome[] = {&totals->already_served, &totals->will_compile, &totals->compiled,
                                  &totals->cached, &totals->cannot};
    struct fatbin_verdict verdict = decision_report(decision);
    ++*by_outcome[verdict.outcome];
    if (reason_matters(verdict.reason))
        count_result(totals, decision, &verdict);
    else if (reason_has(verdict.reason, REASON_IS_VARIANT))
        totals->variants++;
    else if (verdict.reason == FATBIN_REASON_UNUSED)
        totals->unused++;
    else
        totals->empty++;
    totals->grade = grade_of(totals);
}

void totals_count_for_input(struct fatbin_totals *totals, const struct decision *decision) {
    if (decision->matters || (decision->file->weight != WEIGHT_NONE && !decision_is_left(decision)))
        totals_count(totals, decision);
}

void totals_add(struct fatbin_totals *sum, const struct fatbin_totals *more) {
    sum->served += more->served;
    sum->needs_jit += more->needs_jit;
    sum->cannot_run += more->cannot_run;
    sum->unknown += more->unknown;
    sum->variants += more->variants;
    sum->empty += more->empty;
    sum->unused += more->unused;
    sum->already_served += more->already_served;
    sum->will_compile += more->will_compile;
    sum->compiled += more->compiled;
    sum->cached += more->cached;
    sum->cannot += more->cannot;
    sum->left += more->left;
    sum->fixable += more->fixable;
    sum->faulty += more->faulty;
    sum->empty_kernels += more->empty_kernels;
    sum->jit_ptx_size += more->jit_ptx_size;
    sum->jit_seconds += more->jit_seconds;
    sum->in_sidecar += more->in_sidecar;
    sum->grade = grade_of(sum);
}
