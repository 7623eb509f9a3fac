#include "doctor/troubles.h"

#include "decide/advice.h"
#include "doctor/frameworks.h"
#include "doctor/library_sets.h"
#include "fatbin/cubin.h"
#include "fatbin/payload.h"
#include "fatbin/selection.h"

enum {
    LISTED_ARCH_LIMIT = 32
};

static bool cannot_run(const struct decision *decision) {
    return decision->today == FATBIN_CANNOT_RUN && reason_matters(decision->reason) &&
           !reason_has(decision->reason, REASON_IS_DOUBTFUL);
}

static bool needs_jit(const struct decision *decision) {
    return decision->today == FATBIN_NEEDS_JIT && decision->is_loaded &&
           reason_matters(decision->reason) && !reason_has(decision->reason, REASON_IS_DOUBTFUL);
}

static bool add_in_order(struct pool *pool, arch_list *list, struct arch arch,
                         struct error *error) {
    size_t place = 0;
    while (place < list->count && arch_compare(list->items[place], arch) < 0)
        place++;
    if (list->count == LISTED_ARCH_LIMIT ||
        (place < list->count && arch_compare(list->items[place], arch) == 0))
        return true;
    if (!VECTOR_PUSH(pool, error, list, arch))
        return false;
    memmove(list->items + place + 1, list->items + place, (list->count - 1 - place) * sizeof arch);
    list->items[place] = arch;
    return true;
}

static bool note_entries(struct pool *pool, struct bytes fatbin, struct code *code,
                         struct error *error) {
    struct entry_cursor entries = entries_of(fatbin);
    struct entry entry;
    while (entry_take(&entries, &entry)) {
        if ((entry.kind == ENTRY_CUBIN && !add_in_order(pool, &code->sass, entry.arch, error)) ||
            (entry.kind == ENTRY_PTX && !add_in_order(pool, &code->ptx, entry.arch, error)))
            return false;
    }
    return true;
}

static unsigned cuda_major_of(const struct entry *cubin) {
    struct pool pool = {0};
    struct error ignored;
    struct bytes prefix;
    bool read = payload_is_readable(cubin) &&
                payload_read(&pool, cubin, CUBIN_PREFIX_SIZE, &prefix, &ignored);
    unsigned major = read ? cubin_cuda_major(prefix) : 0;
    pool_free(&pool);
    return major;
}

static void note_maker(const struct entry *cubin, struct built_for *built_for) {
    struct pool pool = {0};
    struct error ignored;
    struct bytes content;
    built_for->arch = cubin->arch;
    if (payload_is_readable(cubin) && payload_read(&pool, cubin, UINT64_MAX, &content, &ignored))
        built_for->ptxas = ptxas_version_in(content);
    pool_free(&pool);
}

static bool is_smaller_own_cubin(const struct verdict *verdict, const struct entry *other) {
    return verdict->report.before == FATBIN_RUNS_NATIVELY && !verdict->is_own_cubin &&
           verdict->picked.kind == ENTRY_CUBIN &&
           (!other || verdict->picked.plain_size < other->plain_size);
}

static bool note_target(const struct gpu_file *file, size_t target, struct built_for *built_for,
                        struct error *error) {
    const struct entry *cubin = NULL;
    const struct entry *smallest = NULL;
    for (size_t i = 0; i < file->plan->modules.count; i++) {
        struct decision decision = decide(file, i, target);
        if (!cubin && decision.verdict->report.before == FATBIN_RUNS_NATIVELY)
            cubin = &decision.verdict->picked;
        if (is_smaller_own_cubin(decision.verdict, smallest))
            smallest = &decision.verdict->picked;
        struct code *code = decision.reason == FATBIN_REASON_NO_PTX ? &built_for->without_ptx
                                                                    : &built_for->with_ptx;
        if (cannot_run(&decision) &&
            !note_entries(&file->task->plan.pool, decision.fatbin->bytes, code, error))
            return false;
    }
    built_for->cuda_major = cubin ? cuda_major_of(cubin) : 0;
    if (smallest)
        note_maker(smallest, built_for);
    return true;
}

bool troubles_prepare(const struct gpu_file *file, struct error *error) {
    size_t count = file->plan->targets->count;
    struct built_for *built_for = POOL_NEW(&file->task->plan.pool, struct built_for, count, error);
    file->task->state = built_for;
    for (size_t i = 0; built_for && i < count; i++) {
        if (!note_target(file, i, &built_for[i], error))
            return false;
    }
    return built_for != NULL;
}

const struct built_for *troubles_built_for(const struct troubles *troubles,
                                           const struct node *binary) {
    return (const struct built_for *)gpu_file_of(binary)->task->state + troubles->target;
}

