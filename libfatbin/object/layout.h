/* A new file as a list of pieces, most of them views of the old one. The whole layout is final
 * before a byte is written. The first failure sticks, so that a format checks once. */
#ifndef OBJECT_LAYOUT_H
#define OBJECT_LAYOUT_H

#include "base/pool.h"

struct layout_edit {
    uint64_t offset; /* In the old file. */
    struct bytes bytes;
};

struct layout {
    struct pool *pool;
    struct error *error;
    struct bytes old_file;
    bool failed;

    bytes_list pieces; /* Those whose data is NULL are zeros. */
    uint64_t size;
    VECTOR(struct layout_edit) edits;
    uint8_t *spare; /* Room for fields and headers, of which each module has several. */
    size_t spare_size;
    uint64_t record_offset;
    uint64_t image_size;  /* In memory, for a format that limits it; else 0. */
    span_list superseded; /* Addresses of old copies that stay in the file. */
};

/* The bytes must outlive the layout. */
void layout_append(struct layout *layout, struct bytes bytes);
void layout_append_old(struct layout *layout, uint64_t from, uint64_t to);
void layout_append_zeros(struct layout *layout, uint64_t size);
void layout_align(struct layout *layout, uint64_t alignment);
/* Returns zeroed room, to be filled before layout_finish; NULL after a failure. */
void *layout_append_room(struct layout *layout, size_t size);
/* Leaves room for the patch record. */
void layout_append_record(struct layout *layout, uint64_t size);

/* Changes a field of the old file, wherever the pieces put it. */
void layout_edit(struct layout *layout, uint64_t offset, uint64_t value, size_t width);

/* The same for any bytes, which must outlive the layout. Those whose data is NULL are zeros. */
void layout_overwrite(struct layout *layout, uint64_t offset, struct bytes bytes);

/* Works the edits into the pieces. */
bool layout_finish(struct layout *layout);

/* Whether the piece is a view of the old file, and of which offset. */
bool layout_origin(const struct layout *layout, struct bytes piece, uint64_t *offset);

#endif
