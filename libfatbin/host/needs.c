#include "host/needs.h"

#include "host/format.h"

enum {
    NAME_LIMIT = 255
};

bool host_read_needs(const struct host *host, struct pool *pool, struct needs *needs,
                     struct error *error) {
    *needs = (struct needs){0};
    if (!host->image || !host->format->read_needs)
        return true;
    if (!host->format->read_needs(host, pool, needs, error))
        return false;
    FOR_EACH (name, &needs->libraries) {
        if (!(*name = pool_format(pool, error, "%.*s", NAME_LIMIT, *name)))
            return false;
    }
    return !needs->search_path ||
           (needs->search_path = pool_copy(pool, bytes_of_text(needs->search_path), error));
}
