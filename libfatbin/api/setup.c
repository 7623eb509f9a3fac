#include "api/setup.h"

#include "base/system.h"
#include "compile/cache.h"

enum {
    JOB_LIMIT = 4096
};

#define KNOWN_FLAGS                                                                                \
    (FATBIN_DRY_RUN | FATBIN_STRICT | FATBIN_NO_CACHE | FATBIN_COPY_UNCHANGED |                    \
     FATBIN_DROP_SIGNATURE)

/* An older caller's struct is shorter. A newer one's is longer, and may only leave the rest zero.
 */
static bool copy_options(const struct fatbin_options *given, struct fatbin_options *options,
                         struct error *error) {
    if (!given || given->size < offsetof(struct fatbin_options, output))
        return FAIL(error, FATBIN_ERROR_USAGE,
                    "options.size must be sizeof(struct fatbin_options)");
    memcpy(options, given, MIN(given->size, sizeof *options));
    if (!bytes_are_zero(bytes_from(bytes_of(given, given->size), sizeof *options)) ||
        (options->flags & ~(uint64_t)KNOWN_FLAGS))
        return FAIL(error, FATBIN_ERROR_USAGE, "an option is set that libfatbin %s does not know",
                    fatbin_version());
    return true;
}

static bool fill_in_defaults(struct run *run, struct error *error) {
    struct fatbin_options *options = &run->options;
    options->jobs = options->jobs ? MIN(options->jobs, JOB_LIMIT) : system_cores();
    run->toolchains.oldest_driver = options->oldest_driver;
    run->binary_options = (struct binary_options){
        .loaders = options->loaders,
        .threads = options->jobs,
        .drop_signature = run_has_flag(run, FATBIN_DROP_SIGNATURE),
    };
    if (!run_has_flag(run, FATBIN_NO_CACHE))
        return cache_locate(&run->pool, options->cache_dir, &options->cache_dir, error);
    options->cache_dir = NULL;
    return true;
}

bool run_set_up(struct run *run, const char *const *paths, const struct fatbin_options *options,
                struct error *error) {
    run->monitor = &run->options.callbacks;
    loader_list checked_loaders = {0};
    if (!copy_options(options, &run->options, error) ||
        !targets_parse(&run->pool, run->options.targets ? run->options.targets : "", &run->targets,
                       error) ||
        !loaders_make(&run->pool, run->options.loaders, &checked_loaders, error) ||
        !fill_in_defaults(run, error))
        return false;
    if (run->options.output && !run->options.output[0])
        return FAIL(error, FATBIN_ERROR_USAGE, "the output path is empty");
    for (; paths && *paths; paths++) {
        if (!VECTOR_PUSH(&run->pool, error, &run->inputs, (struct input){.path = *paths}))
            return false;
    }
    return run->inputs.count || FAIL(error, FATBIN_ERROR_USAGE, "no file was given");
}

void run_close(struct run *run) {
    batch_close(&run->batch);
    FOR_EACH (input, &run->inputs)
        input_close(input);
    pool_free(&run->toolchains.pool);
    pool_free(&run->pool);
}

const char *fatbin_version(void) {
    return FATBIN_VERSION;
}
