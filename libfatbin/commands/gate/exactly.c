#include "commands/gate/exactly.h"

#include "report/finding.h"

static bool report_no_code(struct input *input, const struct session *session,
                           struct error *error) {
    struct finding finding = finding_start(session, "no-gpu-code", true, error);
    finding.report.summary =
        input->binaries.count
            ? "It has no GPU code, but for empty modules, excluded files or NVIDIA's libraries."
            : "It has no GPU code.";
    finding.report.remedy = "Check that its build found the CUDA toolkit. If it is meant to have "
                            "none, pass it over with --exclude.";
    return finding_finish(&finding, input);
}

/* Names the first binary that has the code, or else the first with a module that lacks it. */
static const char *example(const struct input *input, const struct profile *profiles,
                           const struct code *code, bool has) {
    for (size_t i = 0; i < input->binaries.count; i++) {
        FOR_EACH (mix, &profiles[i].mixes) {
            if (gpu_file_of(input->binaries.items[i])->weight == WEIGHT_FULL &&
                (code_find(mix, code) != NULL) == has)
                return input->binaries.items[i]->name;
        }
    }
    return input->source.path;
}

bool exactly_judge(struct input *input, const struct profile *profiles, const struct profile *sum,
                   const struct session *session, struct error *error) {
    const arch_list *asked[] = {&session->policy.asked.gpus, &session->policy.asked.with_ptx};
    code_list wanted = {0};
    code_list found = {0};
    if (!sum->binary_count)
        return report_no_code(input, session, error);
    for (size_t is_ptx = 0; is_ptx < COUNT_OF(asked); is_ptx++) {
        FOR_EACH (arch, asked[is_ptx]) {
            if (!code_add(&input->pool, &wanted, (struct code){*arch, .is_ptx = is_ptx}, error))
                return false;
        }
    }
    if (!profile_list_code(&input->pool, sum, &found, error))
        return false;
    struct finding finding = finding_start(session, "not-exactly", true, error);
    finding.report.summary = "Its architectures are not those of the list.";
    finding.report.remedy = "Build it for that list, or change the list. PTX counts as listed only "
                            "where it is written as in 9.0+PTX.";
    FOR_EACH (code, &wanted) {
        const struct code *present = code_find(&found, code);
        if (!present)
            finding_add_evidence(&finding, "%s is missing", code_name(code).text);
        else if (present->is_partial)
            finding_add_evidence(&finding, "%s is missing from some modules, such as in %s",
                                 code_name(code).text, example(input, profiles, code, false));
    }
    FOR_EACH (code, &found) {
        if (!code_find(&wanted, code))
            finding_add_evidence(&finding, "%s is not in the list, but is in %s",
                                 code_name(code).text, example(input, profiles, code, true));
    }
    return finding_finish_if_evident(&finding, input);
}
