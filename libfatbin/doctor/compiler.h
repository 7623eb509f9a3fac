/* Whether a ptxas, an NVRTC or an NVVM knows a GPU, told without running it. */
#ifndef DOCTOR_COMPILER_H
#define DOCTOR_COMPILER_H

#include "doctor/survey.h"

struct compiler {
    const char *path;
    unsigned release; /* Of CUDA; 0 if unknown. */
    struct ptxas_version version;
    struct fact first; /* For the GPU. */
    struct fact last;
};

/* `path` may be NULL. */
struct compiler compiler_at(const struct survey *survey, const char *path, const struct arch *gpu);
bool compiler_is_too_old(const struct compiler *compiler);
/* Too old, or too new. */
bool compiler_is_unfit(const struct compiler *compiler);

/* The first driver that compiles its PTX; 0 if that is not known. */
unsigned compiler_driver_for_ptx(const struct compiler *compiler);

/* For one that is unfit. */
void compiler_add_evidence(const struct survey *survey, struct finding *finding,
                           const struct compiler *compiler);
#endif
