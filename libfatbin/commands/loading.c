#include "commands/loading.h"

#include "base/system.h"
#include "commands/driver.h"
#include "fatbin/cubin.h"
#include "fatbin/nature.h"
#include "fatbin/payload.h"
#include "fatbin/selection.h"
#include "report/finding.h"

/* Of each file. JIT takes seconds for a module of this size, and minutes for the largest. */
enum {
    SAMPLED_MODULES = 16,
    SAMPLED_PTX_SIZE = 1 << 20,
};

struct loading {
    struct driver driver;
    struct fatbin_gpu *report;
    VECTOR(const struct fatbin_load *) loads;
    string_list ptxas_versions;
};

struct subject {
    const struct module *module;
    struct fatbin_load *report;
    bool has_cubin;
    uint64_t ptx_size; /* 0 unless JIT can be compared with a cubin of ours. */
    struct trial native;
    struct trial jit;
};

struct work {
    struct pool pool;
    struct node *node;
    struct session *session;
    struct loading *loading;
    VECTOR(struct subject) subjects;
    struct packs packs; /* Of the last module that came from a store. */
    const struct matches *from;
    struct sidecar_hash key;
};

bool loading_start(struct session *session, struct error *error) {
    struct pool *pool = session->report_pool;
    struct loading *loading = session->state = POOL_NEW(&session->pool, struct loading, 1, error);
    if (!loading || !(loading->report = POOL_NEW(pool, struct fatbin_gpu, 1, error)))
        return false;
    struct driver *driver = &loading->driver;
    *driver = (struct driver){session->tree.monitor,
                              .timeout_seconds = (double)session->tree.options.timeout_seconds};
    if (!driver_open(&session->pool, driver, error))
        return false;
    struct arch gpu = {.number = driver->gpu};
    *loading->report = (struct fatbin_gpu){
        .name = pool_copy(pool, bytes_of_text(driver->gpu_name), error),
        .arch = pool_copy(pool, bytes_of_text(arch_name(gpu).text), error),
        .cuda_version = pool_format(pool, error, "%u.%u", driver->cuda_version / 1000,
                                    driver->cuda_version % 1000 / 10),
        .driver = system_driver_version(&session->pool)};
    if (!loading->report->name || !loading->report->arch || !loading->report->cuda_version)
        return false;
    session->gpu_facts = loading->report;
    session->tree.targets = (arch_list){0};
    return VECTOR_PUSH(&session->pool, error, &session->tree.targets, gpu);
}

static bool note_ptxas(struct work *work, struct fatbin_load *load, struct ptxas_version version,
                       struct error *error) {
    string_list *known = &work->loading->ptxas_versions;
    struct pool *pool = work->session->report_pool;
    const char *text =
        pool_format(&work->pool, error, "%u.%u.%u", version.major, version.minor, version.patch);
    FOR_EACH (each, known)
        load->added_with = text && strcmp(*each, text) == 0 ? *each : load->added_with;
    return text &&
           (load->added_with || ((load->added_with = pool_copy(pool, bytes_of_text(text), error)) &&
                                 VECTOR_PUSH(pool, error, known, load->added_with)));
}

/* For a cubin of ours. A damaged one is still the driver's to refuse. */
static bool list_kernels(struct work *work, const struct entry *cubin, struct subject *subject,
                         struct error *error) {
    struct pool scratch = {0};
    symbol_list symbols = {0};
    bool listed = symbols_of_entry(&scratch, cubin, &symbols, error) || error_is_the_inputs(error);
    FOR_EACH (symbol, &symbols) {
        if (listed && symbol->kind == SYMBOL_KERNEL && symbol->name[0] &&
            !strchr(symbol->name, '\n')) {
            const char *name = pool_copy(&work->pool, bytes_of_text(symbol->name), error);
            listed = name && VECTOR_PUSH(&work->pool, error, &subject->native.kernels, name);
        }
    }
    pool_free(&scratch);
    return listed;
}

