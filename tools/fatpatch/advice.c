#include "advice.h"

#include "cli.h"
#include "console.h"
#include "inputs.h"

#include <string.h>

struct situation {
    bool patched;
    bool packaged;
    bool whole_environment;
    bool may_be_undone;
    bool tensorflow;
    bool torch;
    bool windows;
    bool anything_left;
    bool nvidia_left;
    /* PTX that the driver will still compile, on the target that has the most. */
    uint64_t nvidia_jit;
    uint64_t other_jit;
    const struct fatbin_file *largest;
    uint64_t largest_jit;
};

static void assess_file(const struct fatbin_report *report, const struct fatbin_file *file,
                        struct situation *situation) {
    uint64_t jit = 0;
    for (size_t i = 0; i < report->target_count; i++) {
        bool left = file->totals[i]->left > 0;
        jit = file->totals[i]->jit_ptx_size > jit ? file->totals[i]->jit_ptx_size : jit;
        situation->anything_left |= left;
        situation->nvidia_left |= left && file->nvidia && file->action == FATBIN_EXCLUDED;
    }
    *(file->nvidia ? &situation->nvidia_jit : &situation->other_jit) += jit;
    if (jit > situation->largest_jit) {
        situation->largest = file;
        situation->largest_jit = jit;
    }
    situation->windows |= strcmp(file->format, "pe") == 0;
    if (file->action != FATBIN_WRITTEN && file->action != FATBIN_STORED)
        return;
    situation->patched = true;
    situation->tensorflow |=
        strstr(file->path, "libtensorflow") || strstr(file->path, "_pywrap_tensorflow");
    situation->torch |= strstr(file->path, "torch_cuda") || strstr(file->path, "libtorch");
}

/* Each run of a site is for other GPUs, so their JIT does not add up. */
static struct situation assess(const struct fatbin_report *report, struct situation earlier) {
    struct situation situation = earlier;
    situation.nvidia_jit = situation.other_jit = 0;
    for (size_t i = 0; i < report->input_count; i++) {
        const struct fatbin_input *input = report->inputs[i];
        situation.anything_left |= input->status != FATBIN_OK || input->incomplete;
        situation.whole_environment |= input->kind && strcmp(input->kind, "environment") == 0;
        situation.may_be_undone |= input->kind && strcmp(input->kind, "environment") == 0 &&
                                   input->action == FATBIN_WRITTEN && !input->sidecar;
        situation.packaged |= input_is_package(input) && input->action == FATBIN_WRITTEN;
        for (size_t j = 0; j < input->file_count && input->status == FATBIN_OK; j++)
            assess_file(report, input->files[j], &situation);
    }
    if (earlier.nvidia_jit + earlier.other_jit > situation.nvidia_jit + situation.other_jit) {
        situation.nvidia_jit = earlier.nvidia_jit;
        situation.other_jit = earlier.other_jit;
    }
    return situation;
}

static void print_remaining_jit(const struct situation *situation) {
    printf(
        "\nThe driver will still compile up to %s of PTX, of which %s is in NVIDIA's libraries.\n"
        "The most, %s, is in ",
        figure_size(situation->nvidia_jit + situation->other_jit).text,
        figure_size(situation->nvidia_jit).text, figure_size(situation->largest_jit).text);
    console_text(stdout, situation->largest->path);
    printf(". To wait for that less often:\n"
           "  - Enlarge the driver's cache: %s\n"
           "  - Keep that cache between containers and jobs: point CUDA_CACHE_PATH at lasting "
           "storage.\n",
           situation->windows ? "setx CUDA_CACHE_MAXSIZE 4294967296"
                              : "export CUDA_CACHE_MAXSIZE=4294967296");
    if (situation->nvidia_jit)
        puts("  - Install versions of NVIDIA's libraries that were built for this GPU, if your\n"
             "    framework accepts them.");
}

static void print_after_patch(const struct situation *situation) {
    putchar('\n');
    if (situation->tensorflow)
        puts("TensorFlow will still warn that it was not built for this GPU: that comes from a "
             "list\n"
             "fixed at build time, not from the code.\n"
             "No patch reaches the kernels that XLA and TensorFlow generate at run time. Those "
             "need a\n"
             "ptxas that knows this GPU; 'fatpatch doctor' looks for one.");
    if (situation->torch)
        puts("PyTorch will still warn that this GPU is not compatible: that comes from a list\n"
             "fixed at build time, not from the code.");
    if (situation->packaged || situation->whole_environment)
        puts("NVIDIA's code that is linked statically into a framework cannot be told apart, and "
             "was\n"
             "patched with it. Whether you may redistribute the result is yours to check.");
    if (situation->may_be_undone)
        puts(
            "A reinstall, conda-pack or 'conda create --clone' puts the originals back. 'fatpatch "
            "status'\n"
            "tells, and 'fatpatch sync' mends it. With --sidecar the new code outlasts all three.");
    puts("To see the gain, time a start with an empty driver cache:");
    puts(situation->windows ? "  set CUDA_CACHE_PATH=%TEMP%\\empty-%RANDOM%"
                            : "  export CUDA_CACHE_PATH=$(mktemp -d)");
    /* Of anything less than an environment, we have not seen all that the program loads. */
    if (situation->whole_environment && !situation->anything_left)
        puts("No JIT remains in this environment. As a test, CUDA_DISABLE_PTX_JIT=1 makes any an "
             "error.");
}

void advice_print(const struct fatbin_report *const *runs, size_t count) {
    struct situation situation = {.windows = SHELL_IS_CMD};
    for (size_t i = 0; i < count; i++)
        situation = assess(runs[i], situation);
    if (situation.largest)
        print_remaining_jit(&situation);
    if (situation.nvidia_left)
        puts(
            "NVIDIA's licence forbids changing its libraries, so they were left alone. Once\n"
            "they are installed, --include-nvidia serves them from a store, if yours allows that.");
    if (situation.patched)
        print_after_patch(&situation);
}
