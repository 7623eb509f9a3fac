/* Carrying the doctor's prescriptions out: settings, and the copies of ptxas that they lead to. */
#ifndef FIX_PRESCRIPTIONS_H
#define FIX_PRESCRIPTIONS_H

#include "session/session.h"

/* A pass of a fixing. It also gives the variables that a command would get. */
bool prescriptions_follow(struct session *session, struct error *error);

#endif
