#include "decide/judge.h"

#include "base/text.h"
#include "compile/options.h"
#include "fatbin/instructions.h"
#include "fatbin/nature.h"
#include "fatbin/payload.h"
#include "fatbin/ptx.h"
#include "fatbin/selection.h"

struct question {
    struct pool *pool;
    const struct plan_request *request;
    struct arch target;
    unsigned driver; /* 0 for any. */
    unsigned patch_driver;
    struct error *error;
};

bool verdict_give_up(struct verdict *verdict, enum fatbin_reason reason, const char *detail) {
    verdict->report.outcome = FATBIN_CANNOT;
    verdict->report.reason = reason;
    verdict->report.detail = detail;
    verdict->report.after = verdict->report.before;
    verdict->job = NULL;
    return true;
}

static bool give_up_for_driver(const struct question *question, unsigned needed,
                               struct verdict *verdict) {
    verdict->report.before = FATBIN_CANNOT_RUN;
    const char *detail = pool_format(question->pool, question->error, "needs driver %u", needed);
    return detail && verdict_give_up(verdict, FATBIN_REASON_DRIVER_TOO_OLD, detail);
}

static bool judge_cubin(const struct question *question, struct verdict *verdict) {
    const struct entry *cubin = &verdict->picked;
    struct bytes prefix = {0};
    if (!question->driver)
        return true;
    if (payload_is_readable(cubin) &&
        !payload_read(question->pool, cubin, CUBIN_PREFIX_SIZE, &prefix, question->error))
        return false;
    unsigned needed = MAX(entry_oldest_driver(cubin), driver_for_cuda(cubin_cuda_major(prefix)));
    return needed <= question->driver || give_up_for_driver(question, needed, verdict);
}

/* That of the last ptxas to know the GPU: CUDA 10.2's, 11.8's or 12.9's. */
static unsigned newest_ptx_for(unsigned gpu) {
    return gpu < 35   ? PTX_VERSION(6, 5)
           : gpu < 50 ? PTX_VERSION(7, 8)
           : gpu < 75 ? PTX_VERSION(8, 8)
                      : UINT32_MAX;
}

/* For PTX that cannot run as it is: sets the target that its text gets, or gives up. */
static bool judge_foreign_target(const struct question *question, struct arch stated,
                                 struct verdict *verdict) {
    const struct plan_request *request = question->request;
    bool lowered = stated.number > question->target.number;
    verdict->report.before = FATBIN_CANNOT_RUN;
    verdict->report.reason = lowered ? FATBIN_REASON_LOWERED : FATBIN_REASON_RETARGETED;
    verdict->report.detail =
        pool_format(question->pool, question->error, ".target %s", arch_name(stated).text);
    verdict->job->ptx_target.number = MIN(stated.number, question->target.number);
    bool dropped = lowered && verdict->ptx_version > newest_ptx_for(question->target.number);
    const char *lacking = NULL;
    if (!dropped && !request->only_read && (lowered || verdict->picked.arch.suffix) &&
        !instructions_find_lacking(question->pool, &verdict->picked,
                                   verdict->job->ptx_target.number, &lacking, question->error))
        return false;
    if (dropped)
        verdict_give_up(verdict, FATBIN_REASON_GPU_DROPPED, verdict->report.detail);
    else if (lacking)
        verdict_give_up(verdict, FATBIN_REASON_LACKS_INSTRUCTION, lacking);
    else if (lowered && !request->allow_lowering)
        verdict_give_up(verdict, FATBIN_REASON_PTX_FOR_NEWER_GPU, verdict->report.detail);
    /* A plain header over a suffixed text means that the builder took the code to be portable. */
    else if (verdict->picked.arch.suffix && !request->allow_retarget)
        verdict_give_up(verdict, FATBIN_REASON_PTX_FOR_ONE_GPU, verdict->report.detail);
    return verdict->report.detail != NULL;
}