const struct code *troubles_code_of(const struct troubles *troubles, const struct share *share) {
    static const struct code unlisted = {0};
    const struct built_for *built_for = troubles_built_for(troubles, share->binary);
    if (reason_has(share->reason, REASON_IS_DOUBTFUL) || !reason_matters(share->reason) ||
        share->reason == FATBIN_REASON_DEVICE_LINK)
        return &unlisted;
    return share->reason == FATBIN_REASON_NO_PTX ? &built_for->without_ptx : &built_for->with_ptx;
}

size_t troubles_additions(const struct troubles *troubles, const struct node *binary) {
    size_t count = 0;
    FOR_EACH (addition, &gpu_file_of(binary)->task->binary.record.additions)
        count += arch_sass_runs_on(addition->arch, troubles->gpu->number);
    return count;
}

/* How a file fares as a whole. */
struct tally {
    const struct node *binary;
    const struct built_for *built_for;
    bool is_chosen_by_gpu; /* Its package runs, and loads only the kernels that suit the GPU. */
    size_t native;         /* As it was built, before any patch. */
    size_t added;
    size_t jit;
    size_t cannot_run;
    size_t without_ptx;
};

static struct tally tally_of(const struct troubles *troubles, const struct node *binary) {
    struct tally tally = {.binary = binary, .built_for = troubles_built_for(troubles, binary)};
    for (size_t i = 0; i < gpu_file_of(binary)->plan->modules.count; i++) {
        struct decision decision = decide(gpu_file_of(binary), i, troubles->target);
        tally.native += decision.today == FATBIN_RUNS_NATIVELY && !decision.ours.number;
        tally.added += decision.today == FATBIN_RUNS_NATIVELY && decision.ours.number;
        tally.jit += needs_jit(&decision);
        tally.cannot_run += cannot_run(&decision);
        tally.without_ptx += decision.reason == FATBIN_REASON_NO_PTX;
    }
    return tally;
}

static bool core_runs(struct survey *survey, const struct troubles *troubles,
                      const struct framework *framework) {
    FOR_EACH (binary, &survey->binaries) {
        if (!catalog_lists(framework->description->core,
                           path_name(survey_location(survey, *binary))) ||
            frameworks_owner(survey, survey_location(survey, *binary)) != framework)
            continue;
        struct tally tally = tally_of(troubles, *binary);
        if (tally.native + tally.added + tally.jit > tally.cannot_run)
            return true;
    }
    return false;
}

/* Machine code with a suffix is meant for one GPU, and is built beside the code for the others. */
static bool is_all_for_single_gpus(const arch_list *sass) {
    FOR_EACH (arch, sass) {
        if (!arch->suffix)
            return false;
    }
    return sass->count > 0;
}

/* A few modules without PTX, in a file that otherwise runs, are likely to be for other GPUs. */
static bool otherwise_runs(const struct tally *tally) {
    if (!tally->cannot_run || tally->is_chosen_by_gpu)
        return true;
    size_t running = tally->native;
    if (is_all_for_single_gpus(&tally->built_for->without_ptx.sass))
        running += tally->added + tally->jit;
    return tally->cannot_run == tally->without_ptx && running > tally->cannot_run;
}

static unsigned driver_for(const struct decision *decision, const struct tally *tally) {
    const struct entry *picked = &decision->verdict->picked;
    if (decision->is_in_store)
        return driver_for_cuda(decision->made_with.major);
    unsigned for_toolkit =
        picked->kind == ENTRY_CUBIN ? driver_for_cuda(tally->built_for->cuda_major) : 0;
    return MAX(entry_oldest_driver(picked), for_toolkit);
}

static enum trouble nvidia_trouble(const struct decision *decision) {
    /* A library that was named counts in full. */
    bool is_named = decision->file->weight == WEIGHT_FULL && gpu_file_is_left_out(decision->file);
    if (decision->verdict->is_dispensable && !is_named)
        return TROUBLE_NONE;
    if (needs_jit(decision))
        return TROUBLE_NVIDIA_JIT;
    return cannot_run(decision) ? TROUBLE_NVIDIA_NO_CODE : TROUBLE_NONE;
}

static enum trouble own_trouble(const struct decision *decision, const struct tally *tally) {
    if (needs_jit(decision))
        return cure_is_safe(cure_of(decision)) ? TROUBLE_CURABLE_JIT : TROUBLE_LASTING_JIT;
    if (decision->reason == FATBIN_REASON_PERHAPS_RUNS)
        return TROUBLE_PERHAPS_NO_CODE;
    if (decision->reason == FATBIN_REASON_LINKED_VARIANT)
        return TROUBLE_SOME_WITHOUT_CODE;
    if (otherwise_runs(tally) &&
        (cannot_run(decision) || decision->reason == FATBIN_REASON_PERHAPS_VARIANT))
        return TROUBLE_SOME_WITHOUT_CODE;
    if (!cannot_run(decision))
        return TROUBLE_NONE;
    uint64_t consent = reasons_consent(decision->compile_blockers);
    if (consent & FATBIN_ALLOW_LOWERING)
        return TROUBLE_NO_CODE;
    if (consent & FATBIN_ALLOW_RETARGET)
        return TROUBLE_TIED_PTX;
    if (decision->job || decision->reason == FATBIN_REASON_NO_SOUND_PTXAS)
        return TROUBLE_MISLABELLED_PTX;
    bool is_minority = tally->native + tally->added + tally->jit > tally->cannot_run;
    return is_minority ? TROUBLE_PERHAPS_NO_CODE : TROUBLE_NO_CODE;
}

