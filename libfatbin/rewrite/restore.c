#include "rewrite/restore.h"

struct survivor {
    struct span old;
    uint64_t new_offset;
};

typedef VECTOR(struct survivor) survivor_list;

/* The second key makes the order the same under any qsort. */
static int compare_survivors(const void *a, const void *b) {
    const struct survivor *first = a;
    const struct survivor *second = b;
    return first->old.start != second->old.start ? COMPARE(first->old.start, second->old.start)
                                                 : COMPARE(first->new_offset, second->new_offset);
}

static bool add_lost_bytes(struct pool *pool, struct bytes original, uint64_t from, uint64_t to,
                           struct record *record, struct error *error) {
    if (to <= from)
        return true;
    struct bytes lost = bytes_of(original.data + from, to - from);
    struct step step = bytes_are_zero(lost)
                           ? (struct step){.kind = STEP_ZEROS, .bytes.size = lost.size}
                           : (struct step){.kind = STEP_LITERAL, .bytes = lost};
    return VECTOR_PUSH(pool, error, &record->steps, step);
}

static bool list_survivors(struct pool *pool, const struct layout *layout, survivor_list *survivors,
                           struct error *error) {
    uint64_t offset = 0;
    FOR_EACH (piece, &layout->pieces) {
        struct survivor survivor = {.old.size = piece->size, .new_offset = offset};
        if (layout_origin(layout, *piece, &survivor.old.start) &&
            !VECTOR_PUSH(pool, error, survivors, survivor))
            return false;
        offset += piece->size;
    }
    VECTOR_SORT(survivors, compare_survivors);
    return true;
}

static bool add_steps(struct pool *pool, struct bytes original, const survivor_list *survivors,
                      struct record *record, struct error *error) {
    uint64_t covered = 0;
    FOR_EACH (survivor, survivors) {
        uint64_t start = MAX(covered, survivor->old.start);
        uint64_t end = survivor->old.start + survivor->old.size;
        if (end <= start)
            continue;
        struct step copy = {
            .kind = STEP_COPY,
            .bytes.size = end - start,
            .offset = survivor->new_offset + (start - survivor->old.start),
        };
        if (!add_lost_bytes(pool, original, covered, start, record, error) ||
            !VECTOR_PUSH(pool, error, &record->steps, copy))
            return false;
        covered = end;
    }
    return add_lost_bytes(pool, original, covered, original.size, record, error);
}

bool restore_plan(struct pool *pool, const struct layout *layout, struct record *record,
                  struct error *error) {
    struct pool scratch = {0};
    survivor_list survivors = {0};
    memset(&record->steps, 0, sizeof record->steps);
    bool planned = list_survivors(&scratch, layout, &survivors, error) &&
                   add_steps(pool, layout->old_file, &survivors, record, error);
    pool_free(&scratch);
    return planned;
}

bool restore_make_seal(const struct record *record, struct bytes file, struct span record_place,
                       uint64_t checksum_offset, struct digest *seal, struct error *error) {
    struct pool pool = {0};
    span_list skipped = {0};
    bool listed = VECTOR_PUSH(&pool, error, &skipped, record_place) &&
                  VECTOR_PUSH(&pool, error, &skipped,
                              (struct span){checksum_offset, checksum_offset ? 4 : 0}) &&
                  VECTOR_PUSH(&pool, error, &skipped, (struct span){file.size, 0});
    FOR_EACH (step, &record->steps) {
        if (listed && step->kind == STEP_COPY)
            listed =
                VECTOR_PUSH(&pool, error, &skipped, (struct span){step->offset, step->bytes.size});
    }
    VECTOR_SORT(&skipped, compare_spans);

    struct hasher hasher = hasher_start();
    uint64_t hashed = 0;
    FOR_EACH (span, &skipped) {
        uint64_t start = MIN(span->start, file.size);
        if (start > hashed)
            hasher_add_field(&hasher, bytes_of(file.data + hashed, start - hashed));
        hashed = MAX(hashed, start + MIN(span->size, file.size - start));
    }
    *seal = hasher_finish(&hasher);
    pool_free(&pool);
    return listed;
}

bool restore_step_bytes(const struct step *step, struct bytes file, struct bytes *bytes) {
    *bytes = step->bytes;
    return step->kind != STEP_COPY || bytes_slice(file, step->offset, step->bytes.size, bytes);
}

bool restore_gives(const struct record *record, struct bytes file, struct bytes original) {
    FOR_EACH (step, &record->steps) {
        struct bytes restored;
        struct bytes expected;
        if (!restore_step_bytes(step, file, &restored) ||
            !bytes_slice(original, 0, restored.size, &expected))
            return false;
        if (restored.data ? !bytes_equal(restored, expected) : !bytes_are_zero(expected))
            return false;
        original = bytes_from(original, restored.size);
    }
    return original.size == 0;
}
