/* The first look at an input: its system, its packages and its driver. */
#ifndef DOCTOR_ENVIRONMENT_H
#define DOCTOR_ENVIRONMENT_H

#include "doctor/survey.h"

void environment_survey(struct survey *survey);

#endif
