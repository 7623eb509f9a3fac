/* The shared libraries of an environment, with GPU code or without, and the names in them. */
#ifndef DOCTOR_SHARED_LIBRARIES_H
#define DOCTOR_SHARED_LIBRARIES_H

#include "doctor/survey.h"

/* Fills in the survey's libraries. Outside a directory there are none. */
void shared_libraries_survey(struct survey *survey);

/* Reads only the headers. A file that does not open needs nothing. */
struct library *shared_library_read(struct survey *survey, const char *path);

struct constants {
    string_list names; /* Of NVIDIA's libraries. */
    bool has_message;
};

/* Searches its constant data. `message` may be NULL. */
struct constants shared_library_constants(struct survey *survey, const char *path,
                                          const char *message);
/* The first name in the file that starts so, such as a symbol's; or NULL. */
const char *shared_library_symbol(struct survey *survey, const char *path, const char *start);

#endif
