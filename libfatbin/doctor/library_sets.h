/* Packages with one library for each CUDA, of which they load only one. */
#ifndef DOCTOR_LIBRARY_SETS_H
#define DOCTOR_LIBRARY_SETS_H

#include "doctor/survey.h"

/* Lists each framework's set, and chooses from it. */
void library_sets_survey(struct survey *survey);

/* False only for a member of a set that is passed over on the GPU, or with NULL on the newest. */
bool library_set_loads(struct survey *survey, const char *path, const struct arch *gpu);

/* Whether the binary's faults count on the GPU: it is neither excluded nor passed over. */
bool library_set_counts(struct survey *survey, const struct node *binary, const struct arch *gpu);

#endif
