#include "base/pool.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

/* Each allocation is its own block, so that sanitizers see its bounds. */
struct pool_block {
    _Alignas(max_align_t) struct pool_block *older;
    struct pool_block *newer;
};

static bool block_size(size_t count, size_t item_size, size_t *size) {
    return !__builtin_mul_overflow(count, item_size, size) &&
           !__builtin_add_overflow(*size, sizeof(struct pool_block), size);
}

static void *link_block(struct pool *pool, struct pool_block *block) {
    if (block->older)
        block->older->newer = block;
    if (block->newer)
        block->newer->older = block;
    else
        pool->newest = block;
    return block + 1;
}

void *pool_alloc(struct pool *pool, size_t count, size_t item_size, struct error *error) {
    size_t size;
    struct pool_block *block = block_size(count, item_size, &size) ? calloc(1, size) : NULL;
    if (!block) {
        (void)FAIL_NO_MEMORY(error);
        return NULL;
    }
    block->older = pool->newest;
    return link_block(pool, block);
}

void pool_free(struct pool *pool) {
    while (pool->newest) {
        struct pool_block *block = pool->newest;
        pool->newest = block->older;
        free(block);
    }
}

void pool_release(struct pool *pool, void *allocation) {
    if (!allocation)
        return;
    struct pool_block *block = (struct pool_block *)allocation - 1;
    if (block->older)
        block->older->newer = block->newer;
    *(block->newer ? &block->newer->older : &pool->newest) = block->older;
    free(block);
}

void pool_merge(struct pool *pool, struct pool *from) {
    while (from->newest) {
        struct pool_block *block = from->newest;
        from->newest = block->older;
        *block = (struct pool_block){.older = pool->newest};
        link_block(pool, block);
    }
}

bool pool_grow(struct pool *pool, void *items_address, size_t *capacity, size_t wanted,
               size_t item_size, struct error *error) {
    if (wanted <= *capacity)
        return true;
    wanted = MAX(wanted, *capacity * 2);
    void *items;
    memcpy(&items, items_address, sizeof items);
    if (items) {
        size_t size;
        struct pool_block *block = block_size(wanted, item_size, &size)
                                       ? realloc((struct pool_block *)items - 1, size)
                                       : NULL;
        if (!block)
            return FAIL_NO_MEMORY(error);
        items = link_block(pool, block);
    } else if (!(items = pool_alloc(pool, wanted, item_size, error))) {
        return false;
    }
    memcpy(items_address, &items, sizeof items);
    *capacity = wanted;
    return true;
}

void sort_items(void *items, size_t count, size_t item_size,
                int (*compare)(const void *, const void *)) {
    if (count > 1)
        qsort(items, count, item_size, compare);
}

int compare_strings(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

int compare_spans(const void *a, const void *b) {
    return COMPARE(((const struct span *)a)->start, ((const struct span *)b)->start);
}

const struct span *span_at(const span_list *spans, uint64_t point) {
    size_t count = VECTOR_COUNT_UP_TO(spans, start, point);
    const struct span *span = count ? &spans->items[count - 1] : NULL;
    return span && range_holds(span->start, span->size, point) ? span : NULL;
}

/* Extends the content by `size` bytes and returns them. */
static uint8_t *buffer_extend(struct buffer *buffer, size_t size) {
    size_t start = buffer->content.count;
    if (buffer->failed ||
        !VECTOR_RESERVE(buffer->pool, buffer->error, &buffer->content, start + size + 1) ||
        !buffer->content.items) {
        buffer->failed = true;
        return NULL;
    }
    buffer->content.count += size;
    buffer->content.items[start + size] = 0;
    return buffer->content.items + start;
}

void buffer_append(struct buffer *buffer, struct bytes bytes) {
    uint8_t *room = buffer_extend(buffer, bytes.size);
    if (room && bytes.size)
        memcpy(room, bytes.data, bytes.size);
}

void buffer_integer(struct buffer *buffer, uint64_t value, size_t width) {
    buffer_append(buffer, bytes_of(&value, width));
}

void buffer_pad(struct buffer *buffer, size_t alignment) {
    size_t size = align_up(buffer->content.count, alignment) - buffer->content.count;
    uint8_t *room = buffer_extend(buffer, size);
    if (room)
        memset(room, 0, size);
}

__attribute__((format(__printf__, 2, 0))) static void
append_formatted(struct buffer *buffer, const char *format, va_list arguments) {
    va_list again;
    va_copy(again, arguments);
    int length = vsnprintf(NULL, 0, format, again);
    va_end(again);
    size_t size = length > 0 ? (size_t)length : 0;
    uint8_t *room = buffer_extend(buffer, size);
    if (room)
        vsnprintf((char *)room, size + 1, format, arguments);
}

void buffer_format(struct buffer *buffer, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    append_formatted(buffer, format, arguments);
    va_end(arguments);
}

char *pool_copy(struct pool *pool, struct bytes bytes, struct error *error) {
    struct buffer buffer = {.pool = pool, .error = error};
    buffer_append(&buffer, bytes);
    return (char *)buffer.content.items;
}

char *pool_format(struct pool *pool, struct error *error, const char *format, ...) {
    struct buffer buffer = {.pool = pool, .error = error};
    va_list arguments;
    va_start(arguments, format);
    append_formatted(&buffer, format, arguments);
    va_end(arguments);
    return (char *)buffer.content.items;
}