/* A cubin loads on every driver of its CUDA major, where PTX needs its own minor. */
static bool judge_ptx_version(const struct question *question, struct verdict *verdict) {
    if (!question->driver || entry_oldest_driver(&verdict->picked) <= question->driver)
        return true;
    verdict->report.before = FATBIN_CANNOT_RUN;
    /* PTX 7 came with CUDA 11, 8 with 12, and 9 with 13. */
    unsigned needed = driver_for_cuda(verdict->ptx_version / 100 + 4);
    return needed <= question->driver || give_up_for_driver(question, needed, verdict);
}

static bool judge_ptx(const struct question *question, bool selected, struct verdict *verdict) {
    const struct entry *ptx = &verdict->picked;
    struct arch target = question->target;
    struct ptx_header header;
    bool found = false;
    verdict->report.before =
        !selected || ptx->flags & ENTRY_OBFUSCATED ? FATBIN_CANNOT_RUN : FATBIN_NEEDS_JIT;
    verdict->report.ptx_size = ptx->plain_size;
    if (!payload_is_readable(ptx))
        return verdict_give_up(verdict, FATBIN_REASON_PTX_UNREADABLE, NULL);
    if (!ptx_read_header(ptx, &header, &found, question->error))
        return false;
    if (!found)
        return FAIL_DAMAGED(question->error, "its PTX does not start with .version and .target");

    struct job *job = verdict->job = POOL_NEW(question->pool, struct job, 1, question->error);
    struct bytes unknown;
    if (!job ||
        !options_filter(question->pool, ptx->options, &job->options, &unknown, question->error))
        return false;
    job->ptx = *ptx;
    job->target = target;
    verdict->ptx_version = header.version;
    verdict->report.outcome = FATBIN_WILL_COMPILE;
    verdict->report.reason = FATBIN_REASON_HAS_PTX;
    /* The driver picks by the entry's header, and then fails on the text. */
    if (!arch_ptx_runs_on(header.target, target.number) || !selected) {
        if (!judge_foreign_target(question,
                                  header.target.number > target.number || selected ? header.target
                                                                                   : ptx->arch,
                                  verdict))
            return false;
        job->ptx_target.number = MIN(job->ptx_target.number, header.target.number);
    } else {
        job->target = target_for_ptx(target, header.target);
    }
    if (verdict->job && unknown.size) {
        const char *detail =
            pool_format(question->pool, question->error, "%.*s", TEXT_ARGUMENT(unknown));
        return detail && verdict_give_up(verdict, FATBIN_REASON_UNKNOWN_OPTION, detail);
    }
    return !verdict->job || judge_ptx_version(question, verdict);
}

/* For a fatbin of which the driver takes nothing. */
static bool judge_without_entry(const struct question *question, struct bytes fatbin,
                                struct verdict *verdict) {
    if (select_ptx(fatbin, question->target.number, &verdict->picked))
        return judge_ptx(question, false, verdict);
    struct entry_cursor entries = entries_of(fatbin);
    struct entry entry;
    enum fatbin_reason reason = FATBIN_REASON_NO_PTX;
    verdict->report.before = FATBIN_CANNOT_RUN;
    while (entry_take(&entries, &entry)) {
        if (entry_is_unknown(&entry)) {
            const char *detail =
                pool_format(question->pool, question->error, "kind %#x", entry.kind);
            verdict->report.before = FATBIN_BEHAVIOUR_UNKNOWN;
            return detail && verdict_give_up(verdict, FATBIN_REASON_UNKNOWN_ENTRY, detail);
        }
        reason = entry.kind == ENTRY_LTO_IR ? FATBIN_REASON_LTO_IR_ONLY : reason;
    }
    struct kin kin = arch_kin(question->target.number);
    if (!kin.gpu || !select_cubin(fatbin, kin.gpu, &entry))
        return verdict_give_up(verdict, reason, NULL);
    const char *detail =
        pool_format(question->pool, question->error, "its %s cubin runs from driver %u on",
                    arch_name(entry.arch).text, kin.driver);
    /* One ran in bitsandbytes' pull request 1939, and one failed in JAX's 40492. */
    verdict->report.before = FATBIN_BEHAVIOUR_UNKNOWN;
    return detail && verdict_give_up(verdict, FATBIN_REASON_PERHAPS_RUNS, detail);
}

