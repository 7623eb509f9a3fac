/* Evidence, remedies and commands that several findings share. */
#ifndef DOCTOR_PHRASES_H
#define DOCTOR_PHRASES_H

#include "doctor/troubles.h"

#define SYMPTOM_NO_KERNEL_IMAGE "\"no kernel image is available for execution on the device\""

#define NO_PATCH "No patch changes how kernels are made at run time."

/* "672 MB" */
const char *phrase_size(struct survey *survey, uint64_t bytes);
/* "1 module" */
const char *phrase_modules(struct survey *survey, size_t count);
/* "NAME: 3 of 340 modules" */
const char *phrase_share(struct survey *survey, const struct share *share);

/* "12.8 or later", "8.0 to 12.9" or "12.9 or earlier". Either version may be 0. */
const char *phrase_range(struct survey *survey, unsigned first, unsigned last);
/* "CUDA 8.0 to 12.9": those that know the GPU, up to `limit` unless that is 0. */
const char *phrase_cuda_range(struct survey *survey, const struct arch *gpu, unsigned limit);
/* To upgrade the driver, unless that one has dropped the GPU; or else to take the other way, which
 * may be "". */
const char *phrase_driver_remedy(struct finding *finding, const struct arch *gpu, unsigned needed,
                                 const char *other_way);
void phrase_add_driver(const struct survey *survey, struct finding *finding);

/* The command that patches the input, with these flags and for this driver, if it is not 0. */
void step_add_arch(struct survey *survey, struct finding *finding, const char *purpose,
                   uint64_t flags, unsigned driver);
void step_unset(struct survey *survey, struct finding *finding, const char *variable);
/* Puts the directories first on LD_LIBRARY_PATH, or on Windows's PATH. */
void step_extend_search_path(struct survey *survey, struct finding *finding, const char *purpose,
                             const string_list *directories);
/* For a POSIX shell. */
void step_export(struct survey *survey, struct finding *finding, const char *purpose,
                 const char *name, const char *value);

#endif
