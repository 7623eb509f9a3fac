#include "doctor/environment.h"

#include "base/system.h"
#include "base/text.h"
#include "doctor/frameworks.h"
#include "doctor/images.h"
#include "doctor/settings.h"

static bool has_match(struct survey *survey, const char *globs) {
    string_list paths = {0};
    survey_expand(survey, survey->root, globs, &paths);
    return paths.count > 0;
}

static bool is_for_windows(struct survey *survey) {
    ptrdiff_t lead = 0;
    FOR_EACH (binary, &survey->binaries) {
        const char *format = object_format_name(&gpu_file_of(*binary)->task->binary.object);
        lead += (strcmp(format, "pe") == 0) - (strcmp(format, "elf") == 0);
    }
    return lead                ? lead > 0
           : system_is_windows ? !has_match(survey, "bin/python")
                               : has_match(survey, "python.exe:Scripts/python.exe");
}

static void add_site(struct survey *survey, const char *path) {
    const char *real = survey_resolve(survey, path);
    FOR_EACH (site, &survey->sites) {
        if (real && path_equal(*site, real))
            return;
    }
    if (real)
        SURVEY_PUSH(survey, &survey->sites, real);
}

static void find_sites(struct survey *survey) {
    string_list paths = {0};
    survey_expand(survey, survey->root,
                  "lib*/python*/*-packages:Lib/site-packages:"
                  "usr/local/lib*/python*/*-packages:usr/lib*/python*/*-packages",
                  &paths);
    /* A frozen application, or an image's root, keeps its packages elsewhere. */
    FOR_EACH (binary, &survey->binaries) {
        const char *site = frameworks_site_of(survey, *binary);
        if (site)
            add_site(survey, site);
    }
    FOR_EACH (path, &paths)
        add_site(survey, *path);
    add_site(survey, survey->root);
}

/* Removes what follows the last dash, and the dash. */
static struct bytes take_last_part(struct bytes *text) {
    size_t start = text->size;
    while (start && text->data[start - 1] != '-')
        start--;
    struct bytes part = bytes_from(*text, start);
    text->size = start ? start - 1 : 0;
    return part;
}

/* The stem is NAME-VERSION, and for conda NAME-VERSION-BUILD. */
static void add_package(struct survey *survey, struct bytes stem, const char *record,
                        bool from_conda) {
    if (from_conda)
        take_last_part(&stem);
    const char *version = survey_copy(survey, take_last_part(&stem));
    char *name = pool_copy(&survey->pool, stem, survey->error);
    for (char *letter = name; letter && *letter; letter++)
        *letter = to_lower(*letter == '_' ? '-' : *letter);
    SURVEY_PUSH(survey, &survey->packages,
                (struct installed){survey_keep(survey, name), version, record, from_conda});
}

static void list_packages(struct survey *survey) {
    string_list paths = {0};
    survey_expand(survey, survey->root, "conda-meta/*.json", &paths);
    FOR_EACH (path, &paths)
        add_package(survey, bytes_of_text(path_name(*path)), *path, true);
    paths.count = 0;
    FOR_EACH (site, &survey->sites)
        survey_expand(survey, *site, "*.dist-info", &paths);
    FOR_EACH (path, &paths) {
        const char *name = path_name(*path);
        add_package(survey, bytes_of(name, strlen(name) - strlen(".dist-info")),
                    survey_join(survey, *path, "METADATA"), false);
    }
}

static void add_programs(struct survey *survey) {
    if (survey->windows && survey->conda)
        SURVEY_PUSH(survey, &survey->program_path, survey->root);
    survey_expand(survey, survey->root,
                  !survey->windows ? "bin"
                  : survey->conda  ? "Library/bin:Scripts:bin"
                                   : "Scripts",
                  &survey->program_path);
}

