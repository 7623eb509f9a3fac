#include "commands/pack/packing.h"

#include "base/monitor.h"
#include "commands/pack/front_end.h"
#include "commands/pack/libdevice.h"
#include "decide/decision.h"
#include "fatbin/ptx.h"

static bool add_ir(struct packing *packing, const char *path, struct error *error) {
    FOR_EACH (earlier, &packing->ir_paths) {
        if (file_is_same(file_info(*earlier), file_info(path)))
            return true;
    }
    return VECTOR_PUSH(&packing->session->pool, error, &packing->ir_paths, path);
}

static bool read_one(struct packing *packing, const char *path, struct error *error) {
    struct pool *pool = &packing->session->pool;
    struct bytes content;
    if (!monitor_continue(packing->session->tree.monitor, error) ||
        !file_read(pool, path, &content, error))
        return false;
    if (content_is_cubin(content) || content_is_ptx(content))
        return variants_add(pool, &packing->variants, path, content, error);
    if (content_is_ir(content))
        return add_ir(packing, path, error);
    return fatbin_starts_at(content) ? FAIL_WITH(error, FATBIN_ERROR_UNSUPPORTED,
                                                 "add-arch adds to one, and extract takes it apart",
                                                 "%s: it is a fatbin already", path)
                                     : FAIL_WITH(error, FATBIN_ERROR_UNSUPPORTED,
                                                 "compile source code first, such as with 'clang "
                                                 "--cuda-device-only -emit-llvm -c' or 'nvcc -ptx'",
                                                 "%s: not LLVM IR, PTX or a cubin", path);
}

bool packing_read(struct packing *packing, struct error *error) {
    FOR_EACH (path, &packing->session->paths) {
        if (!read_one(packing, *path, error))
            return false;
    }
    return true;
}

const struct variant *packing_choose(const struct packing *packing, enum entry_kind kind,
                                     struct arch target) {
    const struct variant *best = NULL;
    FOR_EACH (variant, &packing->variants) {
        struct arch arch = variant->entry.arch;
        /* sm_110 is sm_101 by another name, but no ptxas knows both. */
        bool serves = kind == ENTRY_PTX
                          ? arch_ptx_runs_on(arch, target.number) && arch.number <= target.number
                          : arch_sass_runs_on(arch, target.number);
        if (variant->entry.kind != kind || !serves)
            continue;
        if (!best || arch.number > best->entry.arch.number ||
            (arch.number == best->entry.arch.number && arch.suffix == target.suffix))
            best = variant;
    }
    return best;
}

static const struct ptxas *choose_ptxas(struct session *session, struct arch target,
                                        const char *origin, const struct variant *ptx,
                                        struct error *error) {
    struct demand demand = {target, ptx ? ptx->ptx_version : 0,
                            .driver = policy_driver(&session->policy, false)};
    struct choice choice;
    /* For IR it only sets the version of the PTX, and is chosen again once that is there. */
    demand.avoided = ptx ? 0 : ~(fault_set)0;
    if ((ptx && !demand_read_ptx(&demand, &ptx->entry, error)) ||
        !ptxas_choose(&session->toolchains, demand, &choice, error))
        return NULL;
    if (!choice.ptxas)
        error_set(error, FATBIN_ERROR_TOOLCHAIN, "%s: no usable ptxas for %s %s %s", origin,
                  arch_name(target).text,
                  choice.reason == FATBIN_REASON_PTX_TOO_NEW ? "accepts" : "is sound;",
                  choice.detail);
    return choice.ptxas;
}

static bool has_ptx_from(const struct packing *packing, const char *origin, struct arch target) {
    FOR_EACH (variant, &packing->variants) {
        if (variant->origin == origin && arch_compare(variant->entry.arch, target) == 0)
            return true;
    }
    return false;
}

static bool add_ptx_from_ir(struct packing *packing, const struct front_end *front_end,
                            struct arch arch, struct error *error) {
    struct session *session = packing->session;
    struct arch target;
    if (!front_end_target_for(front_end, arch, &target, error))
        return false;
    if (has_ptx_from(packing, front_end->input_names, target))
        return true;
    const struct ptxas *ptxas = choose_ptxas(session, arch, front_end->input_names, NULL, error);
    const char *libdevice = session->tree.options.libdevice;
    struct bytes ptx;
    struct ptx_header header;
    if (!ptxas ||
        (!libdevice &&
         !libdevice_find(&session->pool, &session->toolchains, ptxas, &libdevice, error)) ||
        !front_end_compile(front_end, target, ptxas->newest_ptx, libdevice, &ptx, error))
        return false;
    /* CUB's code keeps its own target, whatever was asked for. */
    if (ptx_parse_header(ptx, &header) &&
        has_ptx_from(packing, front_end->input_names, header.target))
        return true;
    return variants_add(&session->pool, &packing->variants, front_end->input_names, ptx, error);
}

