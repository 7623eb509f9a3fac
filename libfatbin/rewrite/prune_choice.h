/* Which entries of a fatbin the kept GPUs need. docs/internals/prune.md gives the rules. */
#ifndef REWRITE_PRUNE_CHOICE_H
#define REWRITE_PRUNE_CHOICE_H

#include "fatbin/targets.h"
#include "object/copies.h"

struct prune_choice {
    const arch_list *gpus;
    bool drop_ptx;
    const arch_list *with_ptx; /* May be NULL. GPUs whose PTX stays all the same. */
    struct link_needs *links;  /* From prune_survey_links. */
    bool keeps_newest_ptx;
};

/* Works out, once for a file, what its device links need of their members. */
bool prune_survey_links(struct pool *pool, struct prune_choice *choice, const struct object *object,
                        struct error *error);

/* Lists the entries that stay, as views of the copy. */
bool prune_choose(struct pool *pool, const struct prune_choice *choice, const struct object *object,
                  const struct copy *copy, bytes_list *kept, struct error *error);

#endif
