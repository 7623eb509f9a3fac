#include "decide/decision.h"

#include "fatbin/selection.h"

/* A faulty cubin that stays is what the user must hear of, whatever keeps it there. */
static void leave(struct decision *decision, enum fatbin_reason reason, const char *detail) {
    decision->outcome = FATBIN_CANNOT;
    if (decision->is_untrusted && !detail)
        return;
    decision->reason = decision->is_untrusted ? FATBIN_REASON_FAULTY_PTXAS : reason;
    decision->detail = detail;
}

static void keep_as_served(struct decision *decision) {
    decision->outcome = FATBIN_ALREADY_SERVED;
    decision->reason = FATBIN_REASON_HAS_SASS;
    decision->detail = NULL;
    decision->is_untrusted = false;
    decision->job = NULL;
    decision->route = ROUTE_NONE;
}

/* A cubin of the file's own for a nearer GPU wins, unless the stored one was made to replace it. */
static const struct stored_cubin *pick_stored(const struct decision *decision,
                                              const struct matches *matches, size_t module,
                                              unsigned gpu) {
    const struct verdict *verdict = decision->verdict;
    enum aim aim = decision->file->policy->aim;
    if (!matches->sidecar || !decision->file->fits_store)
        return NULL;
    if (matches->sidecar->lacks_hook && (aim == AIM_CHECK || aim == AIM_DIAGNOSE))
        return NULL;
    const struct stored_cubin *cubin =
        match_pick(&matches->modules.items[module], gpu, verdict->driver);
    bool has_own = verdict->report.before == FATBIN_RUNS_NATIVELY && !verdict->job;
    return cubin && has_own && verdict->picked.arch.number > cubin->note.gpu ? NULL : cubin;
}

static void take_stored_cubin(struct decision *decision, const struct stored_cubin *cubin) {
    decision->today = FATBIN_RUNS_NATIVELY;
    decision->is_in_store = true;
    decision->ours = cubin_arch(cubin->note);
    decision->made_with = cubin_ptxas(cubin->note);
    if (!verdict_distrusts(decision->verdict, decision->ours, decision->made_with)) {
        keep_as_served(decision);
        return;
    }
    decision->is_untrusted = true;
    decision->outcome = decision->job ? FATBIN_WILL_COMPILE : FATBIN_CANNOT;
    decision->reason = FATBIN_REASON_FAULTY_PTXAS;
    decision->detail = NULL;
}

/* A process gets the best of all its stores. But a store that is named serves programs that load no
 * other, so add-arch fills it whatever the other has. */
static void look_in_stores(struct decision *decision, size_t module, unsigned gpu) {
    const struct gpu_file *file = decision->file;
    const struct stored_cubin *cubin = pick_stored(decision, &file->task->matches, module, gpu);
    const struct stored_cubin *other = NULL;
    if (file->policy->aim != AIM_ADD || gpu_file_is_left_out(file))
        other = pick_stored(decision, &file->task->other_matches, module, gpu);
    decision->is_in_other_store = other && (!cubin || stored_cubin_beats(other, cubin));
    if (cubin || other)
        take_stored_cubin(decision, decision->is_in_other_store ? other : cubin);
}

/* A wrapper is always seen, and so is a fatbin that is proved to go only to a loader. */
static void doubt_store(struct decision *decision) {
    const struct fatbin *fatbin = decision->fatbin;
    bool is_seen = fatbin->references.count && !fatbin->obstacle.present;
    if (!decision->file->feeds_linker || is_seen || decision->is_untrusted)
        return;
    if (!decision->is_in_store && !decision_gains(decision, ROUTE_STORE))
        return;
    decision->may_pass_unseen = true;
    decision->reason = FATBIN_REASON_PERHAPS_UNSEEN;
    if (decision->is_in_store)
        decision->today = FATBIN_BEHAVIOUR_UNKNOWN;
}

