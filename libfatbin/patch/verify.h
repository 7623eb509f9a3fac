#ifndef PATCH_VERIFY_H
#define PATCH_VERIFY_H

#include "patch/plan.h"

/* Reads a patched file as a stranger would, and checks that its references lead to the intended
 * containers, that nothing else in memory changed, and that it restores to `base`. */
bool verify_output(struct bytes output, const struct binary_options *options,
                   const struct binary *base, const struct rewrite *rewrite,
                   const struct plan *plan, struct error *error);

#endif
