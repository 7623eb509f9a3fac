/* The parts of add-arch, for the commands that build on it. */
#ifndef COMMANDS_ADD_ARCH_H
#define COMMANDS_ADD_ARCH_H

#include "session/session.h"

extern const struct purpose add_arch_purpose;

bool add_arch_check_options(struct session *session, struct error *error);
/* Compiles for the open inputs, and writes them. */
void add_arch_window(struct session *session);

/* fatbin_add_arch for one request of a fatpatch.toml, by which alone its status goes. */
struct fatbin_report *add_arch_for_request(const char *const *paths,
                                           const struct fatbin_options *options);
/* The same. It adds the releases of ptxas that it would have the user install. */
struct fatbin_report *add_arch_for_fix(const char *const *paths,
                                       const struct fatbin_options *options, wheel_set *lacking);
/* The same for one root of a store, whose garbage the caller frees. */
struct fatbin_report *add_arch_for_root(const char *const *paths,
                                        const struct fatbin_options *options);

#endif