static bool is_for_a_linker(const struct fatbin *fatbin, const struct entry *cubin) {
    struct pool pool = {0};
    struct bytes start;
    struct error ignored;
    bool is_relocatable = cubin && payload_is_readable(cubin) &&
                          payload_read(&pool, cubin, CUBIN_PREFIX_SIZE, &start, &ignored) &&
                          cubin_is_relocatable(start);
    pool_free(&pool);
    return is_relocatable || !fatbin->is_module ||
           fatbin_reported_linkage(fatbin) == FATBIN_LINK_MEMBER;
}

/* The fatbin is copied, so that a file of many modules needs only one pack at a time. */
static bool take_from_store(struct work *work, size_t index, const struct stored_cubin **stored,
                            struct bytes *fatbin, struct error *error) {
    const struct task *task = gpu_file_of(work->node)->task;
    const struct matches *const both[] = {&task->matches, &task->other_matches};
    const struct matches *from = NULL;
    for (size_t i = 0; i < COUNT_OF(both); i++) {
        const struct stored_cubin *cubin =
            both[i]->sidecar ? match_pick(&both[i]->modules.items[index], work->loading->driver.gpu,
                                          gpu_file_of(work->node)->key.patch_driver)
                             : NULL;
        if (cubin && (!from || stored_cubin_beats(cubin, *stored))) {
            from = both[i];
            *stored = cubin;
        }
    }
    if (!from)
        return true;
    if (from != work->from || !sidecar_hash_equal(work->key, (*stored)->key))
        packs_close(&work->packs);
    work->from = from;
    work->key = (*stored)->key;
    if (!matches_read(from, *stored, &work->packs, fatbin, error))
        return false;
    fatbin->data = (const uint8_t *)pool_copy(&work->pool, *fatbin, error);
    return fatbin->data != NULL;
}

static bool add_subject(struct work *work, size_t index, struct fatbin_load load,
                        struct error *error) {
    const struct task *task = gpu_file_of(work->node)->task;
    const struct module *module = &task->plan.modules.items[index];
    const struct stored_cubin *stored = NULL;
    load.offset = object_offset_of(&task->binary.object, module->fatbin->bytes);
    struct subject subject = {module,
                              POOL_NEW(work->session->report_pool, struct fatbin_load, 1, error),
                              .native.fatbin = module->fatbin->bytes};
    if (!take_from_store(work, index, &stored, &subject.native.fatbin, error))
        return false;
    load.in_sidecar = stored != NULL;
    if (!subject.report ||
        !VECTOR_PUSH(work->session->report_pool, error, &work->loading->loads, subject.report))
        return false;
    *subject.report = load;
    unsigned gpu = work->loading->driver.gpu;
    struct entry cubin;
    struct entry ptx;
    subject.has_cubin = select_cubin(subject.native.fatbin, gpu, &cubin);
    if (is_for_a_linker(module->fatbin, subject.has_cubin ? &cubin : NULL))
        return true;

    bool is_ours =
        subject.has_cubin && stored && arch_compare(cubin_arch(stored->note), cubin.arch) == 0;
    const struct addition *added =
        subject.has_cubin && !is_ours
            ? record_addition(&task->binary.record, module->fatbin->id, cubin.arch)
            : NULL;
    if ((is_ours || added) &&
        !(note_ptxas(work, subject.report, added ? added->ptxas : cubin_ptxas(stored->note),
                     error) &&
          list_kernels(work, &cubin, &subject, error)))
        return false;
    if (subject.native.kernels.count && select_ptx(subject.native.fatbin, gpu, &ptx))
        subject.ptx_size = ptx.plain_size ? ptx.plain_size : ptx.payload.size;
    return VECTOR_PUSH(&work->pool, error, &work->subjects, subject);
}

/* Its entries but the cubins, which leaves the driver the PTX that it would have picked. */
static bool prepare_jit(struct pool *pool, struct subject *subject, struct error *error) {
    struct buffer fatbin = {.pool = pool, .error = error};
    struct entry_cursor entries = entries_of(subject->native.fatbin);
    buffer_append(&fatbin, bytes_of(subject->native.fatbin.data, FATBIN_HEADER_SIZE));
    for (struct entry entry; entry_take_stored(&entries, &entry);) {
        if (entry.kind != ENTRY_CUBIN)
            buffer_append(&fatbin, entry.whole);
    }
    if (!fatbin.failed)
        fatbin_build_header(fatbin.content.items, fatbin.content.count - FATBIN_HEADER_SIZE);
    subject->jit = (struct trial){buffer_bytes(&fatbin), .kernels = subject->native.kernels};
    return !fatbin.failed;
}

