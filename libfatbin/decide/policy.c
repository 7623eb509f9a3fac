#include "decide/policy.h"

#include "base/path.h"
#include "fatbin/release.h"
#include "formats/records/installation.h"

unsigned policy_driver(struct policy *policy, bool is_in_place) {
    unsigned given = policy->tree->options.oldest_driver;
    if (given || !(policy->asked.is_native || is_in_place))
        return given;
    if (!policy->has_sought_driver) {
        struct pool pool = {0};
        policy->own_driver = driver_of_this_machine(&pool);
        policy->has_sought_driver = true;
        pool_free(&pool);
    }
    return policy->own_driver;
}

bool input_is_in_place(const struct input *input) {
    return !input->source.output_dir && !input->is_earlier_output &&
           !format_is_package(input->root.format);
}

bool input_find_store_root(struct input *input, const char **root, struct error *error) {
    const char *path = input->root.location;
    *root = file_info(path).kind == FILE_DIRECTORY ? path : NULL;
    for (const char *last = ""; strcmp(path, last) != 0;) {
        const char *store = path_join(&input->pool, path, SIDECAR_DIRECTORY, error);
        if (!store)
            return false;
        if (file_info(store).kind == FILE_DIRECTORY || installation_is_environment(path)) {
            *root = path;
            return true;
        }
        last = path;
        path = path_parent(&input->pool, path, error);
        if (!path)
            return false;
    }
    return true;
}

bool policy_refuse_store_with_output(struct error *error) {
    return FAIL_WITH(error, FATBIN_ERROR_USAGE,
                     "leave -o out; or leave out --sidecar and --include-nvidia, and then fill the "
                     "store from the output",
                     "a sidecar store serves the files that it was made from, and not their copies "
                     "under -o");
}