static bool select_native(const struct question *question, struct bytes fatbin,
                          struct entry *cubin) {
    struct kin kin = arch_kin(question->target.number);
    return select_cubin(fatbin, question->target.number, cubin) ||
           (kin.gpu && question->driver >= kin.driver && select_cubin(fatbin, kin.gpu, cubin));
}

static bool judge_fatbin(const struct question *question, struct bytes fatbin,
                         struct verdict *verdict) {
    if (select_native(question, fatbin, &verdict->picked))
        return judge_cubin(question, verdict);
    if (!select_entry(fatbin, question->target.number, &verdict->picked))
        return judge_without_entry(question, fatbin, verdict);
    return judge_ptx(question, true, verdict);
}

static void add_cost(struct verdict *link, const struct verdict *member) {
    link->report.before = MAX(link->report.before, member->report.before);
    link->report.ptx_size += member->report.ptx_size;
    if (member->picked.kind == ENTRY_PTX && member->picked.plain_size > link->picked.plain_size)
        link->picked = member->picked;
}

static bool add_member(const struct question *question, struct verdict *link,
                       const struct verdict *member) {
    struct job *job = link->job;
    job->ptx.flags |= member->picked.flags & (ENTRY_HOST_MASK | ENTRY_DEBUG);
    job->ptx.plain_size += member->picked.plain_size;
    link->ptx_version = MAX(link->ptx_version, member->ptx_version);
    if (member->report.detail) {
        link->report.reason = member->report.reason;
        link->report.detail = member->report.detail;
    }
    if (member->job)
        member->job->mode = JOB_MEMBER;
    /* The result runs only where all its members do. */
    struct arch built = member->job ? member->job->target : member->picked.arch;
    job->target = target_for_ptx(job->target, built);
    return VECTOR_PUSH(question->pool, question->error, &job->inputs,
                       (struct link_input){member->job, member->picked});
}

/* Without a linked cubin, the driver compiles each member and links them again. */
static bool judge_link(const struct question *question, const struct fatbin *link,
                       struct verdict *verdict) {
    verdict->job = POOL_NEW(question->pool, struct job, 1, question->error);
    if (!verdict->job)
        return false;
    *verdict->job = (struct job){.mode = JOB_LINK, .target = question->target};
    verdict->report.outcome = FATBIN_WILL_COMPILE;
    verdict->report.reason = FATBIN_REASON_HAS_PTX;
    struct fatbin_verdict fault = {0};
    FOR_EACH (each, &link->members) {
        struct verdict member = {0};
        if (!judge_fatbin(question, (*each)->bytes, &member))
            return FAIL_IN(question->error, "member %zu", verdict->job->inputs.count + 1);
        add_cost(verdict, &member);
        if (member.report.outcome == FATBIN_ALREADY_SERVED && !payload_is_readable(&member.picked))
            verdict_give_up(&member, FATBIN_REASON_PTX_UNREADABLE, NULL);
        /* No flag helps a link with a member that has no PTX, so that is the fault to tell. */
        if (member.report.outcome == FATBIN_CANNOT && fault.reason != FATBIN_REASON_NO_PTX)
            fault = member.report;
        if (!add_member(question, verdict, &member))
            return false;
    }
    return fault.outcome != FATBIN_CANNOT || verdict_give_up(verdict, fault.reason, fault.detail);
}

/* Its members are somewhere among the file's, unless it is a member itself. What those cost is the
 * same for all such links, so the caller keeps it in `all_members`. */
static bool judge_uncertain_link(const struct question *question, const struct object *object,
                                 const struct fatbin *link, struct verdict *all_members,
                                 struct verdict *verdict) {
    bool is_member = link->section->role == SECTION_MEMBERS;
    struct verdict own = {0};
    if (is_member && !judge_fatbin(question, link->bytes, &own))
        return false;
    for (size_t i = 0;
         !is_member && all_members->report.outcome != FATBIN_CANNOT && i < object->fatbins.count;
         i++) {
        const struct fatbin *fatbin = &object->fatbins.items[i];
        struct verdict member = {0};
        if (fatbin->section->role == SECTION_MEMBERS &&
            !judge_fatbin(question, fatbin->bytes, &member))
            return false;
        add_cost(all_members, &member);
    }
    if (!is_member)
        all_members->report.outcome = FATBIN_CANNOT;
    add_cost(verdict, is_member ? &own : all_members);
    return verdict_give_up(verdict, FATBIN_REASON_DEVICE_LINK,
                           is_member ? "a member whose link is not in this file" : NULL);
}

