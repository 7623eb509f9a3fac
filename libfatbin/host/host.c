#include "host/format.h"

#include "host/placement.h"
#include "host/vacancy.h"

static const struct host_format *const formats[] = {&elf_format, &pe_format, &standalone_format};

static const struct host_format *format_by_magic(struct bytes prefix) {
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        if (bytes_start_with(prefix, bytes_of_text(formats[i]->magic)))
            return formats[i];
    }
    return NULL;
}

bool host_may_recognise(struct bytes prefix) {
    return format_by_magic(prefix) != NULL;
}

bool host_recognises(struct bytes file) {
    const struct host_format *format = format_by_magic(file);
    return format && (!format->recognises || format->recognises(file));
}

const char *host_format_name(const struct host *host) {
    return host->format->name;
}

bool host_refuse(struct host *host, const char *why) {
    if (!host->obstacle.present)
        host->obstacle = (struct obstacle){true, FATBIN_REASON_UNSUPPORTED_FILE, why};
    return true;
}

bool host_give_up(struct host *host, const char *why) {
    host->sections.count = 0;
    host->obstacle.present = false;
    return host_refuse(host, why);
}

bool host_add_section(struct host *host, struct section section, struct error *error) {
    if (section.address + section.bytes.size < section.address)
        return FAIL_DAMAGED(error, "section %zu wraps around the address space", section.index);
    return section.bytes.size == 0 || VECTOR_PUSH(&host->pool, error, &host->sections, section);
}

static int compare_sections(const void *a, const void *b) {
    return COMPARE(((const struct section *)a)->address, ((const struct section *)b)->address);
}

bool host_open(struct host *host, struct bytes file, const struct host_options *options,
               struct error *error) {
    *host = (struct host){.file = file, .options = options};
    if (!host_recognises(file))
        return FAIL(error, FATBIN_ERROR_UNSUPPORTED,
                    "not a library, an executable, a fatbin or a package; check the path");
    host->format = format_by_magic(file);
    if (!host->format->open(host, error))
        return false;

    VECTOR_SORT(&host->sections, compare_sections);
    uint64_t previous_end = 0;
    FOR_EACH (section, &host->sections) {
        if (section->address < previous_end)
            return FAIL_DAMAGED(error, "section %zu overlaps another", section->index);
        previous_end = section->address + section->bytes.size;
        if (section->role == SECTION_RECORD)
            host->record = section->bytes;
    }
    return true;
}

void host_close(struct host *host) {
    if (host->format && host->format->close)
        host->format->close(host);
    pool_free(&host->pool);
    *host = (struct host){0};
}

const struct section *host_section_at(const struct host *host, uint64_t address) {
    size_t count = VECTOR_COUNT_UP_TO(&host->sections, address, address);
    const struct section *section = count ? &host->sections.items[count - 1] : NULL;
    return section && range_holds(section->address, section->bytes.size, address) ? section : NULL;
}

struct container *host_container_at(const struct host *host, uint64_t address) {
    size_t count = VECTOR_COUNT_UP_TO(&host->containers, address, address);
    struct container *container = count ? &host->containers.items[count - 1] : NULL;
    return container && range_holds(container->address, container->bytes.size, address) ? container
                                                                                        : NULL;
}

struct bytes host_bytes_at(const struct host *host, uint64_t address) {
    const struct section *section = host_section_at(host, address);
    return section ? bytes_from(section->bytes, address - section->address) : bytes_of_text("");
}

/* Code reaches only so far. Those containers are placed first, and each is
 * assumed to double at most; laying out checks the real distance. */
static void check_reach(struct host *host) {
    uint64_t address = host->growth_address;
    FOR_EACH (container, &host->containers) {
        if (container->linkage != FATBIN_BARE || container->obstacle.present)
            continue;
        uint64_t place = placement_address(host, container, address);
        if (placement_is_in_reach(host, container, place))
            address = place + 2 * container->bytes.size;
        else
            container->obstacle = (struct obstacle){true, FATBIN_REASON_OUT_OF_REACH, NULL};
    }
}

bool host_prepare(struct host *host, struct error *error) {
    if (host->obstacle.present || !host->format->prepare)
        return true;
    if (!vacancy_find(host, error) || !host->format->prepare(host, error))
        return false;
    check_reach(host);
    FOR_EACH (container, &host->containers) {
        if (container->section == host->vacated && container->obstacle.present) {
            host->vacated = NULL;
            return host->format->prepare(host, error);
        }
    }
    return true;
}

/* Vacating a section only ever removes obstacles, and it is the search for that which is slow. */
bool host_foresee(struct host *host, struct error *error) {
    if (host->obstacle.present || !host->format->prepare)
        return true;
    if (!host->format->prepare(host, error))
        return false;
    check_reach(host);
    bool is_hindered = host->obstacle.present;
    host->obstacle.present = false;
    FOR_EACH (container, &host->containers) {
        if (container->obstacle.present &&
            container->obstacle.reason == FATBIN_REASON_OUT_OF_REACH) {
            container->obstacle.present = false;
            is_hindered = true;
        }
    }
    return !is_hindered || host_prepare(host, error);
}

bool host_lay_out(const struct host *host, const struct rewrite *rewrite, struct layout *layout) {
    if (host->obstacle.present)
        return FAIL(layout->error, FATBIN_ERROR_UNSUPPORTED, "cannot be changed: %s",
                    host->obstacle.detail ? host->obstacle.detail : "it is signed");
    FOR_EACH (overwrite, &rewrite->overwrites)
        placement_overwrite(host, overwrite, layout);
    return host->format->lay_out(host, rewrite, layout) && layout_finish(layout);
}

uint32_t host_checksum(const struct host *host, struct bytes file) {
    return host->format->checksum(host, file);
}
