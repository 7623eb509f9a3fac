#include "doctor/compiler.h"

#include "base/text.h"

/* ptxas and NVRTC both hold the text that `ptxas --version` prints: "release 12.9, V12.9.86". */
static struct ptxas_version version_of(const struct survey *survey, const char *path) {
    struct mapping program;
    struct ptxas_version version = {0};
    if (!path || !survey_map(survey, path, &program))
        return version;
    struct bytes text = program.bytes;
    while (!version.major && text_skip_past(&text, "Cuda compilation tools, release ")) {
        unsigned release = version_parse(text);
        version = (struct ptxas_version){version_major(release), release % 100, 0};
    }
    if (version.major && text_skip_past(&text, ", V") && text_skip_past(&text, ".") &&
        text_skip_past(&text, "."))
        text_take_number(&text, &version.patch);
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

void compiler_add_evidence(const struct survey *survey, struct finding *finding,
                           const struct compiler *compiler) {
    bool old = compiler_is_too_old(compiler);
    struct fact fact = old ? compiler->first : compiler->last;
    finding_add_evidence(finding, "%s is from CUDA %s", survey_shown(survey, compiler->path),
                         version_name(compiler->release).text);
    finding_add_evidence(finding, "CUDA %s was the %s to know this GPU (from %s)",
                         version_name(fact.version).text, old ? "first" : "last", fact.source);
}
