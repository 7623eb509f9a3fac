/* A .fatbin file: containers one after another, then perhaps the patch record. */
#include "container/container.h"
#include "host/format.h"
#include "host/placement.h"

static bool open_standalone(struct host *host, struct error *error) {
    struct bytes rest = host->file;
    while (container_starts_at(rest)) {
        struct bytes container;
        if (!container_parse(rest, &container, error))
            return FAIL_IN(error, "the fatbin at offset %#zx", host->file.size - rest.size);
        rest = bytes_from(rest, container.size);
        while (rest.size && rest.data[0] == 0)
            rest = bytes_from(rest, 1);
    }
    uint64_t end = host->file.size - rest.size;
    bool has_record = bytes_start_with(rest, bytes_of_text(HOST_RECORD_MAGIC));
    if (rest.size && !has_record)
        host_refuse(host, "unknown data follows its last fatbin");
    return host_add_section(
               host,
               (struct section){.role = SECTION_FATBINS, .bytes = bytes_of(host->file.data, end)},
               error) &&
           (!has_record ||
            host_add_section(
                host, (struct section){.role = SECTION_RECORD, .address = end, .bytes = rest},
                error));
}

static bool lay_out_standalone(const struct host *host, const struct rewrite *rewrite,
                               struct layout *layout) {
    uint64_t copied = 0;
    FOR_EACH (container, &host->containers) {
        layout_append_old(layout, copied, container->address);
        placement_append(host, rewrite, container, layout);
        copied = container->address + container->bytes.size;
    }
    /* An outdated record goes: the new one can bring it back. */
    layout_append_old(layout, copied, host->file.size - host->record.size);
    layout_align(layout, CONTAINER_ALIGNMENT);
    layout_append_record(layout, rewrite->record_size);
    return !layout->failed;
}

const struct host_format standalone_format = {
    .name = "fatbin",
    .magic = "\x50\xED\x55\xBA",
    .open = open_standalone,
    .lay_out = lay_out_standalone,
};
