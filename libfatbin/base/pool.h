/* All heap memory belongs to a pool, and is freed with it. A zeroed pool is empty.
 * One thread at a time may use a pool. */
#ifndef BASE_POOL_H
#define BASE_POOL_H

#include "base/bytes.h"
#include "base/error.h"

struct pool {
    struct pool_block *newest;
};

/* Zeroed room for `count` items. */
void *pool_alloc(struct pool *pool, size_t count, size_t item_size, struct error *error);
void pool_free(struct pool *pool);
/* Frees one allocation ahead of the rest. Accepts NULL. */
void pool_release(struct pool *pool, void *allocation);
/* Hands all that `from` holds over, and leaves it empty. */
void pool_merge(struct pool *pool, struct pool *from);

/* A copy with a NUL after it. */
char *pool_copy(struct pool *pool, struct bytes bytes, struct error *error);
char *pool_format(struct pool *pool, struct error *error, const char *format, ...) PRINTF_LIKE(3);

#define POOL_NEW(pool, type, count, error) ((type *)pool_alloc(pool, count, sizeof(type), error))

/* A growing array in a pool. A zeroed one is empty; a push may move its items. */
#define VECTOR(type)                                                                               \
    struct {                                                                                       \
        type *items;                                                                               \
        size_t count;                                                                              \
        size_t capacity;                                                                           \
    }

bool pool_grow(struct pool *pool, void *items_address, size_t *capacity, size_t wanted,
               size_t item_size, struct error *error);

#define VECTOR_RESERVE(pool, error, vector, wanted)                                                \
    pool_grow(pool, &(vector)->items, &(vector)->capacity, wanted,                                 \
              sizeof(__typeof__(*(vector)->items)), error)

#define VECTOR_PUSH(pool, error, vector, ...)                                                      \
    (VECTOR_RESERVE(pool, error, vector, (vector)->count + 1) &&                                   \
     ((vector)->items[(vector)->count++] = (__VA_ARGS__), true))

/* Empties it, and gives its memory back. */
#define VECTOR_RELEASE(pool, vector)                                                               \
    (pool_release(pool, (vector)->items), (void)memset(vector, 0, sizeof *(vector)))

#define VECTOR_SORT(vector, compare)                                                               \
    sort_items((vector)->items, (vector)->count, sizeof(__typeof__(*(vector)->items)), compare)

/* How many items have a uint64_t `field` of at most `key`, in a vector sorted by that field. */
#define VECTOR_COUNT_UP_TO(vector, field, key)                                                     \
    count_up_to((vector)->items, (vector)->count, sizeof(__typeof__(*(vector)->items)),            \
                offsetof(__typeof__(*(vector)->items), field), key)

static inline size_t count_up_to(const void *items, size_t count, size_t item_size,
                                 size_t field_offset, uint64_t key) {
    size_t low = 0;
    while (low < count) {
        size_t middle = low + (count - low) / 2;
        if (load64((const uint8_t *)items + middle * item_size + field_offset) <= key)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

/* Declares `item` as a pointer to each item in turn. */
/* NOLINTBEGIN(bugprone-macro-parentheses): `item` is being declared. */
#define FOR_EACH(item, vector)                                                                     \
    for (__typeof__(*(vector)->items) *item = (vector)->items;                                     \
         item && item < (vector)->items + (vector)->count; item++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* qsort, but an empty array may be NULL. */
void sort_items(void *items, size_t count, size_t item_size,
                int (*compare)(const void *, const void *));

typedef VECTOR(const char *) string_list;
typedef VECTOR(struct bytes) bytes_list;

/* A range of addresses or of file offsets. */
struct span {
    uint64_t start;
    uint64_t size;
};
typedef VECTOR(struct span) span_list;

int compare_strings(const void *a, const void *b);
int compare_spans(const void *a, const void *b);
/* The one that holds the point, of sorted spans that do not overlap; or NULL. */
const struct span *span_at(const span_list *spans, uint64_t point);

/* Bytes under construction. The first failure sticks, so that a writer checks `failed` once.
 * A NUL always follows the content. */
struct buffer {
    struct pool *pool;
    struct error *error;
    VECTOR(uint8_t) content;
    bool failed;
};

void buffer_append(struct buffer *buffer, struct bytes bytes);
/* An unsigned field of 1 to 8 bytes. */
void buffer_integer(struct buffer *buffer, uint64_t value, size_t width);
void buffer_format(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2);
void buffer_pad(struct buffer *buffer, size_t alignment);

static inline struct bytes buffer_bytes(const struct buffer *buffer) {
    return buffer->content.items ? bytes_of(buffer->content.items, buffer->content.count)
                                 : bytes_of_text("");
}

static inline const char *buffer_text(const struct buffer *buffer) {
    return (const char *)buffer_bytes(buffer).data;
}

#endif