/* Our PATH is not Windows's, but WSL appends that one to it. */
static void find_foreign_path(struct survey *survey) {
    add_programs(survey);
    const char *drives = survey_join(survey, survey_system_root(survey), "mnt");
    string_list ours = {0};
    survey_add_variable(survey, "PATH", &ours);
    FOR_EACH (directory, &ours) {
        const char *drive = path_beneath(drives, *directory);
        if (drive && is_letter(drive[0]) && drive[1] == '/')
            survey->sees_search_paths = SURVEY_PUSH(survey, &survey->program_path, *directory);
    }
}

/* Activation puts the environment's programs first, but the user may have put more before them. */
static void find_local_path(struct survey *survey) {
    string_list ours = {0};
    survey_add_variable(survey, "PATH", &ours);
    struct file_info programs =
        survey_info(survey, survey_join(survey, survey->root, survey->windows ? "Scripts" : "bin"));
    bool active = false;
    FOR_EACH (directory, &ours)
        active |= file_is_same(survey_info(survey, *directory), programs);
    if (!active)
        add_programs(survey);
    survey_add_variable(survey, "PATH", &survey->program_path);
    survey->sees_search_paths = true;
}

/* Activation may extend the search paths, and its scripts cannot be run. */
static bool activation_is_unseen(struct survey *survey) {
    const char *active = survey_variable(survey, "CONDA_PREFIX");
    if (survey->is_local && active &&
        file_is_same(survey_info(survey, active), survey_info(survey, survey->root)))
        return false;
    string_list scripts = {0};
    survey_expand(survey, survey->root,
                  survey->windows ? "etc/conda/activate.d/*.bat"
                                  : "etc/conda/activate.d/*.sh:conda-meta/state",
                  &scripts);
    FOR_EACH (script, &scripts) {
        if (!text_starts_with(path_name(*script), "fatpatch.") &&
            text_contains(survey_read(survey, *script),
                          survey->windows ? "%PATH%" : "LD_LIBRARY_PATH"))
            return true;
    }
    return false;
}

static void survey_directory(struct survey *survey) {
    survey->conda = has_match(survey, "conda-meta");
    find_sites(survey);
    list_packages(survey);
    settings_survey(survey);
    settings_add_directories(survey, "PATH", SETTING_STARTS_WITH, &survey->program_path);
    if (survey->is_local)
        find_local_path(survey);
    else
        find_foreign_path(survey);
    settings_add_directories(survey, "PATH", SETTING_ENDS_WITH, &survey->program_path);
    survey->sees_search_paths &= !activation_is_unseen(survey);
    survey->root_is_site = has_match(survey, "*.dist-info");
    survey->sees_all_packages =
        survey->is_environment && !survey_variable(survey, "PYTHONPATH") &&
        !text_contains(survey_read(survey, survey_join(survey, survey->root, "pyvenv.cfg")),
                       "include-system-site-packages = true");
}

void environment_survey(struct survey *survey) {
    const struct input *input = survey->input;
    if (!survey->view && node_is_directory(&input->root) &&
        input->root.format != &image_layout_format)
        survey->root = input->root.location;
    survey->is_environment = survey->view ? survey_is_environment(survey, survey->root)
                                          : input->root.format == &environment_format;
    survey->windows = !survey->view && is_for_windows(survey);
    survey->is_local = survey->view || (survey->root && survey->windows == system_is_windows);
    if (survey->root) {
        bool sees_variables = !survey->view || images_read_variables(survey);
        survey_directory(survey);
        survey->sees_search_paths &= sees_variables;
    } else if (format_is_package(input->root.format)) {
        const struct package *package = &input->root.package;
        add_package(survey, bytes_of_text(package->stem), package->record,
                    input->root.format == &conda_format);
        if (input->root.format == &wheel_format)
            SURVEY_PUSH(survey, &survey->sites, "");
    }

    survey->driver = survey->session->tree.options.oldest_driver;
    survey->driver_source = "given with --driver";
    if (!survey->driver && survey->is_local && !survey->view) {
        survey->driver = driver_of_this_machine(&survey->pool);
        survey->driver_source = "loaded on this machine; --driver names another";
    }
}
