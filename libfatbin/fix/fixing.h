/* One run of fix: what the doctor found, and what is done about it. */
#ifndef FIX_FIXING_H
#define FIX_FIXING_H

#include "doctor/doctor.h"
#include "session/session.h"

struct fixing {
    bool will_record;
    struct input *input;
    const char *paths[2];
    struct fatbin_options options; /* For the commands that it calls. */
    const struct fatbin_input *diagnosis;
    struct prescriptions prescriptions;
    string_list cured_by_settings; /* The names of findings. */
    wheel_set fetched;             /* Or to be fetched. */
    bool compiles;
    struct fatbin_fix *facts;
    VECTOR(const struct fatbin_measure *) measures;
};

static inline bool fixing_is_real(const struct session *session) {
    return session_has_flag(session, FATBIN_CONFIRMED) &&
           !session_has_flag(session, FATBIN_DRY_RUN);
}

/* The text lies in the report's pool, and may be the NULL of a failed allocation. */
bool fixing_add_measure(struct session *session, const char *kind, const char *text,
                        struct error *error);
/* Fetches those that have not been, or plans to. */
bool fixing_fetch(struct session *session, wheel_set wheels, struct error *error);

#endif
