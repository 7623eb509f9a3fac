#include "commands/inventory.h"
#include "commands/loop.h"
#include "report/store_contents.h"

struct fatbin_report *fatbin_list(const char *const *paths, const struct fatbin_options *options) {
    static const struct purpose purpose = {"list", AIM_LIST, .examine = inventory_take};
    struct session session;
    if (!loop_open(&session, &purpose, paths, options))
        return NULL;
    loop_enqueue(&session, &session.paths);
    while (loop_next_window(&session))
        loop_for_each(&session, store_contents_list);
    return loop_close(&session);
}
