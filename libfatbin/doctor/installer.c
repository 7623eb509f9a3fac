#include "doctor/installer.h"

#include "base/text.h"

static void add_step(struct survey *survey, struct finding *finding, const char *purpose,
                     const char *const *command, const string_list *packages) {
    string_list words = {0};
    for (; *command; command++)
        SURVEY_PUSH(survey, &words, *command);
    FOR_EACH (package, packages) {
        /* A version is an input's text. */
        if (!text_is_made_of(*package, "._-+<>=,*[]"))
            return;
        SURVEY_PUSH(survey, &words, *package);
    }
    if (!SURVEY_PUSH(survey, &words, NULL))
        return;
    if (survey->windows)
        finding_add_cmd_step(finding, purpose, words.items);
    else
        finding_add_step(finding, purpose, words.items);
}

static struct bytes read_in_root(struct survey *survey, const char *name) {
    return survey->root ? survey_read(survey, survey_join(survey, survey->root, name))
                        : bytes_of_text("");
}

/* On Linux the commands name the environment, which need not be the active one. */
static const char *find_python(struct survey *survey) {
    const char *python =
        survey->root && !survey->windows ? survey_join(survey, survey->root, "bin/python") : NULL;
    return python && survey_link_info(survey, python).kind != FILE_MISSING ? python : "python";
}

/* `uv run` undoes whatever is not in the project's lock file. */
static const char *find_uv_project(struct survey *survey) {
    const char *parent = survey_parent(survey, survey->root);
    return path_equal(path_name(survey->root), ".venv") &&
                   survey_info(survey, survey_join(survey, parent, "uv.lock")).kind == FILE_REGULAR
               ? parent
               : NULL;
}

/* pixi keeps a project's environments in .pixi/envs. `option` may be NULL. */
static bool add_if_by_pixi(struct survey *survey, struct finding *finding, const char *purpose,
                           const char *option, const string_list *packages) {
    if (!read_in_root(survey, "conda-meta/pixi").size)
        return false;
    const char *project = survey->root;
    for (int level = 0; level < 3; level++)
        project = survey_parent(survey, project);
    add_step(survey, finding, purpose,
             survey->windows
                 ? (const char *const[]){"pixi", "add", option, NULL}
                 : (const char *const[]){"pixi", "add", "--manifest-path", project, option, NULL},
             packages);
    return true;
}

void installer_add_wheels(struct survey *survey, struct finding *finding, const char *purpose,
                          const string_list *requirements) {
    if (add_if_by_pixi(survey, finding, purpose, "--pypi", requirements))
        return;
    const char *python = find_python(survey);
    bool by_uv = text_contains(read_in_root(survey, "pyvenv.cfg"), "\nuv = ");
    const char *project = by_uv ? find_uv_project(survey) : NULL;
    bool lacks_pip = survey->is_environment && !survey_package(survey, "pip", false) &&
                     !survey_package(survey, "pip", true);
    const char *const in_project[] = {"uv", "add", survey->windows ? NULL : "--project", project,
                                      NULL};
    const char *const with_uv[] = {"uv", "pip", "install", "--python", python, NULL};
    const char *const own_pip[] = {python, "-m", "pip", "install", NULL};
    const char *const other_pip[] = {"pip", "--python", python, "install", NULL};
    const char *const get_pip[] = {python, "-m", "ensurepip", NULL};
    /* pip takes only a path for another Python, and Debian's Python has no ensurepip. */
    bool by_other = lacks_pip && strchr(python, '/');
    if (lacks_pip && !by_uv && !by_other)
        add_step(survey, finding, "give the environment pip", get_pip, &(string_list){0});
    add_step(survey, finding, purpose,
             project    ? in_project
             : by_uv    ? with_uv
             : by_other ? other_pip
                        : own_pip,
             requirements);
}

/* The first command in its history, such as "# cmd: /usr/bin/micromamba create -n name". */
static const char *find_conda_tool(struct survey *survey) {
    struct bytes history = read_in_root(survey, "conda-meta/history");
    struct bytes program;
    struct bytes name = {0};
    if (!text_skip_past(&history, "# cmd: ") || !text_take_word(&history, WHITE_SPACE, &program))
        return "conda";
    for (struct bytes part; text_take_word(&program, "/\\", &part);)
        name = part;
    return text_take(&name, "micromamba") ? "micromamba"
           : text_take(&name, "mamba")    ? "mamba"
                                          : "conda";
}

void installer_add_conda(struct survey *survey, struct finding *finding, const char *purpose,
                         const string_list *specifications) {
    if (add_if_by_pixi(survey, finding, purpose, NULL, specifications))
        return;
    add_step(survey, finding, purpose,
             (const char *const[]){find_conda_tool(survey), "install", "-c", "conda-forge",
                                   survey->windows ? NULL : "-p", survey->root, NULL},
             specifications);
}

void installer_upgrade(struct survey *survey, struct finding *finding, const char *purpose,
                       const struct installed *package) {
    struct bytes version = bytes_of(package->version, strcspn(package->version, "+"));
    const char *later = SURVEY_FORMAT(survey, "%s>%.*s", package->name, TEXT_ARGUMENT(version));
    (package->from_conda ? installer_add_conda : installer_add_wheels)(survey, finding, purpose,
                                                                       ONLY(later));
}

/* From CUDA 13 on, the names no longer hold the major version. */
const char *installer_nvidia_wheel(struct survey *survey, const char *part, unsigned first,
                                   unsigned last) {
    unsigned major = version_major(first);
    return SURVEY_FORMAT(
        survey, "nvidia-%s%s>=%s,<%s", part,
        major < 13 ? SURVEY_FORMAT(survey, "-cu%u", major) : "", version_name(first).text,
        version_name(last && version_major(last) == major ? last + 1 : VERSION(major + 1, 0)).text);
}
