/* Building the findings of a report. All their parts lie in the report's pool. */
#ifndef REPORT_FINDING_H
#define REPORT_FINDING_H

#include "session/session.h"

/* The first failure sticks, so that a writer checks only finding_finish. */
struct finding {
    struct fatbin_finding report; /* Its texts are static, or from finding_text. */
    struct pool *pool;
    struct error *error;
    string_list evidence;
    VECTOR(const struct fatbin_step *) steps;
    bool failed;
};

struct finding finding_start(const struct session *session, const char *name, bool is_fault,
                             struct error *error);
const char *finding_text(struct finding *finding, const char *format, ...) PRINTF_LIKE(2);
void finding_add_evidence(struct finding *finding, const char *format, ...) PRINTF_LIKE(2);
/* Copies the arguments, which end with NULL. `purpose` is static. */
void finding_add_step(struct finding *finding, const char *purpose, const char *const *arguments);
/* The same for Windows's cmd. No argument may hold a quotation mark, or a % from an input. */
void finding_add_cmd_step(struct finding *finding, const char *purpose,
                          const char *const *arguments);
/* Adds it to the input. */
bool finding_finish(struct finding *finding, struct input *input);
/* The same, but one that has gathered no evidence is dropped. */
bool finding_finish_if_evident(struct finding *finding, struct input *input);

#endif
