/* The commands that only read. */
#include "api/passes.h"
#include "inspect/inventory.h"

struct fatbin_report *fatbin_list(const char *const *paths, const struct fatbin_options *options) {
    static const struct operation listing = {.examine = inventory_take};
    return run_command(paths, options, &listing, read_inputs);
}