static bool compile_ir(struct packing *packing, struct error *error) {
    struct session *session = packing->session;
    size_t count = packing->ir_paths.count;
    const char *const *paths = packing->ir_paths.items;
    struct front_end front_end = {
        .pool = &session->pool,
        .monitor = session->tree.monitor,
        .timeout_seconds = (double)session->tree.options.timeout_seconds,
        .inputs = &packing->ir_paths,
        .input_names = pool_format(&session->pool, error, "%s%s%s", paths[0],
                                   count == 1   ? ""
                                   : count == 2 ? " + "
                                                : " + ... + ",
                                   count == 1 ? "" : paths[count - 1]),
    };
    if (!front_end.input_names || !front_end_open(&front_end, error))
        return false;
    FOR_EACH (target, &session->tree.targets) {
        if (!add_ptx_from_ir(packing, &front_end, *target, error))
            return false;
    }
    return true;
}

/* A given cubin may be tuned, so none of ours displaces it; but a suffix that was asked for counts.
 */
static bool is_served_as_given(const struct packing *packing, struct arch target) {
    FOR_EACH (variant, &packing->variants) {
        struct arch arch = variant->entry.arch;
        if (variant->entry.kind == ENTRY_CUBIN && !variant->job &&
            arch_sass_runs_on(arch, target.number) &&
            (!target.suffix || target.suffix == arch.suffix))
            return true;
    }
    return false;
}

static bool fail_unserved(const struct packing *packing, struct arch target, struct error *error) {
    struct buffer text = {.pool = &packing->session->pool, .error = error};
    FOR_EACH (variant, &packing->variants) {
        if (!variant->job)
            buffer_format(&text, "\n%s is %s for %s", variant->origin,
                          variant->entry.kind == ENTRY_PTX ? "PTX" : "a cubin",
                          arch_name(variant->entry.arch).text);
    }
    return !text.failed &&
           (FAIL(error, FATBIN_ERROR_USAGE, "no input serves %s", arch_name(target).text) ||
            FAIL_ADVISING(error, "leave it out, or add IR, PTX or a cubin for it%s",
                          buffer_text(&text)));
}

static bool plan_target(struct packing *packing, struct arch target, struct error *error) {
    struct session *session = packing->session;
    const struct variant *ptx = packing_choose(packing, ENTRY_PTX, target);
    if (!ptx)
        return fail_unserved(packing, target, error);
    target = target_for_ptx(target, ptx->entry.arch);
    FOR_EACH (variant, &packing->variants) {
        if (variant->entry.kind == ENTRY_CUBIN && arch_compare(variant->entry.arch, target) == 0)
            return true;
    }
    struct job *job = POOL_NEW(&session->pool, struct job, 1, error);
    if (!job)
        return false;
    *job = (struct job){.ptx = ptx->entry,
                        .target = target,
                        .ptxas = choose_ptxas(session, target, ptx->origin, ptx, error)};
    struct variant cubin = {ptx->origin, {.kind = ENTRY_CUBIN, .arch = target}, .job = job};
    return job->ptxas && VECTOR_PUSH(&session->pool, error, &packing->variants, cubin) &&
           (session_has_flag(session, FATBIN_DRY_RUN) || batch_add(&session->batch, job, error));
}

bool packing_plan(struct packing *packing, struct error *error) {
    struct session *session = packing->session;
    bool needs_ptxas = packing->ir_paths.count > 0;
    FOR_EACH (target, &session->tree.targets)
        needs_ptxas |= !is_served_as_given(packing, *target);
    if ((needs_ptxas &&
         !toolchains_find(&session->toolchains, session->tree.options.ptxas, error)) ||
        (packing->ir_paths.count && !compile_ir(packing, error)))
        return false;
    FOR_EACH (target, &session->tree.targets) {
        if (!is_served_as_given(packing, *target) && !plan_target(packing, *target, error))
            return false;
    }
    return true;
}

bool packing_take_results(struct packing *packing, struct error *error) {
    FOR_EACH (variant, &packing->variants) {
        const struct job *job = variant->job;
        if (!job || job->result.state == JOB_WAITING)
            continue;
        if (job->result.state == JOB_FAILED)
            return job_fail(job, error) || FAIL_IN(error, "%s", variant->origin);
        if (job->result.state == JOB_REFUSED)
            return FAIL_WITH(error, FATBIN_ERROR_DAMAGED,
                             "Correct it, or try another version with --ptxas",
                             "%s: ptxas refused its PTX for %s:\n%s", variant->origin,
                             arch_name(job->target).text, job->result.message);
        variant->entry = cubin_entry(&job->result.cubin, job->target,
                                     spool_cubin(&packing->session->batch.spool, job), &job->ptx);
    }
    return true;
}
