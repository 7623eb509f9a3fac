#include "inspect/doctor/phrases.h"

#include <inttypes.h>

const char *phrase_size(struct survey *survey, uint64_t bytes) {
    uint64_t unit = bytes >= 1000000 ? 1000000 : 1000;
    return SURVEY_FORMAT(survey, "%" PRIu64 " %s", MAX((bytes + unit / 2) / unit, 1),
                         unit == 1000 ? "kB" : "MB");
}

const char *phrase_modules(struct survey *survey, size_t count) {
    return SURVEY_FORMAT(survey, "%zu module%s", count, count == 1 ? "" : "s");
}

const char *phrase_share(struct survey *survey, const struct share *share) {
    return SURVEY_FORMAT(survey, "%s: %zu of %s", share->unit->name, share->modules,
                         phrase_modules(survey, share->unit->subject->plan.modules.count));
}

void step_add_arch(struct survey *survey, struct finding *finding, const char *purpose,
                   const char *option) {
    const char *path = survey->input->path;
    if (path[0] == '-')
        path = survey_join(survey, ".", path);
    finding_add_step(
        finding, purpose,
        (const char *const[]){"fatpatch", "add-arch", finding->told.target, path, option, NULL});
}

static void step_in_environment(const struct survey *survey, struct finding *finding,
                                const char *purpose, const char *const *arguments) {
    if (survey->windows)
        finding_add_cmd_step(finding, purpose, arguments);
    else
        finding_add_step(finding, purpose, arguments);
}

/* On Linux the commands name the environment, which need not be the active one. */
void step_pip_install(struct survey *survey, struct finding *finding, const char *purpose,
                      const char *requirement) {
    const char *python =
        survey->root && !survey->windows ? survey_join(survey, survey->root, "bin/python") : NULL;
    if (!python || file_link_info(python).kind == FILE_MISSING)
        python = "python";
    step_in_environment(
        survey, finding, purpose,
        (const char *const[]){python, "-m", "pip", "install", "--upgrade", requirement, NULL});
}

void step_conda_install(struct survey *survey, struct finding *finding, const char *purpose,
                        const char *specification) {
    step_in_environment(survey, finding, purpose,
                        (const char *const[]){"conda", "install", "-c", "conda-forge",
                                              specification, survey->windows ? NULL : "-p",
                                              survey->root, NULL});
}

void step_export(struct survey *survey, struct finding *finding, const char *purpose,
                 const char *name, const char *value) {
    finding_add_step(
        finding, purpose,
        (const char *const[]){"export", SURVEY_FORMAT(survey, "%s=%s", name, value), NULL});
}
