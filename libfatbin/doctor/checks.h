/* Each check reports its findings to the survey. docs/reference.md lists them. */
#ifndef DOCTOR_CHECKS_H
#define DOCTOR_CHECKS_H

#include "doctor/compiler.h"
#include "doctor/troubles.h"

/* builds.c */
void check_builds(struct survey *survey);
void check_patches(struct survey *survey, const struct troubles *troubles);
void check_own_cubins(struct survey *survey, const struct troubles *troubles);

/* code.c */
void check_code(struct survey *survey, const struct troubles *troubles);

/* driver.c */
void check_driver(struct survey *survey, const struct troubles *troubles);

/* jit.c */
void check_jit(struct survey *survey, const struct troubles *troubles);

/* jit_cache.c */
void check_jit_cache(struct survey *survey, const struct troubles *troubles);
void check_jit_variables(struct survey *survey);

/* libraries.c */
void check_libraries(struct survey *survey);

/* library_versions.c */
void check_cudnn(struct survey *survey);
void check_support(struct survey *survey, const struct arch *gpu);

/* nvjitlink.c */
void check_nvjitlink(struct survey *survey);

/* nvrtc.c; its survey comes first. */
void nvrtc_survey(struct survey *survey);
void check_nvrtc(struct survey *survey, const struct arch *gpu);

/* nvvm.c */
void check_nvvm(struct survey *survey, const struct arch *gpu);

/* triton.c */
void check_triton(struct survey *survey, const struct arch *gpu);

/* xla.c */
void check_ptxas(struct survey *survey, const struct arch *gpu);
void check_ptxas_against_driver(struct survey *survey, const struct arch *gpu, const char *user,
                                const struct compiler *ptxas);
void check_ptxas_is_found(struct survey *survey);
void check_xla(struct survey *survey, const struct arch *gpu);

#endif
