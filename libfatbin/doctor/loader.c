#include "doctor/loader.h"

#include "base/system.h"
#include "base/text.h"
#include "doctor/environment.h"
#include "doctor/settings.h"
#include "doctor/shared_libraries.h"

/* Adds its DT_RUNPATH, or its DT_RPATH, if that is the one it has. */
static void add_own_path(struct survey *survey, const struct library *importer, bool runpath,
                         string_list *directories) {
    if (!importer->needs.search_path || importer->needs.yields_to_variable != runpath)
        return;
    struct bytes rest = bytes_of_text(importer->needs.search_path);
    struct bytes entry;
    while (text_take_word(&rest, ":", &entry)) {
        bool relative = text_take(&entry, "$ORIGIN") || text_take(&entry, "${ORIGIN}");
        SURVEY_PUSH(survey, directories,
                    SURVEY_FORMAT(survey, "%s%s",
                                  relative ? survey_parent(survey, importer->path) : "",
                                  survey_copy(survey, entry)));
    }
}

static struct library *read_python(struct survey *survey) {
    string_list programs = {0};
    survey_expand(survey, survey->root, "bin/python:bin/python3", &programs);
    const char *real = programs.count ? survey_resolve(survey, programs.items[0]) : NULL;
    return real ? shared_library_read(survey, real) : NULL;
}

static void add_unmarked(struct survey *survey, const library_list *libraries, library_list *list) {
    FOR_EACH (library, libraries) {
        if ((*library)->last_search != survey->search_count)
            SURVEY_PUSH(survey, list, *library);
        (*library)->last_search = survey->search_count;
    }
}

/* The importers, then the files that load them, and so on upwards. */
static library_list list_chain(struct survey *survey, const library_list *importers) {
    library_list chain = {0};
    survey->search_count++;
    add_unmarked(survey, importers, &chain);
    for (size_t i = 0; i < chain.count; i++)
        add_unmarked(survey, &chain.items[i]->loaders, &chain);
    return chain;
}

static bool imports(const struct library *library, const char *name) {
    FOR_EACH (each, &library->needs.libraries) {
        if (strcmp(*each, name) == 0)
            return true;
    }
    return false;
}

/* A file without a DT_RUNPATH inherits the DT_RPATH of all that led to it. A DT_RUNPATH serves only
 * its own file, but what that has loaded is not searched for again. */
static void add_elf_directories(struct survey *survey, const library_list *importers,
                                const char *name, string_list *directories) {
    library_list chain = list_chain(survey, importers);
    bool inherits = false;
    FOR_EACH (importer, importers)
        inherits |= !(*importer)->needs.yields_to_variable;
    FOR_EACH (library, &chain) {
        if (inherits || imports(*library, name))
            add_own_path(survey, *library, false, directories);
    }
    /* This is how a wheel finds conda's libraries. */
    if (inherits && survey->python)
        add_own_path(survey, survey->python, false, directories);
    survey_add_variable(survey, "LD_LIBRARY_PATH", directories);
    settings_add_directories(survey, "LD_LIBRARY_PATH", SETTING_ENDS_WITH, directories);
    for (size_t i = 0; i < chain.count; i++) {
        if (i < importers->count || imports(chain.items[i], name))
            add_own_path(survey, chain.items[i], true, directories);
    }
}

static void add_windows_directories(struct survey *survey, const library_list *importers,
                                    string_list *directories) {
    library_list chain = list_chain(survey, importers);
    FOR_EACH (library, &chain)
        SURVEY_PUSH(survey, directories, survey_parent(survey, (*library)->path));
    SURVEY_PUSH(survey, directories, survey->root);
    /* These come before PATH, so a DLL that was once copied there hides the environment's. */
    if (survey->is_local)
        survey_expand(survey, survey_windows_path(survey, survey_variable(survey, "SystemRoot")),
                      "System32:System:.", directories);
    FOR_EACH (directory, &survey->program_path)
        SURVEY_PUSH(survey, directories, *directory);
    /* delvewheel makes a package add this one as it is imported. */
    FOR_EACH (site, &survey->sites)
        survey_expand(survey, *site, "*.libs", directories);
}

/* Windows ignores case, which the file system here may not. */
static const char *glob_for(struct survey *survey, const char *name) {
    struct buffer glob = {.pool = &survey->pool, .error = survey->error};
    for (; *name; name++) {
        if (survey->windows && is_letter(*name))
            buffer_format(&glob, "[%c%c]", to_lower(*name), to_lower(*name) - 'a' + 'A');
        else
            buffer_format(&glob, "%c", *name);
    }
    survey_check(survey, !glob.failed);
    return buffer_text(&glob);
}

