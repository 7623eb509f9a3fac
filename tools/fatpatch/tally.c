#include "tally.h"

enum fatbin_behaviour tally_behaviour(const struct fatbin_file *file,
                                      const struct fatbin_verdict *verdict) {
    bool patched = file->action == FATBIN_WRITTEN || file->action == FATBIN_WOULD_WRITE;
    return patched ? verdict->after : verdict->before;
}

struct tally tally_of(const struct fatbin_file *file, size_t target) {
    struct tally tally = {0};
    for (size_t i = 0; i < file->module_count; i++) {
        const struct fatbin_verdict *verdict = file->modules[i]->verdicts[target];
        enum fatbin_behaviour behaviour = tally_behaviour(file, verdict);
        tally.outcomes[verdict->outcome]++;
        tally.served += behaviour == FATBIN_RUNS_NATIVELY;
        tally.variants += verdict->reason == FATBIN_REASON_VARIANT;
        tally.cannot_run +=
            behaviour == FATBIN_CANNOT_RUN && verdict->reason != FATBIN_REASON_VARIANT;
        tally.needs_jit += behaviour == FATBIN_NEEDS_JIT;
        tally.fixable += verdict->outcome == FATBIN_WILL_COMPILE &&
                         behaviour != FATBIN_RUNS_NATIVELY && file->action != FATBIN_EXCLUDED;
        tally.jit_seconds += behaviour == FATBIN_NEEDS_JIT ? verdict->compile_seconds : 0;
        tally.jit_bytes += behaviour == FATBIN_NEEDS_JIT ? verdict->ptx_size : 0;
    }
    return tally;
}

bool tally_any_hole(const struct fatbin_report *report, const struct fatbin_file *file) {
    for (size_t target = 0; target < report->target_count; target++) {
        if (tally_has_hole(tally_of(file, target), file))
            return true;
    }
    return false;
}

bool tally_has_finding(const struct fatbin_report *report, const struct arguments *arguments) {
    for (size_t i = 0; i < report->input_count; i++) {
        const struct fatbin_input *input = report->inputs[i];
        for (size_t j = 0; j < input->file_count * report->target_count; j++) {
            const struct fatbin_file *file = input->files[j / report->target_count];
            struct tally tally = tally_of(file, j % report->target_count);
            if (file->sets_status &&
                (arguments->fail_on == FAIL_ON_ANY ? tally_has_hole(tally, file)
                                                   : tally.cannot_run > 0))
                return true;
        }
    }
    return false;
}
