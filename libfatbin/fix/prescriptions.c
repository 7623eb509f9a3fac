#include "fix/prescriptions.h"

#include "base/path.h"
#include "base/system.h"
#include "decide/requests.h"
#include "deliver/hooks.h"
#include "fix/fixing.h"
#include "formats/records/installation.h"
#include "tree/publish.h"

static bool is_ignored(const struct fixing *fixing, const char *name) {
    for (size_t i = 0; i < fixing->diagnosis->finding_count; i++) {
        const struct fatbin_finding *finding = fixing->diagnosis->findings[i];
        if (strcmp(finding->name, name) == 0)
            return finding->is_ignored;
    }
    return false;
}

/* Sets NULL if none of this machine's suits. */
static bool find_ptxas(struct session *session, struct demand demand, const char **path,
                       struct error *error) {
    struct toolchains toolchains = {.monitor = session->tree.monitor};
    struct choice choice = {0};
    bool found = toolchains_find(&toolchains, session->tree.options.ptxas, error) &&
                 (ptxas_choose(&toolchains, demand, &choice, error) ||
                  error->status == FATBIN_ERROR_TOOLCHAIN);
    *path =
        choice.ptxas ? pool_copy(&session->pool, bytes_of_text(choice.ptxas->path), error) : NULL;
    pool_free(&toolchains.pool);
    return found && (!choice.ptxas || *path);
}

static bool obtain_ptxas(struct session *session, struct prescription *prescription,
                         struct error *error) {
    if (!prescription->ptxas &&
        !find_ptxas(session, prescription->demand, &prescription->ptxas, error))
        return false;
    if (prescription->ptxas)
        return true;
    if (!fixing_fetch(session, wheel_bit(demand_wheel(prescription->demand)), error))
        return false;
    if (!fixing_is_real(session))
        return true;
    return find_ptxas(session, prescription->demand, &prescription->ptxas, error) &&
           (prescription->ptxas || FAIL_WITH(error, FATBIN_ERROR_TOOLCHAIN, "leave --ptxas out",
                                             "no ptxas suits the framework"));
}

/* It is a copy, so that the environment needs nothing outside itself, and gains no other program.
 */
static bool give_ptxas(struct session *session, struct prescription *prescription,
                       struct error *error) {
    struct fixing *fixing = session->state;
    struct pool *pool = &session->pool;
    const char *value = prescription->setting.value;
    const char *place = strstr(value, PRESCRIBED_DIRECTORY);
    if (!obtain_ptxas(session, prescription, error))
        return false;
    const char *inner = pool_format(pool, error, HOOKS_PTXAS "for-%s",
                                    prescription->setting.name[0] == 'T' ? "triton" : "xla");
    if (!inner)
        return false;
    prescription->setting.value =
        pool_format(pool, error, "%.*s" SETTING_ROOT "/%s%s", (int)(place - value), value, inner,
                    place + strlen(PRESCRIBED_DIRECTORY));
    const char *copy = pool_format(pool, error, "%s/%s/bin/ptxas%s", fixing->input->root.location,
                                   inner, system_program_suffix);
    const char *text =
        pool_format(session->report_pool, error, "copy a ptxas that knows %s into the environment",
                    arch_name((struct arch){.number = prescription->demand.target.number}).text);
    if (!prescription->setting.value || !copy || !fixing_add_measure(session, "copy", text, error))
        return false;
    if (!fixing_is_real(session))
        return true;
    struct output output = {prescription->ptxas, file_info(prescription->ptxas), copy};
    return output_copy(&output, &session->tree, error);
}

static bool add_setting(struct session *session, struct requests *requests,
                        const struct prescription *prescription, struct error *error) {
    struct fixing *fixing = session->state;
    struct setting setting = prescription->setting;
    const char *value = setting_expand(&session->pool, setting, "ENV", error);
    if (!value)
        return false;
    struct pool *pool = session->report_pool;
    const char *text =
        setting.kind == SETTING_IS
            ? pool_format(pool, error, "set %s to %s for this environment", setting.name, value)
            : pool_format(pool, error, "put %s %s on %s for this environment", value,
                          setting.kind == SETTING_STARTS_WITH ? "first" : "last", setting.name);
    return fixing_add_measure(session, "set", text, error) &&
           settings_add(&session->pool, &requests->settings, setting, error) &&
           VECTOR_PUSH(&session->pool, error, &fixing->cured_by_settings, prescription->finding);
}

/* Each GPU may have asked for the same. The newest comes last, and its ptxas knows the most. */
static bool is_asked_again(const struct prescriptions *all, const struct prescription *one) {
    for (const struct prescription *later = one + 1; later < all->list.items + all->list.count;
         later++) {
        if (strcmp(later->setting.name, one->setting.name) == 0 &&
            strcmp(later->setting.value, one->setting.value) == 0)
            return true;
    }
    return false;
}

static const char *apply(struct pool *pool, const struct setting *setting, const char *root,
                         const char *old, struct error *error) {
    const char *value = setting_expand(pool, *setting, root, error);
    if (!value || !old)
        return value;
    if (setting->kind == SETTING_IS)
        return old;
    bool starts = setting->kind == SETTING_STARTS_WITH;
    return pool_format(pool, error, "%s%s%s", starts ? value : old, path_list_separator,
                       starts ? old : value);
}

/* The shell that runs fix has not run the new hooks. A later variable replaces an earlier one. */
static bool list_variables(struct session *session, const setting_list *settings,
                           struct error *error) {
    struct fixing *fixing = session->state;
    struct pool *pool = session->report_pool;
    struct table values = {0};
    string_list variables = {0};
    FOR_EACH (setting, settings) {
        const char *old = table_get_text(&values, setting->name);
        const char *value = apply(pool, setting, fixing->input->root.location,
                                  old ? old : system_variable(setting->name), error);
        const char *variable =
            value ? pool_format(pool, error, "%s=%s", setting->name, value) : NULL;
        if (!variable || !table_put_text(pool, &values, setting->name, value, error) ||
            !VECTOR_PUSH(pool, error, &variables, variable))
            return false;
    }
    if (!VECTOR_PUSH(pool, error, &variables, NULL))
        return false;
    fixing->facts->variables = variables.items;
    return true;
}

bool prescriptions_follow(struct session *session, struct error *error) {
    struct fixing *fixing = session->state;
    struct input *input = fixing->input;
    struct requests requests;
    string_list stale = {0};
    if (!requests_read(&session->pool, input->root.location, &requests, error))
        return false;
    FOR_EACH (prescription, &fixing->prescriptions.list) {
        if (is_ignored(fixing, prescription->finding) ||
            is_asked_again(&fixing->prescriptions, prescription))
            continue;
        if (!installation_check_frozen(input, error))
            return false;
        if (prescription->demand.target.number && !give_ptxas(session, prescription, error))
            return false;
        if (!add_setting(session, &requests, prescription, error))
            return false;
    }
    if (!list_variables(session, &requests.settings, error))
        return false;
    if (!fixing->cured_by_settings.count)
        return true;
    /* A file that is in the way is found before anything is written. */
    if (!hooks_update(input, &requests.settings, false, &stale, error))
        return false;
    return !fixing_is_real(session) ||
           (requests_write(&session->pool, &requests, &session->tree, error) &&
            hooks_update(input, &requests.settings, true, &stale, error));
}
