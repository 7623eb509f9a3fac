#include "object/layout.h"

void layout_append(struct layout *layout, struct bytes bytes) {
    if (bytes.size && !layout->failed)
        layout->failed = !VECTOR_PUSH(layout->pool, layout->error, &layout->pieces, bytes);
    layout->size += bytes.size;
}

void layout_append_old(struct layout *layout, uint64_t from, uint64_t to) {
    struct bytes part;
    if (to >= from && bytes_slice(layout->old_file, from, to - from, &part))
        layout_append(layout, part);
    else if (!layout->failed)
        layout->failed = !FAIL_DAMAGED(layout->error, "its parts overlap in the file");
}

void layout_append_zeros(struct layout *layout, uint64_t size) {
    layout_append(layout, bytes_of(NULL, size));
}

void layout_align(struct layout *layout, uint64_t alignment) {
    layout_append_zeros(layout, align_up(layout->size, alignment) - layout->size);
}

static void *take_room(struct layout *layout, size_t size) {
    size = align_up(size, sizeof(uint64_t));
    if (!layout->failed && (!layout->spare || layout->spare_size < size)) {
        layout->spare_size = MAX(size, 4 * KIB);
        layout->spare = pool_alloc(layout->pool, layout->spare_size, 1, layout->error);
        layout->failed = !layout->spare;
    }
    if (layout->failed)
        return NULL;
    layout->spare += size;
    layout->spare_size -= size;
    return layout->spare - size;
}

void *layout_append_room(struct layout *layout, size_t size) {
    void *room = take_room(layout, size);
    layout_append(layout, bytes_of(room, size));
    return layout->failed ? NULL : room;
}

void layout_append_record(struct layout *layout, uint64_t size) {
    layout->record_offset = layout->size;
    layout_append_zeros(layout, size);
}

void layout_overwrite(struct layout *layout, uint64_t offset, struct bytes bytes) {
    if (bytes.size && !layout->failed)
        layout->failed = !VECTOR_PUSH(layout->pool, layout->error, &layout->edits,
                                      (struct layout_edit){offset, bytes});
}

void layout_edit(struct layout *layout, uint64_t offset, uint64_t value, size_t width) {
    void *copy = take_room(layout, width);
    if (copy)
        layout_overwrite(layout, offset, bytes_of(memcpy(copy, &value, width), width));
}

bool layout_origin(const struct layout *layout, struct bytes piece, uint64_t *offset) {
    *offset = (uintptr_t)piece.data - (uintptr_t)layout->old_file.data;
    return piece.data && *offset < layout->old_file.size;
}

static int compare_edits(const void *a, const void *b) {
    return COMPARE(((const struct layout_edit *)a)->offset,
                   ((const struct layout_edit *)b)->offset);
}

static void append_edited(struct layout *layout, uint64_t from, uint64_t to) {
    size_t next = from ? VECTOR_COUNT_UP_TO(&layout->edits, offset, from - 1) : 0;
    for (; next < layout->edits.count && layout->edits.items[next].offset < to; next++) {
        const struct layout_edit *edit = &layout->edits.items[next];
        layout_append_old(layout, from, edit->offset);
        layout_append(layout, edit->bytes);
        from = edit->offset + edit->bytes.size;
    }
    layout_append_old(layout, from, to);
}

bool layout_finish(struct layout *layout) {
    VECTOR_SORT(&layout->edits, compare_edits);
    bytes_list unedited = layout->pieces;
    layout->pieces = (bytes_list){0};
    layout->size = 0;
    FOR_EACH (piece, &unedited) {
        uint64_t origin;
        if (layout_origin(layout, *piece, &origin))
            append_edited(layout, origin, origin + piece->size);
        else
            layout_append(layout, *piece);
    }
    VECTOR_RELEASE(layout->pool, &unedited);
    return !layout->failed;
}
