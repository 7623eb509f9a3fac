#include "doctor/survey.h"

#include "base/system.h"
#include "base/text.h"
#include "formats/records/installation.h"

/* conda's record of TensorFlow takes a few megabytes. */
#define TEXT_SIZE_LIMIT (64 * MIB)

bool survey_check(struct survey *survey, bool succeeded) {
    survey->failed |= !succeeded;
    return succeeded;
}

const char *survey_keep(struct survey *survey, const char *text) {
    survey_check(survey, text != NULL);
    return text ? text : "";
}

const char *survey_copy(struct survey *survey, struct bytes text) {
    return survey_keep(survey, pool_copy(&survey->pool, text, survey->error));
}

const char *survey_join(struct survey *survey, const char *directory, const char *name) {
    return directory[0]
               ? survey_keep(survey, path_join(&survey->pool, directory, name, survey->error))
               : name;
}

const char *survey_parent(struct survey *survey, const char *path) {
    return survey_keep(survey, path_parent(&survey->pool, path, survey->error));
}

static const struct file_system *system_of(const struct survey *survey) {
    return survey->view ? &survey->view->system : &disk;
}

struct file_info survey_info(const struct survey *survey, const char *path) {
    return system_of(survey)->info(system_of(survey), path, true);
}

struct file_info survey_link_info(const struct survey *survey, const char *path) {
    return system_of(survey)->info(system_of(survey), path, false);
}

const char *survey_resolve(struct survey *survey, const char *path) {
    return system_of(survey)->resolve(system_of(survey), &survey->pool, path);
}

bool survey_list(const struct survey *survey, struct pool *pool, const char *directory,
                 string_list *entries) {
    return system_of(survey)->list(system_of(survey), pool, directory, entries);
}

bool survey_map(const struct survey *survey, const char *path, struct mapping *file) {
    return system_of(survey)->map(system_of(survey), path, file);
}

void survey_unmap(const struct survey *survey, struct mapping *file) {
    system_of(survey)->unmap(file);
}

const char *survey_variable(const struct survey *survey, const char *name) {
    for (size_t i = survey->variables.count; i--;) {
        const char *text = survey->variables.items[i];
        if (text_starts_with(text, name) && text[strlen(name)] == '=')
            return text[strlen(name) + 1] ? text + strlen(name) + 1 : NULL;
    }
    return survey->view ? NULL : system_variable(name);
}

const char *survey_system_root(const struct survey *survey) {
    return survey->view ? "/" : system_root();
}

const char *survey_system_library(struct survey *survey, const char *name) {
    if (!survey->view)
        return system_library(&survey->pool, name);
    string_list directories = {0};
    struct bytes cache = survey_read(survey, "/etc/ld.so.cache");
    const char *path;
    for (size_t at = 0; (path = bytes_string_at(cache, at)); at += strlen(path) + 1) {
        if (path[0] == '/' && strcmp(path_name(path), name) == 0)
            SURVEY_PUSH(survey, &directories, survey_parent(survey, path));
    }
    survey_expand(survey, "/", "lib/*-linux-gnu:usr/lib/*-linux-gnu:lib64:usr/lib64:lib:usr/lib",
                  &directories);
    return survey_find(survey, &directories, name);
}

const char *survey_windows_path(struct survey *survey, const char *path) {
    if (!path || !is_letter(path[0]) || path[1] != ':')
        return NULL;
    if (!system_is_windows)
        return survey_join(survey, survey_system_root(survey),
                           SURVEY_FORMAT(survey, "mnt/%c%s", to_lower(path[0]), path + 2));
    return strcmp(survey_system_root(survey), "/") == 0
               ? path
               : survey_join(survey, survey_system_root(survey), path + path_root_length(path));
}

const char *survey_location(struct survey *survey, const struct node *binary) {
    return survey->view ? survey_join(survey, "/", binary->location) : binary->location;
}

bool survey_is_environment(struct survey *survey, const char *directory) {
    return installation_is_in(system_of(survey), directory);
}

