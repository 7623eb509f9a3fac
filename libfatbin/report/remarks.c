#include "report/remarks.h"

#include "base/system.h"
#include "base/text.h"
#include "decide/verdict.h"

#define UNCHECKED "unchecked"

/* PTX that the driver will still compile, on the GPU that has the most. */
struct jit {
    uint64_t size;
    uint64_t nvidias_size;
};

struct situation {
    bool is_patched;
    bool has_package;
    bool has_environment;
    bool may_be_undone;
    bool has_tensorflow;
    bool has_torch;
    bool is_for_windows;
    bool has_any_left;
    bool has_nvidias_left;
    struct jit jit;
    const struct fatbin_file *largest;
    uint64_t largest_size;
};

static bool has_kind(const struct fatbin_input *input, const char *kind) {
    return input->kind && strcmp(input->kind, kind) == 0;
}

static void assess_file(const struct fatbin_file *file, size_t target_count, struct jit *jit,
                        struct situation *situation) {
    uint64_t size = 0;
    for (size_t i = 0; i < target_count; i++)
        size = MAX(size, file->totals[i]->jit_ptx_size);
    if (file->nvidia && file->sets_status && !file->has_finding && size <= SLIGHT_PTX_SIZE)
        size = 0;
    jit->size += size;
    jit->nvidias_size += file->nvidia ? size : 0;
    situation->has_nvidias_left |= size && file->nvidia && file->action == FATBIN_EXCLUDED;
    if (size > situation->largest_size) {
        situation->largest = file;
        situation->largest_size = size;
    }
    for (size_t i = 0; i < target_count; i++)
        situation->has_any_left |= file->totals[i]->unused > 0;
    situation->is_for_windows |= strcmp(file->format, "pe") == 0;
    if (file->action != FATBIN_WRITTEN && file->action != FATBIN_STORED)
        return;
    situation->is_patched = true;
    /* A framework does not judge a GPU by its PTX text. */
    if (strcmp(file->format, "ptx") == 0)
        return;
    situation->has_tensorflow |=
        strstr(file->path, "libtensorflow") || strstr(file->path, "_pywrap_tensorflow");
    situation->has_torch |= strstr(file->path, "torch_cuda") || strstr(file->path, "libtorch");
}

/* Each run of a site is for other GPUs, so their JIT does not add up. */
static void assess(const struct fatbin_report *report, struct situation *situation) {
    struct jit jit = {0};
    for (size_t i = 0; i < report->input_count; i++) {
        const struct fatbin_input *input = report->inputs[i];
        bool is_written = input->action == FATBIN_WRITTEN;
        situation->has_any_left |= input->status != FATBIN_OK || input->has_finding;
        situation->has_environment |= has_kind(input, "environment");
        situation->may_be_undone |=
            has_kind(input, "environment") && is_written && input->file_count && !input->sidecar;
        situation->has_package |=
            is_written && (has_kind(input, "wheel") || has_kind(input, "conda"));
        for (size_t j = 0; j < input->file_count && input->status == FATBIN_OK; j++)
            assess_file(input->files[j], report->target_count, &jit, situation);
    }
    if (jit.size > situation->jit.size)
        situation->jit = jit;
}

struct remarks {
    struct pool *pool;
    struct error *error;
    VECTOR(const struct fatbin_finding *) list;
    bool failed;
};

/* The summary may be the NULL of a failed allocation. */
static void add(struct remarks *remarks, struct fatbin_finding remark) {
    struct fatbin_finding *kept =
        remark.summary ? POOL_NEW(remarks->pool, struct fatbin_finding, 1, remarks->error) : NULL;
    if (kept)
        *kept = remark;
    remarks->failed |= !kept || !VECTOR_PUSH(remarks->pool, remarks->error, &remarks->list, kept);
}

