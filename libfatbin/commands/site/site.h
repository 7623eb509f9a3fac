/* A site: the partitions of a cluster, each with its GPU and its own driver. */
#ifndef COMMANDS_SITE_SITE_H
#define COMMANDS_SITE_SITE_H

#include "session/session.h"

static inline bool site_is_given(const struct fatbin_options *options) {
    return options &&
           options->size >= offsetof(struct fatbin_options, site) + sizeof options->site &&
           options->site;
}

typedef struct fatbin_report *site_command(const char *const *paths,
                                           const struct fatbin_options *options);

/* Calls check or add-arch, which has that purpose, once for each driver. */
struct fatbin_report *site_run(const struct purpose *purpose, site_command *command,
                               const char *const *paths, const struct fatbin_options *options);

#endif