static bool can_be_compared(const struct subject *subject, uint64_t largest) {
    return subject->ptx_size && subject->ptx_size <= largest &&
           subject->native.result == FATBIN_LOADED;
}

/* The sample is spread over the file. If all its modules are large, it is the smallest. */
static bool try_jit(struct work *work, struct error *error) {
    bool takes_all = session_has_flag(work->session, FATBIN_ALL_KERNELS);
    uint64_t largest = UINT64_MAX;
    size_t count = 0;
    FOR_EACH (subject, &work->subjects) {
        if (!takes_all && can_be_compared(subject, largest))
            largest = MAX(subject->ptx_size, SAMPLED_PTX_SIZE);
    }
    FOR_EACH (subject, &work->subjects)
        count += can_be_compared(subject, largest);
    size_t step = takes_all ? 1 : (count + SAMPLED_MODULES - 1) / SAMPLED_MODULES;
    size_t seen = 0;
    VECTOR(struct trial *) trials = {0};
    FOR_EACH (subject, &work->subjects) {
        if (step && can_be_compared(subject, largest) && seen++ % step == 0 &&
            !(prepare_jit(&work->pool, subject, error) &&
              VECTOR_PUSH(&work->pool, error, &trials, &subject->jit)))
            return false;
    }
    return driver_try(&work->pool, &work->loading->driver, true, trials.items, trials.count, error);
}

static bool try_all(struct work *work, struct error *error) {
    VECTOR(struct trial *) trials = {0};
    FOR_EACH (subject, &work->subjects) {
        if (!VECTOR_PUSH(&work->pool, error, &trials, &subject->native))
            return false;
    }
    return driver_try(&work->pool, &work->loading->driver, false, trials.items, trials.count,
                      error) &&
           try_jit(work, error);
}

enum complaint {
    NO_MACHINE_CODE,
    LOAD_FAILED,
    OTHER_PTX_VERSION,
    OTHER_ATTRIBUTES,
    NOT_COMPARED,
    COMPLAINT_COUNT,
};

#define REPORT_IT                                                                                  \
    "If fatpatch added the cubin, restore the file, and report this with the output of --json."

static const struct fatbin_finding complaints[COMPLAINT_COUNT] = {
    [NO_MACHINE_CODE] = {"no-machine-code", true,
                         .summary = "A module has no machine code for this GPU, so it does not "
                                    "load without JIT.",
                         .remedy = "'fatpatch check native' says what would serve it."},
    [LOAD_FAILED] = {"load-failed", true,
                     .summary = "The driver does not load a module that has machine code for this "
                                "GPU.",
                     .remedy = "The driver may be older than the ptxas; 'fatpatch add-arch "
                               "native' then replaces the code. " REPORT_IT},
    [OTHER_PTX_VERSION] = {"other-ptx-version", true,
                           .summary = "A kernel reports another PTX version than with JIT. CUB and "
                                      "Thrust choose their launch sizes by it.",
                           .remedy = REPORT_IT},
    [OTHER_ATTRIBUTES] = {"other-attributes", false,
                          .summary = "A kernel uses other resources than with JIT. That is usual "
                                     "where ptxas and the driver are of different releases."},
    [NOT_COMPARED] = {"not-compared", false,
                      .summary = "JIT gave nothing to compare a cubin with. That is usual for PTX "
                                 "that was made for another GPU."},
};

#define PLACE "%s, the module at offset %#" PRIx64 ": "

