#include "doctor/settings.h"

#include "base/system.h"
#include "decide/requests.h"
#include "deliver/hooks.h"

static bool takes_hooks(const struct survey *survey) {
    return survey->is_environment && !survey->view;
}

static const char *expand(struct survey *survey, const struct setting *setting) {
    const char *value = setting_expand(&survey->pool, *setting, survey->root, survey->error);
    const char *on_drive = survey->windows ? survey_windows_path(survey, value) : NULL;
    return on_drive ? on_drive : survey_keep(survey, value);
}

/* Settings whose hooks have been lost do nothing. A record that cannot be read is status's affair.
 */
void settings_survey(struct survey *survey) {
    struct requests requests;
    string_list stale = {0};
    struct error fault;
    if (!takes_hooks(survey))
        return;
    bool is_read = requests_read(&survey->pool, survey->root, &requests, &fault) &&
                   (!requests.settings.count ||
                    hooks_update(survey->input, &requests.settings, false, &stale, &fault));
    if (!is_read || stale.count)
        return;
    survey->settings = requests.settings;
    FOR_EACH (setting, &survey->settings) {
        if (setting->kind == SETTING_IS && !survey_variable(survey, setting->name))
            SURVEY_PUSH(survey, &survey->variables,
                        SURVEY_FORMAT(survey, "%s=%s", setting->name, expand(survey, setting)));
    }
}

void settings_add_directories(struct survey *survey, const char *name, enum setting_kind kind,
                              string_list *directories) {
    size_t count = survey->settings.count;
    for (size_t i = 0; i < count; i++) {
        const struct setting *setting =
            &survey->settings.items[kind == SETTING_STARTS_WITH ? count - 1 - i : i];
        if (setting->kind == kind && strcmp(setting->name, name) == 0)
            SURVEY_PUSH(survey, directories, expand(survey, setting));
    }
}

const char *settings_value(struct survey *survey, const char *name) {
    string_list values = {0};
    settings_add_directories(survey, name, SETTING_IS, &values);
    return values.count ? values.items[0] : NULL;
}

static void offer(struct survey *survey, struct prescription prescription) {
    struct prescriptions *all = survey->session->state;
    const char *name = prescription.setting.name;
    const char *own = survey->is_local ? system_variable(name) : NULL;
    const char *ours = settings_value(survey, name);
    bool is_users = own && !(ours && strcmp(own, ours) == 0);
    if (!takes_hooks(survey) || (prescription.setting.kind == SETTING_IS && is_users))
        return;
    const char **texts[] = {&prescription.setting.value, &prescription.ptxas};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        if (*texts[i])
            *texts[i] =
                survey_keep(survey, pool_copy(all->pool, bytes_of_text(*texts[i]), survey->error));
    }
    survey_check(survey, VECTOR_PUSH(all->pool, survey->error, &all->list, prescription));
}

void settings_offer_value(struct survey *survey, const struct finding *finding, const char *name,
                          const char *value) {
    offer(survey,
          (struct prescription){finding->report.name, .setting = {name, SETTING_IS, value}});
}

/* A hook for Windows turns them back. */
static const char *with_slashes(struct survey *survey, const char *path) {
    char *copy = pool_copy(&survey->pool, bytes_of_text(path), survey->error);
    for (char *slash = copy; slash && (slash = strchr(slash, '\\'));)
        *slash = '/';
    return survey_keep(survey, copy);
}

/* As the environment's own system names it; NULL if that cannot be told. */
static const char *name_directory(struct survey *survey, const char *directory) {
    const char *inner = path_beneath(survey->root, directory);
    if (inner || path_equal(survey->root, directory))
        return SURVEY_FORMAT(survey, SETTING_ROOT "%s%s", inner ? "/" : "", inner ? inner : "");
    if (survey->is_local)
        return survey->windows ? with_slashes(survey, directory) : directory;
    inner = path_beneath(survey_windows_path(survey, "C:"), directory);
    return inner ? SURVEY_FORMAT(survey, "C:/%s", inner) : NULL;
}

/* They come last, so that what the user has put there wins. */
void settings_offer_directories(struct survey *survey, const struct finding *finding,
                                const string_list *directories) {
    string_list names = {0};
    FOR_EACH (directory, directories) {
        const char *name = name_directory(survey, *directory);
        if (!name || !setting_is_plain(name) || (!survey->windows && strchr(name, ':')))
            return;
        SURVEY_PUSH(survey, &names, name);
    }
    FOR_EACH (name, &names) {
        struct setting setting = {survey->windows ? "PATH" : "LD_LIBRARY_PATH", SETTING_ENDS_WITH,
                                  *name};
        offer(survey, (struct prescription){finding->report.name, .setting = setting});
    }
}

/* We can fetch and judge only a ptxas for the system that we run on. */
void settings_offer_ptxas(struct survey *survey, const struct finding *finding,
                          struct setting setting, struct demand demand, const char *found) {
    if (survey->is_local && (found || demand_wheel(demand)))
        offer(survey, (struct prescription){finding->report.name, setting, demand, found});
}
