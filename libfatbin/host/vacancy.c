#include "host/vacancy.h"

#include "host/references.h"

static const struct section *fatbin_section(const struct host *host) {
    FOR_EACH (section, &host->sections) {
        if (section->role == SECTION_FATBINS)
            return section;
    }
    return NULL;
}

/* With its margin, and with the address just past its end if that is nothing else's start. */
static struct span reach_of(const struct host *host, const struct section *section) {
    uint64_t start = section->address - MIN(section->address, REFERENCE_MARGIN);
    uint64_t end = section->address + section->bytes.size;
    return (struct span){start, end + !host_section_at(host, end) - start};
}

/* The spans of the containers follow those of the margin, and of any zeros at the start. */
enum {
    FIRST_CONTAINER = 2
};

static bool split_off(struct host *host, struct span *rest, uint64_t end, span_list *spans,
                      struct error *error) {
    struct span before = {rest->start, end - rest->start};
    *rest = (struct span){end, rest->size - before.size};
    return VECTOR_PUSH(&host->pool, error, spans, before);
}

/* Divides the section's reach. Gives no span if it holds anything but wrapped containers and
 * zeros. */
static bool divide(struct host *host, const struct section *section, span_list *spans,
                   struct error *error) {
    struct span rest = reach_of(host, section);
    if (!split_off(host, &rest, section->address, spans, error))
        return false;
    uint64_t checked = 0;
    bool only_wrapped = true;
    FOR_EACH (container, &host->containers) {
        if (container->section != section)
            continue;
        uint64_t offset = container->address - section->address;
        only_wrapped &= container->linkage != FATBIN_BARE &&
                        bytes_are_zero(bytes_of(section->bytes.data + checked, offset - checked));
        checked = offset + container->bytes.size;
        if (!split_off(host, &rest, container->address, spans, error))
            return false;
    }
    if (!only_wrapped || !checked || !bytes_are_zero(bytes_from(section->bytes, checked))) {
        spans->count = 0;
        return true;
    }
    return VECTOR_PUSH(&host->pool, error, spans, rest);
}

bool vacancy_find(struct host *host, struct error *error) {
    const struct section *section = fatbin_section(host);
    span_list spans = {0};
    host->vacated = NULL;
    if (section && !divide(host, section, &spans, error))
        return false;
    if (!spans.count)
        return true;
    const struct strays *strays = references_find_strays(host, &spans, error);
    if (!strays)
        return false;

    /* An address in the margin most likely means the end of the section before, but could mean
     * the first container. Keeping only that one costs little, as does keeping those in a page
     * that the two sections share. */
    size_t first_free = strays[0].pointer || strays[0].guess ? FIRST_CONTAINER + 1 : 0;
    for (size_t i = 1; i < spans.count; i++) {
        if (strays[i].pointer || strays[i].access)
            return true;
        if (strays[i].guess)
            first_free = MAX(first_free, i + 1);
    }
    if (first_free < spans.count) {
        host->vacated = section;
        host->vacated_from = first_free ? spans.items[first_free].start : section->address;
    }
    return true;
}
