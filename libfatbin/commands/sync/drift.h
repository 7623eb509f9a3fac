/* Where an environment, or a layer of one, no longer has what one request asks for. */
#ifndef COMMANDS_SYNC_DRIFT_H
#define COMMANDS_SYNC_DRIFT_H

#include "fatbin.h"

/* Decides as add-arch would, and reports the difference as findings. It writes nothing. */
struct fatbin_report *drift_find(const char *const *paths, const struct fatbin_options *options);

bool drift_is_about_gpus(const struct fatbin_finding *finding);
bool drift_is_cured_by_sync(const struct fatbin_finding *finding);

#endif