/* A cubin that we made for an earlier GPU of the generation runs on this one too. But if it came
 * from other PTX, or by lowering, one run for both GPUs would have given this one its own. */
static bool look_past_own_cubin(const struct question *question, const struct fatbin *fatbin,
                                struct verdict *verdict) {
    struct arch built = verdict->picked.arch;
    struct verdict better = {0};
    struct entry source;
    if (built.number >= question->target.number ||
        !select_ptx(fatbin->bytes, built.number, &source) ||
        !select_ptx(fatbin->bytes, question->target.number, &better.picked) ||
        !arch_ptx_runs_on(better.picked.arch, question->target.number) ||
        (entry_is_same(&source, &better.picked) && source.arch.number <= built.number))
        return true;
    if (!judge_ptx(question, true, &better))
        return false;
    better.report.before = FATBIN_RUNS_NATIVELY;
    *verdict = better.job ? better : *verdict;
    return true;
}

/* A sidecar stands only at the driver's loaders, which some PTX text never reaches. */
static bool judge_text(const struct question *question, struct verdict *verdict) {
    enum text_reader reader;
    if (!nature_reader(&verdict->job->ptx, &reader, question->error))
        return false;
    return reader == READER_DRIVER ||
           verdict_give_up(verdict,
                           reader == READER_OPTIX     ? FATBIN_REASON_OPTIX
                           : reader == READER_OFFLOAD ? FATBIN_REASON_OFFLOAD
                                                      : FATBIN_REASON_DEVICE_LINK,
                           NULL);
}

/* A linker refuses an executable cubin, and the driver is not known to load a relocatable one. */
static bool judge_form(const struct question *question, const struct fatbin *fatbin,
                       struct verdict *verdict) {
    enum code_form form;
    if (!verdict->job || verdict->job->mode == JOB_LINK)
        return true;
    if (fatbin->linkage == FATBIN_TEXT)
        return judge_text(question, verdict);
    if (fatbin->section->role == SECTION_MEMBERS)
        form = FORM_RELOCATABLE;
    else if (!nature_form(fatbin->bytes, &verdict->job->ptx, fatbin->linkage != FATBIN_STANDALONE,
                          &form, question->error))
        return false;
    verdict->job->mode = form == FORM_RELOCATABLE ? JOB_MEMBER : JOB_WHOLE;
    return form != FORM_UNCERTAIN ||
           verdict_give_up(verdict, FATBIN_REASON_PERHAPS_RELOCATABLE, NULL);
}

/* A link has no PTX of its own, so it may meet any fault. */
static bool find_avoided_faults(const struct question *question, struct verdict *verdict) {
    verdict->driver = question->driver;
    verdict->patch_driver = question->patch_driver;
    if (!verdict->job || verdict->job->mode != JOB_WHOLE || verdict->is_own_cubin)
        return true;
    struct demand demand = verdict_demand(verdict);
    bool read = demand_read_ptx(&demand, &verdict->job->ptx, question->error);
    verdict->avoided = demand.avoided;
    return read;
}

/* That needs no look at what is installed, so every command says it. */
static void leave_if_no_ptxas_is_safe(const struct plan_request *request, struct verdict *verdict) {
    const char *way_out =
        verdict->job && !request->takes_any_ptxas ? demand_way_out(verdict_demand(verdict)) : NULL;
    if (way_out)
        verdict_give_up(verdict,
                        verdict->is_own_cubin ? FATBIN_REASON_FAULTY_PTXAS
                                              : FATBIN_REASON_NO_SOUND_PTXAS,
                        way_out);
}

