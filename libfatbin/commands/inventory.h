/* What a binary's modules hold, entry by entry. */
#ifndef COMMANDS_INVENTORY_H
#define COMMANDS_INVENTORY_H

#include "session/session.h"

/* An entry, and its description in the report. */
struct stock_item {
    struct entry entry;
    struct fatbin_entry *report;
    const struct fatbin *module;
    size_t member; /* From 1 within its device link; else 0. */
};

typedef VECTOR(struct stock_item) stock_list;

/* Gives the binary's entries, fatbin by fatbin. Sets its task's `listed` if they are for the
 * report; else all lies in the pool. */
bool inventory_list(struct pool *pool, struct node *node, bool is_for_report, stock_list *stock,
                    struct error *error);

/* A purpose's `examine`: the same, with the kernels if they are asked for. */
bool inventory_take(struct gpu_file *file, struct session *session, struct error *error);

#endif
