/* The settings that an environment has, and those that would cure it. */
#ifndef DOCTOR_SETTINGS_H
#define DOCTOR_SETTINGS_H

#include "doctor/prescription.h"
#include "doctor/survey.h"

/* Reads them, and adds the plain ones to the survey's variables. */
void settings_survey(struct survey *survey);
/* Adds the directories that the settings put at the start, or at the end, of such a list. */
void settings_add_directories(struct survey *survey, const char *name, enum setting_kind kind,
                              string_list *directories);
/* The value that the hooks give where the user has none; or NULL. */
const char *settings_value(struct survey *survey, const char *name);

/* These offer a cure for the finding, unless the environment cannot take it, or the user's own
 * value would win. */
void settings_offer_value(struct survey *survey, const struct finding *finding, const char *name,
                          const char *value);
void settings_offer_directories(struct survey *survey, const struct finding *finding,
                                const string_list *directories);
/* `found` is a ptxas that meets the demand, or NULL. */
void settings_offer_ptxas(struct survey *survey, const struct finding *finding,
                          struct setting setting, struct demand demand, const char *found);

#endif