/* The verdict names only the first thing that PTX for another GPU needs consent to. */
static reason_set compile_blockers_of(const struct decision *decision, unsigned gpu) {
    const struct verdict *verdict = decision->verdict;
    if (decision->job)
        return 0;
    reason_set blockers = reason_bit(verdict->report.reason);
    struct arch ptx = verdict->picked.arch;
    if (!reasons_consent(blockers) || arch_ptx_runs_on(ptx, gpu))
        return blockers;
    if (ptx.suffix)
        blockers |= reason_bit(FATBIN_REASON_PTX_FOR_ONE_GPU);
    if (ptx.number > gpu)
        blockers |= reason_bit(FATBIN_REASON_PTX_FOR_NEWER_GPU);
    return blockers;
}

/* Gives the first that is present. */
static const struct obstacle *add_patch_blockers(struct decision *decision) {
    const struct task *task = decision->file->task;
    const struct obstacle *own[] = {&task->binary.object.obstacle, &decision->fatbin->obstacle,
                                    &task->too_large};
    const struct obstacle *first = NULL;
    for (size_t i = 0; i < COUNT_OF(own); i++) {
        if (!own[i]->present)
            continue;
        decision->patch_blockers |= reason_bit(own[i]->reason);
        first = first ? first : own[i];
    }
    for (const struct node *node = decision->file->node; node; node = node->parent) {
        if (!node->obstacle.present)
            continue;
        decision->patch_blockers |= reason_bit(node->obstacle.reason);
        first = first ? first : &node->obstacle;
    }
    return first;
}

static bool goes_to_store(const struct gpu_file *file) {
    return file->uses_store && !gpu_file_is_left_out(file) && gpu_file_can_be_stored(file);
}

/* For a module that cannot be compiled. Nothing else matters until an obstacle of the whole file is
 * gone, unless nothing would help then either. */
static void tell_obstacle_of_file(struct decision *decision) {
    const struct obstacle *obstacle = &decision->file->task->binary.object.obstacle;
    if (obstacle->present && !reason_has(decision->reason, REASON_IS_FINAL) &&
        !goes_to_store(decision->file))
        leave(decision, obstacle->reason, obstacle->detail);
}

/* For a module that can be compiled. `obstacle` may be NULL. */
static void choose_route(struct decision *decision, const struct obstacle *obstacle) {
    const struct gpu_file *file = decision->file;
    bool is_relocatable = decision->job->mode == JOB_MEMBER;
    bool may_be_patched = file->key.may_be_patched && !file->task->stays_with_store;
    if (gpu_file_is_left_out(file)) {
        if (obstacle)
            leave(decision, obstacle->reason, obstacle->detail);
    } else if (may_be_patched && !obstacle) {
        decision->route = file->original ? ROUTE_BOTH : ROUTE_PATCH;
    } else if (goes_to_store(file) && !is_relocatable) {
        decision->route = ROUTE_STORE;
    } else if (obstacle && !goes_to_store(file)) {
        leave(decision, obstacle->reason, obstacle->detail);
    } else {
        /* Relocatable code goes to a linker, and never to a loader. */
        const char *detail = file->is_for_musl ? "it is built for musl, and not for glibc" : NULL;
        leave(decision, FATBIN_REASON_NOT_STORABLE, is_relocatable ? "it is relocatable" : detail);
    }
}

static enum fatbin_reason why_refused(const struct job *job) {
    FOR_EACH (input, &job->inputs) {
        if (input->job && input->job->result.state == JOB_REFUSED)
            return FATBIN_REASON_PTXAS_REFUSED;
    }
    return job->mode == JOB_LINK ? FATBIN_REASON_LINK_REFUSED : FATBIN_REASON_PTXAS_REFUSED;
}

