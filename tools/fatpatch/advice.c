#include "advice.h"

#include "tally.h"

#include <stdio.h>
#include <string.h>

struct situation {
    bool patched;
    bool tensorflow;
    bool torch;
    bool windows;
};

static struct situation assess(const struct fatbin_report *report) {
    struct situation situation = {0};
    for (size_t i = 0; i < report->input_count; i++) {
        for (size_t j = 0; j < report->inputs[i]->file_count; j++) {
            const struct fatbin_file *file = report->inputs[i]->files[j];
            if (file->action != FATBIN_WRITTEN)
                continue;
            situation.patched = true;
            situation.tensorflow |=
                strstr(file->path, "libtensorflow") || strstr(file->path, "_pywrap_tensorflow");
            situation.torch |= strstr(file->path, "torch_cuda") || strstr(file->path, "libtorch");
            situation.windows |= strcmp(file->format, "pe") == 0;
        }
    }
    return situation;
}

void advice_print(const struct fatbin_report *report) {
    struct situation situation = assess(report);
    if (!situation.patched)
        return;
    putchar('\n');
    if (situation.tensorflow)
        puts("TensorFlow will still warn that it was not built for this GPU: that comes from a "
             "list\n"
             "fixed at build time, not from the code.");
    if (situation.torch)
        puts("PyTorch will still warn that this GPU is not compatible: that comes from a list\n"
             "fixed at build time, not from the code.");
    puts("To see the gain, time a start with an empty driver cache:");
    puts(situation.windows ? "  set CUDA_CACHE_PATH=%TEMP%\\empty-%RANDOM%"
                           : "  export CUDA_CACHE_PATH=$(mktemp -d)");
}