void survey_expand(struct survey *survey, const char *directory, const char *globs,
                   string_list *paths) {
    struct bytes rest = bytes_of_text(globs);
    struct bytes word;
    while (directory && !survey->failed && text_take_word(&rest, ":", &word)) {
        const char *glob = survey_copy(survey, word);
        string_list found = {0};
        survey_check(survey, system_of(survey)->expand(system_of(survey), &survey->pool, directory,
                                                       glob, &found, survey->error));
        FOR_EACH (path, &found)
            SURVEY_PUSH(survey, paths, *path);
    }
}

void survey_add_variable(struct survey *survey, const char *name, string_list *directories) {
    const char *value = survey_variable(survey, name);
    struct bytes rest = bytes_of_text(value ? value : "");
    struct bytes directory;
    while (path_take_listed(&rest, &directory))
        SURVEY_PUSH(survey, directories, survey_copy(survey, directory));
}

const char *survey_find(struct survey *survey, const string_list *directories, const char *name) {
    FOR_EACH (directory, directories) {
        const char *path = survey_join(survey, *directory, name);
        if (survey_info(survey, path).kind == FILE_REGULAR)
            return path;
    }
    return NULL;
}

struct bytes survey_read(struct survey *survey, const char *path) {
    struct error ignored;
    struct bytes text;
    struct mapping member;
    if (survey->view)
        return survey_map(survey, path, &member) ? member.bytes : bytes_of_text("");
    const struct node *root = &survey->input->root;
    bool read = survey->root ? file_info(path).size <= TEXT_SIZE_LIMIT &&
                                   file_read(&survey->pool, path, &text, &ignored)
                             : root->format && root->format->read &&
                                   root->format->read(root, &survey->pool, path, &text);
    return read ? text : bytes_of_text("");
}

const struct installed *survey_package(const struct survey *survey, const char *names,
                                       bool from_conda) {
    const struct installed *best = NULL;
    size_t best_place = SIZE_MAX;
    FOR_EACH (package, &survey->packages) {
        size_t place = catalog_place(names, package->name);
        if (package->from_conda == from_conda && place < best_place) {
            best = package;
            best_place = place;
        }
    }
    return best;
}

const char *survey_package_directory(struct survey *survey, const char *path) {
    const char *inner = NULL;
    for (const char *at = path; (at = strstr(at, "-packages/"));)
        inner = at += strlen("-packages/");
    FOR_EACH (site, &survey->sites) {
        if (!inner && (!**site || survey->root_is_site || !path_equal(*site, survey->root)))
            inner = **site ? path_beneath(*site, path) : path;
    }
    if (!inner)
        return NULL;
    struct bytes name = bytes_of(inner, strcspn(inner, path_separators));
    name.size = bytes_find(name, 0, bytes_of_text(".libs"));
    return survey_copy(survey, name);
}

bool survey_is_from_wheel(const char *path) {
    return path_matches(path, "*-packages/nvidia/*");
}

const char *survey_shown(const struct survey *survey, const char *path) {
    const char *inner = survey->root ? path_beneath(survey->root, path) : NULL;
    return inner ? inner : path;
}

struct finding survey_finding(struct survey *survey, const char *name, bool is_fault,
                              const struct arch *gpu) {
    struct finding finding = finding_start(survey->session, name, is_fault, survey->error);
    finding.report.effect = is_fault ? FATBIN_EFFECT_FAILS : FATBIN_EFFECT_UNSTATED;
    if (gpu)
        finding.report.target = finding_text(&finding, "%s", arch_name(*gpu).text);
    return finding;
}

void survey_report(struct survey *survey, struct finding *finding) {
    if (survey->view)
        finding_add_evidence(
            finding,
            "this is %s in the image %s, in whose build any command but fatpatch's belongs",
            survey->root, survey->file_system->name);
    survey_check(survey, finding_finish(finding, survey->input));
}