/* The user consented to whatever that cubin took. */
static bool replace_faulty_cubin(struct question question, const struct fatbin *fatbin,
                                 struct ptxas_version made_with, struct verdict *verdict) {
    struct plan_request request = {.allow_retarget = true, .allow_lowering = true};
    struct verdict anew = {0};
    question.request = &request;
    question.target = verdict->picked.arch;
    if (fatbin->members.count) {
        if (!judge_link(&question, fatbin, &anew))
            return false;
    } else if (select_ptx(fatbin->bytes, question.target.number, &anew.picked) &&
               !judge_ptx(&question, arch_ptx_runs_on(anew.picked.arch, question.target.number),
                          &anew)) {
        return false;
    }
    if (!judge_form(&question, fatbin, &anew) || !find_avoided_faults(&question, &anew))
        return false;
    verdict->avoided = anew.avoided;
    if (!anew.job || !verdict_distrusts(&anew, question.target, made_with))
        return true;
    anew.made_with = made_with;
    anew.picked = verdict->picked;
    anew.is_own_cubin = true;
    anew.report.before = FATBIN_RUNS_NATIVELY;
    anew.report.reason = FATBIN_REASON_FAULTY_PTXAS;
    anew.report.detail =
        pool_format(question.pool, question.error, "ptxas %u.%u.%u %s", made_with.major,
                    made_with.minor, made_with.patch, ptxas_fault(made_with, question.target));
    *verdict = anew;
    return anew.report.detail != NULL;
}

static bool judge_own_cubin(const struct question *question, const struct record *record,
                            const struct fatbin *fatbin, struct verdict *verdict) {
    const struct addition *own = record_addition(record, fatbin->id, verdict->picked.arch);
    if (verdict->report.outcome != FATBIN_ALREADY_SERVED || !own)
        return true;
    verdict->is_own_cubin = true;
    verdict->made_with = own->ptxas;
    return look_past_own_cubin(question, fatbin, verdict) &&
           (verdict->job || !ptxas_fault(own->ptxas, own->arch) ||
            replace_faulty_cubin(*question, fatbin, own->ptxas, verdict));
}

/* Where a GPU is, the driver is at least the first that knew it. */
static unsigned driver_for(const struct plan_request *request, unsigned driver,
                           struct arch target) {
    unsigned first = arch_first_driver(target.number);
    return !driver || (request->driver_is_assumed && driver < first) ? 0 : MAX(driver, first);
}

bool judge_module(struct pool *pool, const struct plan_request *request,
                  const struct binary *binary, const struct fatbin *fatbin, struct arch target,
                  struct verdict *all_members, struct verdict *verdict, struct error *error) {
    struct question question = {pool,
                                request,
                                target,
                                driver_for(request, request->driver, target),
                                driver_for(request, request->patch_driver, target),
                                error};
    struct entry linked;
    bool judged;
    /* In an object file a member's link is still to come. */
    bool is_unlinked = binary->object.is_unlinked;
    if (fatbin->linkage != FATBIN_DEVICE_LINK ||
        (is_unlinked && fatbin->section->role == SECTION_MEMBERS) ||
        select_native(&question, fatbin->bytes, &linked)) {
        judged = judge_fatbin(&question, fatbin->bytes, verdict) &&
                 judge_own_cubin(&question, &binary->record, fatbin, verdict) &&
                 (verdict->is_own_cubin || judge_form(&question, fatbin, verdict));
    } else {
        verdict->report.before = FATBIN_NEEDS_JIT;
        judged = fatbin->members.count ? judge_link(&question, fatbin, verdict)
                                       : judge_uncertain_link(&question, &binary->object, fatbin,
                                                              all_members, verdict);
        if (is_unlinked && !fatbin->members.count)
            verdict_give_up(verdict, FATBIN_REASON_NOT_LINKED,
                            "the members of its device link lie in other objects");
        if (verdict->job && fatbin->obstacle.present &&
            fatbin->obstacle.reason == FATBIN_REASON_OFFLOAD)
            verdict_give_up(verdict, FATBIN_REASON_OFFLOAD, NULL);
    }
    if (!judged || !find_avoided_faults(&question, verdict))
        return false;
    leave_if_no_ptxas_is_safe(request, verdict);
    return true;
}
