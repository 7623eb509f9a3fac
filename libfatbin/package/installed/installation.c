#include "package/installed/installation.h"

#include "package/kinds.h"

static bool find_environment_around(struct input *input, const char **root, struct error *error) {
    for (const char *path = input->real_path;;) {
        const char *parent = path_parent(&input->pool, path, error);
        bool is_environment;
        if (!parent || !kind_is_environment(parent, &is_environment, error))
            return false;
        if (is_environment)
            *root = parent;
        if (is_environment || strcmp(parent, path) == 0)
            return true;
        path = parent;
    }
}

/* Only the input itself has been walked, so look where installers put them. */
static bool add_python_records(struct installation *installation, struct pool *pool,
                               struct error *error) {
    string_list found = {0};
    if (!path_expand_strictly(pool, installation->root,
                              "lib*/python*/site-packages/*.dist-info/RECORD", &found, error) ||
        !path_expand_strictly(pool, installation->root, "Lib/site-packages/*.dist-info/RECORD",
                              &found, error))
        return false;
    FOR_EACH (path, &found) {
        const char *real;
        if (!path_resolve_if_there(pool, *path, &real, error))
            return false;
        if (real && path_beneath(installation->root, real) &&
            !VECTOR_PUSH(pool, error, &installation->python_records, real))
            return false;
    }
    return true;
}

bool installation_find(struct installation *installation, struct input *input,
                       const struct run *run, struct error *error) {
    const char *own = input->info.kind == FILE_DIRECTORY ? input->real_path : NULL;
    installation->root = own;
    if (input->output_dir || !run_writes(run))
        return true;
    if (input->kind != &environment_kind &&
        !find_environment_around(input, &installation->root, error))
        return false;
    if (!installation->root)
        return true;
    if (installation->root != own && !add_python_records(installation, &input->pool, error))
        return false;

    const char *marker = path_join(&input->pool, installation->root, "conda-meta/frozen", error);
    if (!marker)
        return false;
    installation->frozen =
        file_info(marker).kind != FILE_MISSING && !run_has_flag(run, FATBIN_OVERRIDE_FROZEN);
    return !installation->frozen || !input_changes(input) ||
           FAIL(
               error, FATBIN_ERROR_USAGE,
               "the environment is frozen (%s); write the patched files elsewhere with -o, or give "
               "--override-frozen",
               marker);
}
