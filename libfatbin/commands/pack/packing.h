/* The steps from the inputs of `pack` to the entries of its one module. */
#ifndef COMMANDS_PACK_PACKING_H
#define COMMANDS_PACK_PACKING_H

#include "commands/pack/variant.h"
#include "session/session.h"

/* All of it lies in the run's pool. */
struct packing {
    struct session *session;
    variant_list variants;
    string_list ir_paths;
};

/* Tells each input's kind by its content. */
bool packing_read(struct packing *packing, struct error *error);
/* Turns the IR into PTX, and submits a job for each target that no given cubin serves. */
bool packing_plan(struct packing *packing, struct error *error);
/* Takes the results of the jobs in. Fails unless each gave a cubin. */
bool packing_take_results(struct packing *packing, struct error *error);

/* The nearest variant of this kind that runs on the target, or NULL. */
const struct variant *packing_choose(const struct packing *packing, enum entry_kind kind,
                                     struct arch target);

#endif
