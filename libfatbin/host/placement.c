#include "host/placement.h"

#include "container/container.h"

#include <inttypes.h>

static const bytes_list *additions_to(const struct host *host, const struct rewrite *rewrite,
                                      const struct container *container) {
    return &rewrite->additions[container - host->containers.items];
}

bool placement_moves(const struct host *host, const struct rewrite *rewrite,
                     const struct container *container) {
    return container->section == host->vacated || additions_to(host, rewrite, container)->count;
}

uint64_t placement_size(const struct host *host, const struct rewrite *rewrite,
                        const struct container *container) {
    uint64_t size = container->bytes.size;
    FOR_EACH (part, additions_to(host, rewrite, container))
        size += part->size;
    return size;
}

void placement_append(const struct host *host, const struct rewrite *rewrite,
                      const struct container *container, struct layout *layout) {
    uint64_t size = placement_size(host, rewrite, container);
    if (size > CONTAINER_SIZE_LIMIT && !layout->failed)
        layout->failed = !FAIL(layout->error, FATBIN_ERROR_UNSUPPORTED,
                               "the module at offset %#" PRIx64 " would pass the driver's limit "
                               "of 2 GiB; add fewer architectures",
                               host_offset_of(host, container->bytes));
    uint8_t *header = layout_append_room(layout, CONTAINER_HEADER_SIZE);
    if (header)
        container_build_header(header, size - CONTAINER_HEADER_SIZE);
    layout_append(layout, container_entries(container->bytes));
    FOR_EACH (part, additions_to(host, rewrite, container))
        layout_append(layout, *part);
}

void placement_redirect(const struct host *host, const struct container *container,
                        uint64_t address, struct layout *layout) {
    FOR_EACH (reference, &container->references) {
        int64_t value = (int64_t)(address - reference->base);
        if (reference->width == 4 && (value > INT32_MAX || value < INT32_MIN) && !layout->failed)
            layout->failed = !FAIL(layout->error, FATBIN_ERROR_UNSUPPORTED,
                                   "the code at %#" PRIx64 " could not reach its module's new "
                                   "copy; add fewer architectures",
                                   reference->site);
        layout_edit(layout, host_offset_of(host, host_bytes_at(host, reference->site)),
                    (uint64_t)value, reference->width);
    }
    bool stays = container->section != host->vacated || container->address < host->vacated_from;
    if (stays && !layout->failed)
        layout->failed = !VECTOR_PUSH(layout->pool, layout->error, &layout->superseded,
                                      (struct span){container->address, container->bytes.size});
}