static void take_result(struct decision *decision) {
    const struct job *job = decision->job;
    if (job->no_ptxas) {
        leave(decision, job->no_ptxas->reason, job->no_ptxas->detail);
    } else if (job->ptxas && decision->is_untrusted &&
               !demand_trusts(verdict_demand(decision->verdict), job->ptxas->version)) {
        /* A named ptxas may be any, but it does not replace one faulty cubin by another. */
        keep_as_served(decision);
    } else if (policy_has_flag(decision->file->policy, FATBIN_DRY_RUN)) {
        return;
    } else if (job->refusal) {
        leave(decision, FATBIN_REASON_DRIVER_REFUSED, job->refusal);
    } else if (job->result.state == JOB_REFUSED) {
        leave(decision, why_refused(job), job->result.message);
    } else if (job_has_cubin(job)) {
        decision->outcome = job->result.state == JOB_CACHED ? FATBIN_CACHED : FATBIN_COMPILED;
    }
}

static void weigh(struct decision *decision) {
    const struct gpu_file *file = decision->file;
    const struct verdict *verdict = decision->verdict;
    decision->is_loaded = !file->task->binary.object.is_unlinked &&
                          !(verdict->job && verdict->job->mode == JOB_MEMBER);
    if (file->weight == WEIGHT_NONE || !reason_matters(decision->reason))
        return;
    if (file->is_installed && !decision->is_loaded)
        return;
    decision->matters =
        file->weight == WEIGHT_FULL || !verdict->is_dispensable || decision->is_untrusted;
}

/* A faulty cubin is replaced whether or not it was seen in use. */
static bool is_passed_over(const struct decision *decision, size_t module) {
    return decision->file->plan->modules.items[module].is_unused && !decision->is_untrusted &&
           decision->outcome != FATBIN_ALREADY_SERVED && reason_matters(decision->reason);
}

struct decision decide(const struct gpu_file *file, size_t module, size_t gpu) {
    const struct verdict *verdict = &file->plan->modules.items[module].verdicts[gpu];
    unsigned number = file->plan->targets->items[gpu].number;
    struct decision decision = {
        .file = file,
        .fatbin = file->plan->modules.items[module].fatbin,
        .verdict = verdict,
        .today = verdict->report.before,
        .is_untrusted = verdict->report.reason == FATBIN_REASON_FAULTY_PTXAS,
        .job = verdict->job,
        .outcome = verdict->report.outcome,
        .reason = verdict->report.reason,
        .detail = verdict->report.detail,
    };
    if (verdict->is_own_cubin) {
        decision.ours = verdict->picked.arch;
        decision.made_with = verdict->made_with;
    }
    look_in_stores(&decision, module, number);
    if (is_passed_over(&decision, module)) {
        decision.job = NULL;
        decision.compile_blockers = reason_bit(FATBIN_REASON_UNUSED);
        leave(&decision, FATBIN_REASON_UNUSED, NULL);
    } else if (decision.outcome != FATBIN_ALREADY_SERVED) {
        const struct obstacle *obstacle = add_patch_blockers(&decision);
        decision.compile_blockers = compile_blockers_of(&decision, number);
        if (decision.job)
            choose_route(&decision, obstacle);
        else
            tell_obstacle_of_file(&decision);
    }
    if (decision.route)
        take_result(&decision);
    doubt_store(&decision);
    weigh(&decision);
    return decision;
}

bool decisions_next(struct decisions *cursor, struct decision *decision) {
    const struct plan *plan = cursor->file->plan;
    if (cursor->count++ && ++cursor->gpu == plan->targets->count) {
        cursor->gpu = 0;
        cursor->module++;
    }
    if (!plan->targets->count || cursor->module == plan->modules.count)
        return false;
    *decision = decide(cursor->file, cursor->module, cursor->gpu);
    return true;
}

bool decision_is_delivered(const struct decision *decision) {
    const struct gpu_file *file = decision->file;
    if (decision_gains(decision, ROUTE_STORE))
        return file->task->is_stored;
    bool is_written =
        file->node->action == FATBIN_WRITTEN || file->node->action == FATBIN_WOULD_WRITE;
    return decision_gains(decision, ROUTE_PATCH) && is_written && file->policy->aim != AIM_PRUNE;
}