static void add_remaining_jit(struct remarks *remarks, const struct situation *situation) {
#define WAIT_LESS                                                                                  \
    " enlarges the driver's cache, so that you wait less often. To keep that cache between "       \
    "containers and jobs, point CUDA_CACHE_PATH at lasting storage."
    struct fatbin_finding remark = {"jit-remains", .effect = FATBIN_EFFECT_SLOWS};
    remark.remedy = situation->is_for_windows ? "'setx CUDA_CACHE_MAXSIZE 4294967296'" WAIT_LESS
                                              : "'export CUDA_CACHE_MAXSIZE=4294967296'" WAIT_LESS;
    remark.summary = pool_format(remarks->pool, remarks->error,
                                 "The driver will still compile up to %s of PTX, of which %s is in "
                                 "NVIDIA's libraries. The most, %s, is in %s.",
                                 size_text(situation->jit.size).text,
                                 size_text(situation->jit.nvidias_size).text,
                                 size_text(situation->largest_size).text, situation->largest->path);
    add(remarks, remark);
}

static void add_warnings(struct remarks *remarks, const struct situation *situation) {
    if (situation->has_tensorflow)
        add(remarks,
            (struct fatbin_finding){
                "tensorflow-still-warns",
                .summary = "TensorFlow will still warn that it was not built for this GPU: "
                           "that comes from a list fixed at build time, not from the code.",
                .remedy = "The kernels that XLA and TensorFlow generate at "
                          "run time need a ptxas that knows this GPU; 'fatpatch "
                          "doctor' looks for one."});
    if (situation->has_torch)
        add(remarks, (struct fatbin_finding){
                         "torch-still-warns",
                         .summary = "PyTorch will still warn that this GPU is not compatible: that "
                                    "comes from a list fixed at build time, not from the code."});
}

static void add_after_patch(struct remarks *remarks, const struct situation *situation) {
    if (situation->has_package || situation->has_environment)
        add(remarks,
            (struct fatbin_finding){
                "linked-nvidia-code",
                .summary = "NVIDIA's code that is linked statically into a framework cannot "
                           "be told apart, and was patched with it.",
                .remedy = "Whether you may redistribute the result is yours to check."});
    if (situation->may_be_undone)
        add(remarks, (struct fatbin_finding){
                         "may-be-undone",
                         .summary = "A reinstall, conda-pack or 'conda create --clone' puts the "
                                    "originals back.",
                         .remedy = "'fatpatch status' tells, and 'fatpatch sync' mends it. With "
                                   "--sidecar the new code outlasts all three."});
    add(remarks,
        (struct fatbin_finding){
            "time-a-start",
            .summary = "To see the gain, time a start with CUDA_CACHE_PATH set to an empty "
                       "directory."});
    /* Of anything less than an environment, we have not seen all that the program loads. */
    if (situation->has_environment && !situation->has_any_left && !situation->largest)
        add(remarks, (struct fatbin_finding){
                         "no-jit-remains", .summary = "No JIT remains in this environment.",
                         .remedy = "As a test, CUDA_DISABLE_PTX_JIT=1 makes any an error."});
}

bool remarks_make(struct pool *pool, struct fatbin_report *report, bool is_unchecked,
                  struct error *error) {
    struct situation situation = {.is_for_windows = system_is_windows};
    struct remarks remarks = {pool, error, .failed = false};
    assess(report, &situation);
    for (size_t i = 0; i < report->part_count; i++) {
        const struct fatbin_report *part = report->parts[i];
        assess(part, &situation);
        is_unchecked |= part->remark_count && strcmp(part->remarks[0]->name, UNCHECKED) == 0;
    }
    if (is_unchecked)
        add(&remarks, (struct fatbin_finding){
                          UNCHECKED,
                          .summary = "The new code is unchecked, since this machine's driver could "
                                     "not be asked to load it. The GPU may be busy.",
                          .remedy = "'fatpatch verify --gpu' asks it later."});
    if (situation.is_patched)
        add_warnings(&remarks, &situation);
    if (situation.largest)
        add_remaining_jit(&remarks, &situation);
    if (situation.has_nvidias_left)
        add(&remarks,
            (struct fatbin_finding){
                "nvidia-left-alone",
                .summary = "NVIDIA's licence forbids changing its libraries, so they were "
                           "left alone.",
                .remedy = "Once they are installed, --include-nvidia serves them from a "
                          "store, if your licence allows that. Or install versions that "
                          "were built for this GPU."});
    if (situation.is_patched)
        add_after_patch(&remarks, &situation);
    report->remark_count = remarks.list.count;
    report->remarks = remarks.list.items;
    return !remarks.failed;
}