static const char *resolve(struct survey *survey, const string_list *directories,
                           const char *name) {
    const char *path = survey_find(survey, directories, name);
    if (!path && survey->is_local)
        path = survey_system_library(survey, name);
    /* The environment's own directories may be on a file system that minds case. */
    string_list matches = {0};
    FOR_EACH (directory, directories) {
        if (!path && survey->windows &&
            path_beneath(survey->root, survey_join(survey, *directory, name)))
            survey_expand(survey, *directory, glob_for(survey, name), &matches);
    }
    if (!path && !matches.count)
        return NULL;
    path = path ? path : matches.items[0];
    /* Without the ".." of a search path, but under the name that was asked for. */
    const char *directory = survey_resolve(survey, survey_parent(survey, path));
    return directory ? survey_join(survey, directory, path_name(path)) : path;
}

const char *loader_resolve(struct survey *survey, const library_list *importers, const char *name) {
    string_list directories = {0};
    if (survey->root && survey->windows)
        add_windows_directories(survey, importers, &directories);
    else if (survey->root)
        add_elf_directories(survey, importers, name, &directories);
    return resolve(survey, &directories, name);
}

static void add_toolkits(struct survey *survey, string_list *places) {
    for (size_t i = 0; survey->is_local && i < 2; i++)
        survey_expand(survey, survey_variable(survey, i ? "CUDA_PATH" : "CUDA_HOME"),
                      survey->windows ? "bin:bin/x64" : "lib64:lib", places);
    const char *programs =
        survey->is_local ? survey_variable(survey, "ProgramFiles") : "C:/Program Files";
    if (survey->windows)
        survey_expand(
            survey, survey_windows_path(survey, programs),
            "NVIDIA GPU Computing Toolkit/CUDA/*/bin:NVIDIA GPU Computing Toolkit/CUDA/*/bin/x64",
            places);
    else
        survey_expand(survey, survey_system_root(survey),
                      "usr/local/cuda*/lib64:usr/local/cuda*/lib:opt/cuda/lib64", places);
}

static void list_places(struct survey *survey) {
    string_list *places = &survey->places;
    SURVEY_PUSH(survey, places, survey->root);
    survey_expand(survey, survey->root, "lib:lib64:bin:Library/bin:targets/*/lib", places);
    FOR_EACH (site, &survey->sites)
        survey_expand(survey, *site,
                      "nvidia/*/lib:nvidia/*/bin:nvidia/*/bin/*/:*/lib:*/lib64:*/bin:*.libs",
                      places);
    FOR_EACH (library, &survey->libraries) {
        const char *place = (*library)->nvidia ? survey_parent(survey, (*library)->path) : NULL;
        if (place && places->count && !path_equal(place, places->items[places->count - 1]))
            SURVEY_PUSH(survey, places, place);
    }
    survey->own_place_count = places->count;
    add_toolkits(survey, places);
}

string_list loader_find_all(struct survey *survey, const char *globs, bool own) {
    string_list found = {0};
    string_list matches = {0};
    for (size_t i = 0; i < (own ? survey->own_place_count : survey->places.count); i++)
        survey_expand(survey, survey->places.items[i], globs, &matches);
    FOR_EACH (match, &matches) {
        struct file_info info = survey_info(survey, *match);
        bool is_new = info.kind == FILE_REGULAR;
        FOR_EACH (earlier, &found)
            is_new = is_new && !file_is_same(info, survey_info(survey, *earlier));
        if (is_new)
            SURVEY_PUSH(survey, &found, *match);
    }
    return found;
}

const char *loader_find_stray(struct survey *survey, const char *name) {
    string_list strays = loader_find_all(survey, glob_for(survey, name), false);
    return strays.count ? strays.items[0] : NULL;
}

void loader_survey(struct survey *survey) {
    struct table by_name = {0};
    if (!survey->root)
        return;
    survey->python = read_python(survey);
    list_places(survey);
    FOR_EACH (library, &survey->libraries)
        survey_check(survey, table_put_text(&survey->pool, &by_name, path_name((*library)->path),
                                            *library, survey->error));
    FOR_EACH (library, &survey->libraries) {
        FOR_EACH (name, &(*library)->needs.libraries) {
            struct library *loaded = table_get_text(&by_name, *name);
            if (loaded)
                SURVEY_PUSH(survey, &loaded->loaders, *library);
        }
    }
}
