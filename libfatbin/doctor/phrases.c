#include "doctor/phrases.h"

#include "base/system.h"
#include "base/text.h"
#include "decide/advice.h"
#include "deliver/store.h"
#include "doctor/environment.h"

#include <inttypes.h>

/* "1,420" */
static const char *phrase_count(struct survey *survey, uint64_t count) {
    const char *groups = "";
    for (; count >= 1000; count /= 1000)
        groups = SURVEY_FORMAT(survey, ",%03" PRIu64 "%s", count % 1000, groups);
    return SURVEY_FORMAT(survey, "%" PRIu64 "%s", count, groups);
}

const char *phrase_size(struct survey *survey, uint64_t bytes) {
    uint64_t unit = bytes >= 1000000 ? 1000000 : 1000;
    return SURVEY_FORMAT(survey, "%s %s", phrase_count(survey, MAX((bytes + unit / 2) / unit, 1)),
                         unit == 1000 ? "kB" : "MB");
}

const char *phrase_modules(struct survey *survey, size_t count) {
    return SURVEY_FORMAT(survey, "%s module%s", phrase_count(survey, count), count == 1 ? "" : "s");
}

const char *phrase_share(struct survey *survey, const struct share *share) {
    const struct node *binary = share->binary;
    /* Loose code bears its file's name, but its count leaves out that file's fatbins. */
    bool is_beside_fatbins = binary->loose_places.count && binary->parent->has_modules;
    return SURVEY_FORMAT(survey, "%s: %s of %s%s", binary->name,
                         phrase_count(survey, share->modules),
                         phrase_modules(survey, gpu_file_of(binary)->task->plan.modules.count),
                         is_beside_fatbins ? " outside fatbins" : "");
}

const char *phrase_range(struct survey *survey, unsigned first, unsigned last) {
    if (!first || !last)
        return SURVEY_FORMAT(survey, "%s or %s", version_name(first + last).text,
                             first ? "later" : "earlier");
    return first == last ? SURVEY_FORMAT(survey, "%s", version_name(first).text)
                         : SURVEY_FORMAT(survey, "%s to %s", version_name(first).text,
                                         version_name(last).text);
}

const char *phrase_cuda_range(struct survey *survey, const struct arch *gpu, unsigned limit) {
    unsigned first = fact_about(FACT_FIRST_CUDA, gpu->number).version;
    unsigned last = fact_about(FACT_LAST_CUDA, gpu->number).version;
    last = last && limit ? MIN(last, limit) : last + limit;
    return first || last ? SURVEY_FORMAT(survey, "CUDA %s", phrase_range(survey, first, last))
                         : "a CUDA that knows the GPU";
}

const char *phrase_driver_remedy(struct finding *finding, const struct arch *gpu, unsigned needed,
                                 const char *other_way) {
    unsigned last = fact_about(FACT_LAST_DRIVER, gpu->number).version;
    if (last && needed / 10 > last / 10)
        return finding_text(finding, "No driver after %u knows this GPU, so %s.", last, other_way);
    return finding_text(finding, "Upgrade the driver to %u%s%s%s.", needed,
                        !last           ? " or later"
                        : last > needed ? finding_text(finding, " or later, up to %u", last)
                                        : "",
                        other_way[0] ? ", or " : "", other_way);
}

void phrase_add_driver(const struct survey *survey, struct finding *finding) {
    finding_add_evidence(finding, "the driver is %u, %s", survey->driver, survey->driver_source);
}

void step_add_arch(struct survey *survey, struct finding *finding, const char *purpose,
                   uint64_t flags, unsigned driver) {
    struct input *input = survey->input;
    flags |= store_is_used(input) ? FATBIN_SIDECAR : 0;
    const char *const *words =
        advice_command(input, finding->report.target, flags, driver, survey->error);
    if (survey_check(survey, words != NULL))
        finding_add_step(finding, purpose, words);
}

void step_unset(struct survey *survey, struct finding *finding, const char *variable) {
    if (survey->windows)
        finding_add_cmd_step(
            finding, "for what starts from it",
            (const char *const[]){"set", SURVEY_FORMAT(survey, "%s=", variable), NULL});
    else
        finding_add_step(finding, "in this shell", (const char *const[]){"unset", variable, NULL});
}

void step_export(struct survey *survey, struct finding *finding, const char *purpose,
                 const char *name, const char *value) {
    finding_add_step(
        finding, purpose,
        (const char *const[]){"export", SURVEY_FORMAT(survey, "%s=%s", name, value), NULL});
}

/* As cmd names it; NULL where a name from the input could mean something to cmd. */
static const char *windows_name_of(struct survey *survey, const char *directory) {
    const char *inner = path_beneath(survey->root, directory);
    char drive[] = "C:";
    if (survey_windows_path(survey, directory) == directory)
        drive[0] = directory[0];
    const char *on_drive = path_beneath(survey_windows_path(survey, drive), directory);
    const char *rest = inner ? inner : on_drive;
    if (!rest || !text_is_made_of(rest, system_is_windows ? " ._-/\\" : " ._-/"))
        return NULL;
    const char *base = !inner                   ? drive
                       : survey->conda          ? "%CONDA_PREFIX%"
                       : survey->is_environment ? "%VIRTUAL_ENV%"
                                                : "%CD%";
    char *name = pool_format(&survey->pool, survey->error, "%s/%s", base, rest);
    for (char *slash = name; slash && (slash = strchr(slash, '/'));)
        *slash = '\\';
    return survey_keep(survey, name);
}

void step_extend_search_path(struct survey *survey, struct finding *finding, const char *purpose,
                             const string_list *directories) {
    const char *value = survey->windows ? "%PATH%" : survey_variable(survey, "LD_LIBRARY_PATH");
    for (size_t i = directories->count; i--;) {
        const char *name = survey->windows ? windows_name_of(survey, directories->items[i])
                                           : directories->items[i];
        if (!name || (!survey->windows && strpbrk(name, ":;")))
            return;
        value = value ? SURVEY_FORMAT(survey, "%s%c%s", name, survey->windows ? ';' : ':', value)
                      : name;
    }
    if (survey->windows)
        finding_add_cmd_step(
            finding, purpose,
            (const char *const[]){"set", SURVEY_FORMAT(survey, "PATH=%s", value), NULL});
    else
        step_export(survey, finding, purpose, "LD_LIBRARY_PATH", value);
}