bool decision_is_left(const struct decision *decision) {
    if (decision->may_pass_unseen)
        return true;
    if (decision->outcome == FATBIN_ALREADY_SERVED || !reason_matters(decision->reason))
        return false;
    return !decision_is_delivered(decision) &&
           (decision->today != FATBIN_RUNS_NATIVELY || decision->outcome == FATBIN_CANNOT ||
            decision->is_untrusted);
}

struct fatbin_verdict decision_report(const struct decision *decision) {
    struct fatbin_verdict report = decision->verdict->report;
    bool is_compiled = decision->outcome != FATBIN_CANNOT &&
                       decision->outcome != FATBIN_ALREADY_SERVED &&
                       decision->file->policy->aim != AIM_PRUNE;
    report.outcome = decision->outcome;
    report.reason = decision->reason;
    report.detail = decision->detail;
    report.before = decision->today;
    report.after = is_compiled ? FATBIN_RUNS_NATIVELY : decision->today;
    if (decision->may_pass_unseen)
        report.after = FATBIN_BEHAVIOUR_UNKNOWN;
    report.result = decision_is_delivered(decision) ? report.after : report.before;
    report.in_sidecar = decision->is_in_store || decision_gains(decision, ROUTE_STORE);
    if (decision->is_in_store || decision->outcome == FATBIN_ALREADY_SERVED)
        report.ptx_size = 0;
    report.compile_seconds = report.ptx_size ? guess_compile_seconds(report.ptx_size) : 0;
    return report;
}

bool gpu_file_gains(const struct gpu_file *file, enum route route) {
    if (gpu_file_is_left_out(file) || !plan_has_job(file->plan))
        return false;
    struct decisions cursor = {.file = file};
    for (struct decision decision; decisions_next(&cursor, &decision);) {
        if (decision_gains(&decision, route))
            return true;
    }
    return false;
}

bool gpu_file_is_compiled(const struct gpu_file *file) {
    struct decisions cursor = {.file = file};
    for (struct decision decision; decisions_next(&cursor, &decision);) {
        if (decision.route && decision.outcome == FATBIN_WILL_COMPILE)
            return false;
    }
    return true;
}

bool gpu_file_order(struct pool *pool, const struct gpu_file *file, enum route route,
                    order_list *order, struct error *error) {
    *order = (order_list){0};
    FOR_EACH (module, &file->plan->modules) {
        if (!VECTOR_PUSH(pool, error, order, (struct module_order){.fatbin = module->fatbin}))
            return false;
    }
    struct decisions cursor = {.file = file};
    for (struct decision decision; decisions_next(&cursor, &decision);) {
        if (!decision_gains(&decision, route))
            continue;
        struct new_cubin cubin = {decision.job, file->plan->targets->items[cursor.gpu].number, {0}};
        /* A cubin for an earlier GPU of the family stays for that GPU. */
        if (decision.is_untrusted && decision.job->target.number <= decision.ours.number)
            cubin.replaced = decision.ours;
        if (!VECTOR_PUSH(pool, error, &order->items[cursor.module].cubins, cubin))
            return false;
    }
    return true;
}

static unsigned driver_for_code(const struct decision *decision, bool has_gained) {
    bool gains = decision_gains(decision, ROUTE_PATCH) || decision_gains(decision, ROUTE_STORE);
    if (has_gained && gains && decision->job->ptxas)
        return driver_for_cuda(decision->job->ptxas->version.major);
    if (decision->is_in_store)
        return driver_for_cuda(decision->made_with.major);
    return entry_oldest_driver(&decision->verdict->picked);
}

unsigned gpu_file_oldest_driver(const struct gpu_file *file, bool has_gained) {
    unsigned driver = 0;
    struct decisions cursor = {.file = file};
    for (struct decision decision; decisions_next(&cursor, &decision);) {
        driver = MAX(driver, arch_first_driver(file->plan->targets->items[cursor.gpu].number));
        driver = MAX(driver, driver_for_code(&decision, has_gained));
    }
    return driver;
}
