#include "package/unit.h"

#include "base/monitor.h"
#include "base/path.h"
#include "patch/apply.h"

/* TensorFlow's compressed SASS comes to about a fifth of its PTX. */
enum {
    PTX_BYTES_PER_SASS_BYTE = 4
};

bool unit_examine(struct unit *unit, const struct run *run, struct error *error) {
    for (const char *const *glob = run->options.excludes; glob && *glob; glob++)
        unit->excluded |= path_matches(unit->name, *glob);
    unit->action = unit->excluded ? FATBIN_EXCLUDED : FATBIN_UNCHANGED;
    unit->size_after = unit->content.bytes.size;
    unit->examined = binary_open(&unit->binary, unit->content.bytes, &run->binary_options, error) &&
                     plan_for_driver(&unit->plan, &unit->binary, &run->targets, error);
    return unit->examined;
}

static void warn_of_driver(const struct unit *unit, const struct run *run) {
    unsigned before = plan_oldest_driver(&unit->plan, false);
    unsigned after = plan_oldest_driver(&unit->plan, true);
    if (after > before)
        monitor_message(run->monitor, FATBIN_MESSAGE_WARNING,
                        "%s: the new code will need driver %u or later, which the file did not "
                        "need before; --driver VERSION limits the choice of ptxas",
                        unit->name, after);
}

static void warn_of_size(const struct unit *unit, const struct run *run) {
    const struct host *host = &unit->binary.host;
    uint64_t estimate = host->image_size;
    FOR_EACH (module, &unit->plan.modules) {
        uint64_t added = 0;
        for (size_t i = 0; i < run->targets.count; i++) {
            const struct job *job = plan_own_job(module, i);
            added += job ? job->ptx.plain_size / PTX_BYTES_PER_SASS_BYTE : 0;
        }
        if (added && module->container->section != host->vacated)
            added += module->container->bytes.size;
        estimate += added;
    }
    if (host->image_limit && estimate > host->image_limit / 6 * 5)
        monitor_message(run->monitor, FATBIN_MESSAGE_WARNING,
                        "%s: the result may take about %.1f GB in memory. Images near the limit of "
                        "%.1f GB may not load, and one past it will not be written; consider fewer "
                        "architectures",
                        unit->name, (double)estimate / 1e9, (double)host->image_limit / 1e9);
}

bool unit_plan_jobs(struct unit *unit, const struct run *run, struct error *error) {
    if (!unit_gains_code(unit))
        return true;
    if (!plan_toolchains(&unit->plan, &run->toolchains, error))
        return false;
    warn_of_driver(unit, run);
    warn_of_size(unit, run);
    return true;
}

bool unit_submit_jobs(struct unit *unit, struct run *run, struct error *error) {
    FOR_EACH (module, &unit->plan.modules) {
        for (size_t i = 0; i < run->targets.count && !unit->excluded; i++) {
            struct job *job = plan_own_job(module, i);
            if (job && !batch_add(&run->batch, job, error))
                return false;
        }
    }
    return true;
}

bool unit_gains_code(const struct unit *unit) {
    const struct plan *plan = &unit->plan;
    return !unit->excluded && (plan_has(plan, FATBIN_WILL_COMPILE) ||
                               plan_has(plan, FATBIN_COMPILED) || plan_has(plan, FATBIN_CACHED));
}

bool unit_write(struct unit *unit, const struct run *run, const char *scratch_directory,
                struct draft *draft, struct error *error) {
    struct apply_request request = {
        .binary = &unit->binary,
        .plan = &unit->plan,
        .store = &run->batch.store,
        .scratch_directory = scratch_directory,
        .monitor = run->monitor,
    };
    if (!patch_apply(&request, draft, error))
        return false;
    unit->size_after = draft_size(draft);
    return true;
}

void unit_close(struct unit *unit) {
    pool_free(&unit->plan.pool);
    binary_close(&unit->binary);
    file_unmap(&unit->content);
}
