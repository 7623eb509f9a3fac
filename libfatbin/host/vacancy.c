#include "host/vacancy.h"

#include "host/x86/uses.h"

static const struct section *fatbin_section(const struct host *host) {
    FOR_EACH (section, &host->sections) {
        if (section->role == SECTION_FATBINS)
            return section;
    }
    return NULL;
}

/* With its margin, and with the address just past its end if that is nothing else's start. */
static struct span reach_of(const struct host *host, const struct section *section) {
    uint64_t start = section->address - MIN(section->address, VACANCY_MARGIN);
    uint64_t end = section->address + section->bytes.size;
    return (struct span){start, end + !host_section_at(host, end) - start};
}

bool vacancy_note_address(struct host *host, struct span target, struct error *error) {
    const struct section *section = fatbin_section(host);
    struct span reach = section ? reach_of(host, section) : (struct span){0};
    return !ranges_overlap(reach.start, reach.size, target.start, target.size) ||
           VECTOR_PUSH(&host->pool, error, &host->stray_targets, target);
}

/* Divides the section's reach at each container. Gives no span if the section holds anything but
 * wrapped containers and zeros. */
static bool divide(struct host *host, const struct section *section, span_list *spans,
                   struct error *error) {
    struct span rest = reach_of(host, section);
    uint64_t checked = 0;
    bool only_wrapped = true;
    FOR_EACH (container, &host->containers) {
        if (container->section != section)
            continue;
        uint64_t offset = container->address - section->address;
        only_wrapped &= container->linkage != FATBIN_BARE &&
                        bytes_are_zero(bytes_of(section->bytes.data + checked, offset - checked));
        checked = offset + container->bytes.size;
        struct span before = {rest.start, container->address - rest.start};
        rest = (struct span){container->address, rest.size - before.size};
        if (!VECTOR_PUSH(&host->pool, error, spans, before))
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
    use_list uses = {0};
    host->vacated = NULL;
    if (section && (!divide(host, section, &spans, error) ||
                    !x86_find_uses(host, &spans, false, &uses, error)))
        return false;
    if (!spans.count)
        return true;

    bool inside = false;
    bool in_margin = false;
    FOR_EACH (target, &host->stray_targets) {
        inside |= target->start + target->size > section->address;
        in_margin = true;
    }
    FOR_EACH (use, &uses) {
        inside |= use->target >= section->address;
        in_margin |= !use->is_access;
    }
    /* An address in the margin most likely means the end of the section before, but could mean
     * the first container. Keeping only that one costs little. */
    if (inside || (in_margin && spans.count == 2))
        return true;
    host->vacated = section;
    host->vacated_from = in_margin ? spans.items[2].start : section->address;
    return true;
}
