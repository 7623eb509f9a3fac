/* The modules that are in trouble on one GPU, by kind of trouble and by file. */
#ifndef DOCTOR_TROUBLES_H
#define DOCTOR_TROUBLES_H

#include "doctor/survey.h"

enum trouble {
    TROUBLE_CURABLE_JIT,
    TROUBLE_LASTING_JIT,
    TROUBLE_NVIDIA_JIT,
    TROUBLE_NO_CODE,
    TROUBLE_PERHAPS_NO_CODE,   /* It may never be loaded, or may run after all. */
    TROUBLE_SOME_WITHOUT_CODE, /* In a file that otherwise runs. */
    TROUBLE_NVIDIA_NO_CODE,
    TROUBLE_MISLABELLED_PTX, /* Its header fits the GPU, and its text does not. */
    TROUBLE_TIED_PTX,
    TROUBLE_PTX_BEYOND_DRIVER,
    TROUBLE_SASS_BEYOND_DRIVER,
    TROUBLE_COUNT,
    TROUBLE_NONE = TROUBLE_COUNT,
};

/* The modules of one file that have the same trouble for the same reason. */
struct share {
    const struct node *binary;
    enum fatbin_reason reason;
    size_t modules;
    uint64_t ptx_size;
    unsigned driver;         /* The oldest that loads them all. */
    unsigned patched_driver; /* The same once they are compiled ahead; 0 if none can be. */
};

struct troubled {
    VECTOR(struct share) shares; /* The largest first. */
    size_t modules;
    uint64_t ptx_size;
    unsigned driver;
    uint64_t cure;    /* The flags that add-arch lacks to serve those that it can. */
    uint64_t consent; /* Those that it needs to patch them at a risk. */
    size_t lowerable;
    bool sets_status;
};

struct troubles {
    size_t target;
    const struct arch *gpu;
    struct troubled troubled[TROUBLE_COUNT];
};

/* The GPUs that some modules have code for. */
struct code {
    arch_list sass;
    arch_list ptx;
};

/* What a file was built with, as far as one target is concerned. */
struct built_for {
    struct code without_ptx; /* Of the modules that cannot run on the target. */
    struct code with_ptx;
    unsigned cuda_major; /* Of the first cubin that does run; 0 if unknown. */
    /* Of the smallest of its own that run. Older cubins do not say what made them. */
    struct arch arch;
    struct ptxas_version ptxas;
};

/* Notes what a list of troubles needs from the content, which is gone by the time that it is taken.
 */
bool troubles_prepare(const struct gpu_file *file, struct error *error);
struct troubles troubles_take(struct survey *survey, size_t target);

const struct built_for *troubles_built_for(const struct troubles *troubles,
                                           const struct node *binary);
/* For a share that cannot run. */
const struct code *troubles_code_of(const struct troubles *troubles, const struct share *share);
/* How many cubins fatpatch has added to the file that run on the GPU. */
size_t troubles_additions(const struct troubles *troubles, const struct node *binary);
/* How many of the modules have the reason. */
size_t troubled_with(const struct troubled *troubled, enum fatbin_reason reason);

#endif
