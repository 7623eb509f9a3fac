#include "doctor/compiler.h"

static struct ptxas_version version_of(const struct survey *survey, const char *path) {
    struct mapping program;
    if (!path || !survey_map(survey, path, &program))
        return (struct ptxas_version){0};
    struct ptxas_version version = ptxas_version_in(program.bytes);
    survey_unmap(survey, &program);
    return version;
}

struct compiler compiler_at(const struct survey *survey, const char *path, const struct arch *gpu) {
    struct ptxas_version version = version_of(survey, path);
    return (struct compiler){path, VERSION(version.major, version.minor), version,
                             fact_about(FACT_FIRST_CUDA, gpu->number),
                             fact_about(FACT_LAST_CUDA, gpu->number)};
}

bool compiler_is_too_old(const struct compiler *compiler) {
    return compiler->release && compiler->release < compiler->first.version;
}

bool compiler_is_unfit(const struct compiler *compiler) {
    return compiler_is_too_old(compiler) ||
           (compiler->last.version && compiler->release > compiler->last.version);
}

unsigned compiler_driver_for_ptx(const struct compiler *compiler) {
    for (unsigned driver = 0; compiler->release && driver < 1000; driver++) {
        struct release release = release_of_driver(driver);
        if (VERSION(release.major, release.minor) >= compiler->release)
            return release_for_ptx(release.ptx_version).driver;
    }
    return 0;
}

void compiler_add_evidence(const struct survey *survey, struct finding *finding,
                           const struct compiler *compiler) {
    bool old = compiler_is_too_old(compiler);
    struct fact fact = old ? compiler->first : compiler->last;
    finding_add_evidence(finding, "%s is from CUDA %s", survey_shown(survey, compiler->path),
                         version_name(compiler->release).text);
    finding_add_evidence(finding, "CUDA %s was the %s to know this GPU (from %s)",
                         version_name(fact.version).text, old ? "first" : "last", fact.source);
}
