/* What a venv that was made with --system-site-packages imports from outside. */
#ifndef FORMATS_RECORDS_BASE_ENVIRONMENT_H
#define FORMATS_RECORDS_BASE_ENVIRONMENT_H

#include "base/pool.h"

/* Whether the directory is the root of such a venv. */
bool base_environment_find_if_used(const char *venv, bool *is_used, struct error *error);
/* Adds those directories of the base and of the user. Fails as FATBIN_ERROR_UNSUPPORTED if the base
 * is not there. */
bool base_environment_list_places(struct pool *pool, const char *venv, string_list *places,
                                  struct error *error);

#endif
