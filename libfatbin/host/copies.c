#include "host/copies.h"

#include "container/container.h"
#include "host/references.h"

static int compare_copies(const void *a, const void *b) {
    return COMPARE(((const struct copy *)a)->address, ((const struct copy *)b)->address);
}

static bool gather(struct host *host, const span_list *superseded, copy_list *copies,
                   struct error *error) {
    FOR_EACH (container, &host->containers) {
        /* How far a new copy would be does not matter to the old one. */
        bool has_unknown_use =
            container->obstacle.present && container->obstacle.reason != FATBIN_REASON_OUT_OF_REACH;
        if (!VECTOR_PUSH(
                &host->pool, error, copies,
                (struct copy){container->address, container->bytes, container, has_unknown_use}))
            return false;
    }
    FOR_EACH (span, superseded) {
        struct copy copy = {.address = span->start};
        struct error ignored;
        if (container_parse(host_bytes_at(host, span->start), &copy.bytes, &ignored) &&
            !VECTOR_PUSH(&host->pool, error, copies, copy))
            return false;
    }
    VECTOR_SORT(copies, compare_copies);
    return true;
}

static bool is_for_fatbins(const struct section *section) {
    return section->role == SECTION_FATBINS || section->role == SECTION_OLD_FATBINS ||
           section->role == SECTION_MEMBERS;
}

/* Each copy gets two spans: the margin of a section of fatbins that it starts, and itself. */
static bool list_spans(struct host *host, const copy_list *copies, span_list *spans,
                       struct error *error) {
    uint64_t end = 0;
    FOR_EACH (copy, copies) {
        const struct section *section = host_section_at(host, copy->address);
        if (copy->address < end)
            return FAIL_DAMAGED(error, "its patch record names a copy inside another");
        uint64_t start = copy->address;
        if (is_for_fatbins(section) && end <= section->address)
            start = MAX(end, section->address - MIN(section->address, REFERENCE_MARGIN));
        if (!VECTOR_PUSH(&host->pool, error, spans, (struct span){start, copy->address - start}) ||
            !VECTOR_PUSH(&host->pool, error, spans, (struct span){copy->address, copy->bytes.size}))
            return false;
        end = copy->address + copy->bytes.size;
    }
    return true;
}

bool copies_list(struct host *host, const span_list *superseded, copy_list *copies,
                 struct error *error) {
    span_list spans = {0};
    if (!gather(host, superseded, copies, error))
        return false;
    if (!host->instructions)
        return true;
    bool *is_entered = POOL_NEW(&host->pool, bool, host->sections.count, error);
    const struct strays *strays = is_entered && list_spans(host, copies, &spans, error)
                                      ? references_find_strays(host, &spans, error)
                                      : NULL;
    if (!strays)
        return false;
    FOR_EACH (copy, copies) {
        const struct section *section = host_section_at(host, copy->address);
        const struct strays *margin = strays++;
        const struct strays *inside = strays++;
        if (section->is_own && copy->container)
            continue;
        copy->is_reached |= (is_for_fatbins(section) && (margin->pointer || margin->guess)) ||
                            inside->pointer || inside->access || inside->guess;
        /* Code that enters a section of fatbins may step from one to the next. */
        is_entered[section - host->sections.items] |=
            is_for_fatbins(section) && (inside->pointer || inside->access);
    }
    FOR_EACH (copy, copies)
        copy->is_reached |= is_entered[host_section_at(host, copy->address) - host->sections.items];
    return true;
}