static void compare(const struct work *work, const struct subject *subject,
                    struct finding *findings) {
    static const char *const names[ATTRIBUTE_COUNT] = {"threads at most",
                                                       "bytes of shared memory",
                                                       "bytes of constant memory",
                                                       "bytes of local memory",
                                                       "registers",
                                                       "as its PTX version"};
    struct fatbin_load *load = subject->report;
    load->compared_kernels = subject->jit.kernels.count;
    for (size_t i = 0; i < load->compared_kernels; i++) {
        const unsigned *ours = subject->native.attributes[i];
        const unsigned *theirs = subject->jit.attributes[i];
        load->differing_kernels += memcmp(ours, theirs, sizeof *subject->jit.attributes) != 0;
        for (size_t j = 0; j < ATTRIBUTE_COUNT; j++) {
            if (ours[j] != theirs[j])
                finding_add_evidence(
                    &findings[j == ATTRIBUTE_PTX_VERSION ? OTHER_PTX_VERSION : OTHER_ATTRIBUTES],
                    PLACE "%s has %u %s, and %u with JIT", work->node->name, load->offset,
                    subject->jit.kernels.items[i], ours[j], names[j], theirs[j]);
        }
    }
}

static bool report_subject(const struct work *work, const struct subject *subject,
                           struct finding *findings, struct error *error) {
    struct fatbin_load *load = subject->report;
    const char *name = work->node->name;
    load->result = subject->native.result;
    if (subject->jit.result == FATBIN_LOADED)
        compare(work, subject, findings);
    else if (subject->jit.error)
        finding_add_evidence(&findings[NOT_COMPARED], PLACE "%s", name, load->offset,
                             subject->jit.error);
    if (!subject->native.error)
        return true;
    bool is_foreseen = !subject->has_cubin && load->result == FATBIN_REFUSED;
    if (!is_foreseen || reason_matters(subject->module->verdicts->report.reason))
        finding_add_evidence(&findings[is_foreseen ? NO_MACHINE_CODE : LOAD_FAILED], PLACE "%s",
                             name, load->offset, subject->native.error);
    load->error =
        pool_copy(work->session->report_pool, bytes_of_text(subject->native.error), error);
    return load->error != NULL;
}

static bool report(const struct work *work, struct error *error) {
    struct fatbin_gpu *gpu = work->loading->report;
    struct finding findings[COMPLAINT_COUNT];
    bool reported = true;
    for (size_t i = 0; i < COMPLAINT_COUNT; i++) {
        findings[i] = finding_start(work->session, complaints[i].name, false, error);
        findings[i].report = complaints[i];
        findings[i].report.target = gpu->arch;
    }
    findings[NO_MACHINE_CODE].report.is_fault = gpu_file_of(work->node)->weight == WEIGHT_FULL;
    FOR_EACH (subject, &work->subjects) {
        const struct fatbin_load *load = subject->report;
        reported = reported && report_subject(work, subject, findings, error);
        gpu->loaded += load->result == FATBIN_LOADED;
        gpu->refused += load->result == FATBIN_REFUSED;
        gpu->crashed += load->result == FATBIN_CRASHED;
        gpu->compared_kernels += load->compared_kernels;
        gpu->differing_kernels += load->differing_kernels;
    }
    for (size_t i = 0; i < COMPLAINT_COUNT; i++)
        reported = reported && finding_finish_if_evident(&findings[i], work->node->input);
    return reported;
}

bool loading_examine(struct gpu_file *file, struct session *session, struct error *error) {
    struct node *node = file->node;
    struct loading *loading = session->state;
    struct work work = {.node = node, .session = session, .loading = loading};
    struct fatbin_load load = {
        .input = pool_copy(session->report_pool, bytes_of_text(node->input->source.path), error),
        .file = pool_copy(session->report_pool, bytes_of_text(node->name), error)};
    bool examined = load.input && load.file;
    for (size_t i = 0; examined && i < gpu_file_of(node)->task->plan.modules.count; i++)
        examined = add_subject(&work, i, load, error);
    examined =
        examined && (!work.subjects.count || (try_all(&work, error) && report(&work, error)));
    packs_close(&work.packs);
    pool_free(&work.pool);
    loading->report->load_count = loading->loads.count;
    loading->report->loads = loading->loads.items;
    loading->report->ptxas_count = loading->ptxas_versions.count;
    loading->report->ptxas_versions = loading->ptxas_versions.items;
    return examined;
}
