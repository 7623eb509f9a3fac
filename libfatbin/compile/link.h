/* The jobs that link relocatable device code. */
#ifndef COMPILE_LINK_H
#define COMPILE_LINK_H

#include "compile/spool.h"

/* Sets the job's cache key, from the keys of its members. */
void link_make_key(struct job *job);

/* Settles the link as refused or failed if one of its members was. */
void link_inherit_fault(struct job *job);

/* attempt_run, once the spool is sealed with all the members in it. */
bool link_run(struct pool *pool, const struct job *job, const struct spool *spool,
              struct process_request request, struct attempt *attempt, struct error *error);

#endif
