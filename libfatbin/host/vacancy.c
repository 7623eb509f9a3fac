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

static bool is_zero(const struct section *section, uint64_t from, uint64_t to) {
    return bytes_are_zero(bytes_of(section->bytes.data + (from - section->address), to - from));
}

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
    uint64_t checked = section->address;
    bool only_wrapped = true;
    FOR_EACH (container, &host->containers) {
        if (container->section != section)
            continue;
        only_wrapped &=
            container->linkage != FATBIN_BARE && is_zero(section, checked, container->address);
        checked = container->address + container->bytes.size;
        if (!split_off(host, &rest, container->address, spans, error))
            return false;
    }
    if (!only_wrapped || checked == section->address ||
        !is_zero(section, checked, section->address + section->bytes.size)) {
        spans->count = 0;
        return true;
    }
    return VECTOR_PUSH(&host->pool, error, spans, rest);
}

/* Its bare containers may move too. What lies before the first container is an old copy that an
 * earlier patch had to keep, or zeros. */
static void vacate_own(struct host *host, const struct section *section) {
    const struct container *first = NULL;
    uint64_t checked = 0;
    FOR_EACH (container, &host->containers) {
        if (container->section != section)
            continue;
        if (container->obstacle.present ||
            (first && !is_zero(section, checked, container->address)))
            return;
        first = first ? first : container;
        checked = container->address + container->bytes.size;
    }
    if (!first || !is_zero(section, checked, section->address + section->bytes.size))
        return;
    host->vacated = section;
    host->vacated_from =
        is_zero(section, section->address, first->address) ? section->address : first->address;
}

bool vacancy_find(struct host *host, struct error *error) {
    const struct section *section = fatbin_section(host);
    span_list spans = {0};
    host->vacated = NULL;
    if (section && section->is_own)
        vacate_own(host, section);
    else if (section && !divide(host, section, &spans, error))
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
