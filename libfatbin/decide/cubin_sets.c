#include "decide/cubin_sets.h"

#include "base/path.h"
#include "decide/gpu_file.h"
#include "decide/judge.h"

static bool is_file_of_its_own(const struct node *binary) {
    return binary->loose_places.count == 1 && !binary->parent->is_object;
}

/* What it shares with the code beside it. */
static struct bytes home_of(const struct node *binary) {
    return is_file_of_its_own(binary)
               ? bytes_of(binary->name, (size_t)(path_name(binary->name) - binary->name))
               : bytes_of_text(binary->name);
}

static bool serves(const struct node *binary, size_t target) {
    FOR_EACH (module, &gpu_file_of(binary)->plan->modules) {
        const struct fatbin_verdict *verdict = &module->verdicts[target].report;
        /* Cubins for other GPUs must not hide that the PTX beside them can be compiled. */
        bool can_run =
            verdict->after != FATBIN_CANNOT_RUN || reasons_consent(reason_bit(verdict->reason));
        if (can_run && reason_matters(verdict->reason) && verdict->reason != FATBIN_REASON_OPTIX)
            return true;
    }
    return false;
}

static void mark(const struct node *binary, size_t target) {
    FOR_EACH (module, &gpu_file_of(binary)->plan->modules) {
        struct verdict *verdict = &module->verdicts[target];
        if (verdict->report.reason == FATBIN_REASON_NO_PTX ||
            verdict->report.reason == FATBIN_REASON_PERHAPS_VARIANT)
            verdict_give_up(verdict, FATBIN_REASON_VARIANT, NULL);
    }
}

bool cubin_sets_mark(struct input *input, struct error *error) {
    struct pool pool = {0};
    bool marked = true;
    for (size_t target = 0; marked && target < input->tree->targets.count; target++) {
        struct table served = {0};
        FOR_EACH (binary, &input->binaries)
            marked = marked && (!serves(*binary, target) ||
                                table_put(&pool, &served, home_of(*binary), *binary, error));
        FOR_EACH (binary, &input->binaries) {
            if ((*binary)->loose_places.count && (*binary)->loose_kind == LOOSE_CUBIN &&
                table_get(&served, home_of(*binary)))
                mark(*binary, target);
        }
    }
    pool_free(&pool);
    return marked;
}