static enum trouble trouble_of(const struct survey *survey, const struct decision *decision,
                               const struct tally *tally) {
    enum trouble trouble =
        decision->file->key.is_nvidias ? nvidia_trouble(decision) : own_trouble(decision, tally);
    if (!survey->driver || driver_for(decision, tally) <= survey->driver)
        return trouble;
    if (decision->today == FATBIN_RUNS_NATIVELY)
        return TROUBLE_SASS_BEYOND_DRIVER;
    return needs_jit(decision) && trouble != TROUBLE_NONE ? TROUBLE_PTX_BEYOND_DRIVER : trouble;
}

static struct share *share_for(struct survey *survey, struct troubled *troubled,
                               const struct node *binary, enum fatbin_reason reason) {
    for (size_t i = troubled->shares.count; i-- && troubled->shares.items[i].binary == binary;) {
        if (troubled->shares.items[i].reason == reason)
            return &troubled->shares.items[i];
    }
    return SURVEY_PUSH(survey, &troubled->shares,
                       (struct share){.binary = binary, .reason = reason})
               ? &troubled->shares.items[troubled->shares.count - 1]
               : NULL;
}

static void count_module(struct survey *survey, struct troubled *troubled,
                         const struct decision *decision, const struct tally *tally) {
    const struct verdict *verdict = decision->verdict;
    bool is_nvidias = decision->file->key.is_nvidias;
    struct cure cure = cure_of(decision);
    /* Why NVIDIA's cannot be patched does not matter, since they may not be. */
    struct share *share = share_for(survey, troubled, tally->binary,
                                    is_nvidias ? FATBIN_REASON_HAS_PTX : decision->reason);
    if (!share)
        return;
    unsigned driver = driver_for(decision, tally);
    /* A driver loads machine code from every release of its CUDA, and PTX 8 came with CUDA 12. */
    if (cure_is_safe(cure))
        share->patched_driver =
            MAX(share->patched_driver, driver_for_cuda(verdict->ptx_version / 100 + 4));
    share->modules++;
    share->ptx_size += verdict->report.ptx_size;
    share->driver = MAX(share->driver, driver);
    troubled->cure |= cure.flags;
    troubled->consent |= cure.consents;
    troubled->lowerable += (cure.flags & FATBIN_ALLOW_LOWERING) != 0;
    troubled->modules++;
    troubled->ptx_size += verdict->report.ptx_size;
    troubled->driver = MAX(troubled->driver, driver);
    troubled->sets_status |= decision->file->weight != WEIGHT_NONE;
}

static int compare_shares(const void *first, const void *second) {
    const struct share *a = first;
    const struct share *b = second;
    int names = strcmp(a->binary->name, b->binary->name);
    return a->ptx_size != b->ptx_size ? COMPARE(b->ptx_size, a->ptx_size)
           : a->modules != b->modules ? COMPARE(b->modules, a->modules)
           : names                    ? names
                                      : COMPARE(a->reason, b->reason);
}

struct troubles troubles_take(struct survey *survey, size_t target) {
    struct troubles troubles = {.target = target,
                                .gpu = &survey->session->tree.targets.items[target]};
    FOR_EACH (found, &survey->binaries) {
        const struct node *binary = *found;
        if (!library_set_counts(survey, binary, troubles.gpu))
            continue;
        struct tally tally = tally_of(&troubles, binary);
        const struct framework *owner = frameworks_owner(survey, survey_location(survey, binary));
        tally.is_chosen_by_gpu = tally.cannot_run && owner && owner->description->core &&
                                 core_runs(survey, &troubles, owner);
        for (size_t i = 0; i < gpu_file_of(binary)->plan->modules.count; i++) {
            struct decision decision = decide(gpu_file_of(binary), i, target);
            enum trouble trouble = trouble_of(survey, &decision, &tally);
            if (trouble != TROUBLE_NONE)
                count_module(survey, &troubles.troubled[trouble], &decision, &tally);
        }
    }
    for (size_t i = 0; i < TROUBLE_COUNT; i++)
        VECTOR_SORT(&troubles.troubled[i].shares, compare_shares);
    return troubles;
}

size_t troubled_with(const struct troubled *troubled, enum fatbin_reason reason) {
    size_t modules = 0;
    FOR_EACH (share, &troubled->shares)
        modules += share->reason == reason ? share->modules : 0;
    return modules;
}
