/* Python is not run, so this follows the rules of its `site` module and of the distributions. */
#include "formats/records/base_environment.h"

#include "base/file.h"
#include "base/path.h"
#include "base/system.h"
#include "base/text.h"

#define SETTINGS_NAME "pyvenv.cfg"

struct search {
    struct pool *pool;
    const char *python; /* Such as "python3.12", or a glob where the venv does not tell. */
    string_list *places;
    bool has_base;
};

static struct bytes trimmed(struct bytes text) {
    while (text.size && is_one_of(text.data[0], WHITE_SPACE))
        text = bytes_from(text, 1);
    while (text.size && is_one_of(text.data[text.size - 1], WHITE_SPACE))
        text.size--;
    return text;
}

static bool is_in_any_case(struct bytes text, const char *lower) {
    bool is = text.size == strlen(lower);
    for (size_t i = 0; is && i < text.size; i++)
        is = to_lower(text.data[i]) == lower[i];
    return is;
}

/* Empty if it is not set. */
static struct bytes setting_of(struct bytes settings, const char *key) {
    struct bytes value = {0};
    for (struct bytes line; text_take_word(&settings, "\r\n", &line);) {
        size_t sign = bytes_find(line, 0, bytes_of_text("="));
        if (is_in_any_case(trimmed(bytes_of(line.data, sign)), key))
            value = trimmed(bytes_from(line, sign + 1));
    }
    return value;
}

static bool read_settings(struct pool *pool, const char *venv, struct bytes *settings,
                          struct error *error) {
    const char *path = path_join(pool, venv, SETTINGS_NAME, error);
    *settings = (struct bytes){0};
    if (path && file_info(path).kind == FILE_REGULAR && file_may_be_read(path))
        return file_read(pool, path, settings, error);
    return path != NULL;
}

bool base_environment_find_if_used(const char *venv, bool *is_used, struct error *error) {
    struct pool pool = {0};
    struct bytes settings;
    bool is_read = read_settings(&pool, venv, &settings, error);
    *is_used =
        is_read && is_in_any_case(setting_of(settings, "include-system-site-packages"), "true");
    pool_free(&pool);
    return is_read;
}

static bool add_matches(struct search *search, const char *root, const char *before,
                        const char *after, struct error *error) {
    const char *glob = pool_format(search->pool, error, "%s/%s/%s", before, search->python, after);
    return glob && path_expand(search->pool, root, glob, search->places, error);
}

static bool add_prefix(struct search *search, const char *prefix, struct error *error) {
    /* Debian and Fedora keep what pip installs under local/. */
    static const char *const libraries[] = {"lib", "lib64", "local/lib", "local/lib64"};
    /* conda's packages load libraries from these. */
    static const char *const of_conda[] = {"lib", "Library"};
    struct pool *pool = search->pool;
    string_list *places = search->places;
    size_t count = places->count;
    const char *conda_meta = path_join(pool, prefix, "conda-meta", error);
    if (!conda_meta)
        return false;
    bool is_conda = file_info(conda_meta).kind == FILE_DIRECTORY;
    for (size_t i = 0; is_conda && i < COUNT_OF(of_conda); i++) {
        if (!path_expand(pool, prefix, of_conda[i], places, error))
            return false;
    }
    for (size_t i = 0; i < COUNT_OF(libraries); i++) {
        if (!add_matches(search, prefix, libraries[i], "*-packages", error))
            return false;
    }
    if (!path_expand(pool, prefix, "lib/python3/dist-packages", places, error) ||
        !path_expand(pool, prefix, "Lib/site-packages", places, error))
        return false;
    search->has_base |= places->count > count;
    return true;
}

/* On Windows the interpreter lies in the prefix itself, and elsewhere in its bin/. */
static bool add_home(struct search *search, const char *home, struct error *error) {
    if (strcmp(path_name(home), "bin") != 0)
        return add_prefix(search, home, error);
    const char *prefix = path_parent(search->pool, home, error);
    return prefix && add_prefix(search, prefix, error);
}

/* `home` may hold only a link to the interpreter, as ~/.local/bin does. */
static bool add_real_home(struct search *search, const char *venv, struct error *error) {
    const char *link = path_join(search->pool, venv, "bin/python", error);
    const char *real;
    if (!link || !path_resolve_if_there(search->pool, link, &real, error))
        return false;
    if (!real || path_beneath(venv, real))
        return true;
    const char *home = path_parent(search->pool, real, error);
    return home && add_home(search, home, error);
}

static bool add_users(struct search *search, struct bytes version, struct error *error) {
    struct pool *pool = search->pool;
    const char *base = system_variable("PYTHONUSERBASE");
    const char *home = system_variable(system_is_windows ? "APPDATA" : "HOME");
    if (system_variable("PYTHONNOUSERSITE") || (!base && !home))
        return true;
    if (!base && !(base = path_join(pool, home, system_is_windows ? "Python" : ".local", error)))
        return false;
    if (!system_is_windows)
        return add_matches(search, base, "lib", "site-packages", error);
    unsigned minor;
    if (!text_take(&version, "3.") || !text_take_number(&version, &minor))
        return true;
    const char *glob = pool_format(pool, error, "Python3%u/site-packages", minor);
    return glob && path_expand(pool, base, glob, search->places, error);
}

bool base_environment_list_places(struct pool *pool, const char *venv, string_list *places,
                                  struct error *error) {
    struct search search = {pool, "python*", .places = places};
    struct bytes settings;
    string_list own = {0};
    if (!read_settings(pool, venv, &settings, error) ||
        !path_expand(pool, venv, "lib/*/site-packages", &own, error))
        return false;
    if (own.count == 1) {
        const char *library = path_parent(pool, own.items[0], error);
        if (!library)
            return false;
        search.python = path_name(library);
    }
    const char *home = pool_copy(pool, setting_of(settings, "home"), error);
    if (!home || !add_real_home(&search, venv, error))
        return false;
    if (!search.has_base && path_root_length(home) && !add_home(&search, home, error))
        return false;
    struct bytes version = setting_of(settings, "version");
    if (!add_users(&search, version.size ? version : setting_of(settings, "version_info"), error))
        return false;
    return search.has_base ||
           FAIL_WITH(error, FATBIN_ERROR_UNSUPPORTED,
                     "run fatpatch where that Python is installed, or pass this file over with "
                     "--exclude",
                     "the venv also uses the packages of the Python in '%s', which were not found",
                     home);
}
