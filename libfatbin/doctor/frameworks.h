/* The frameworks of the catalog: whether they are there, and what they were built with. */
#ifndef DOCTOR_FRAMEWORKS_H
#define DOCTOR_FRAMEWORKS_H

#include "doctor/survey.h"

/* If this fails, the survey has no frameworks, and nothing more can be done with it. */
bool frameworks_survey(struct survey *survey);

/* The framework whose own file this is; or NULL. */
const struct framework *frameworks_owner(struct survey *survey, const char *path);
/* The directory that holds the Python package of the binary's framework; or NULL. */
const char *frameworks_site_of(struct survey *survey, const struct node *binary);
/* The part of the name of that CUDA's runtime that tells its version: "10.1" or "64_101". */
const char *frameworks_runtime_version(struct survey *survey, unsigned cuda);

#endif
