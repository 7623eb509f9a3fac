/* The architectures that a user asks for. */
#ifndef ARCH_TARGETS_H
#define ARCH_TARGETS_H

#include "arch/arch.h"
#include "base/pool.h"

typedef VECTOR(struct arch) arch_list;

/* Reads a list such as "sm_86,12.0;rtx5090" into ascending order, without repeats. */
bool targets_parse(struct pool *pool, const char *text, arch_list *targets, struct error *error);
/* Whether the text is one architecture or GPU. */
bool targets_is_name(const char *text);

#endif
