#include "fix/fixing.h"

#include "base/monitor.h"
#include "compile/fetch.h"

bool fixing_add_measure(struct session *session, const char *kind, const char *text,
                        struct error *error) {
    struct fixing *fixing = session->state;
    struct fatbin_measure *measure =
        text ? POOL_NEW(session->report_pool, struct fatbin_measure, 1, error) : NULL;
    if (!measure || !VECTOR_PUSH(session->report_pool, error, &fixing->measures, measure))
        return false;
    *measure = (struct fatbin_measure){kind, text};
    fixing->facts->measure_count = fixing->measures.count;
    fixing->facts->measures = fixing->measures.items;
    return true;
}

bool fixing_fetch(struct session *session, wheel_set wheels, struct error *error) {
    struct fixing *fixing = session->state;
    wheels &= ~fixing->fetched;
    fixing->fetched |= wheels;
    for (const struct ptxas_wheel *wheel; (wheel = wheels_take(&wheels));) {
        const char *text = pool_format(session->report_pool, error,
                                       "download NVIDIA's compiler ptxas %s, as the wheel %s",
                                       wheel->name, wheel->requirement);
        if (!fixing_add_measure(session, "fetch", text, error))
            return false;
        if (!fixing_is_real(session))
            continue;
        monitor_message(session->tree.monitor, FATBIN_MESSAGE_NOTICE, "fetching %s",
                        wheel->requirement);
        if (!fetch_ptxas(wheel, session->tree.monitor, error))
            return false;
    }
    return true;
}
