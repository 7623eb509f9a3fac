#include "base/supervision.h"

#include "base/system.h"

bool transcript_start(struct transcript *transcript, struct pool *pool, struct error *error) {
    *transcript = (struct transcript){pool_alloc(pool, TRANSCRIPT_LIMIT + 1, 1, error), 0};
    return transcript->text != NULL;
}

size_t transcript_make_room(struct transcript *transcript) {
    if (transcript->size == TRANSCRIPT_LIMIT) {
        /* Errors come last, after any number of warnings. */
        size_t quarter = TRANSCRIPT_LIMIT / 4;
        memmove(transcript->text + quarter, transcript->text + 2 * quarter, 2 * quarter);
        transcript->size -= quarter;
    }
    return TRANSCRIPT_LIMIT - transcript->size;
}

struct bytes transcript_bytes(struct transcript *transcript) {
    transcript->text[transcript->size] = 0;
    return bytes_of(transcript->text, transcript->size);
}

enum process_end supervise(const struct process_request *request, bool (*has_ended)(void *child),
                           uint64_t (*memory_in_use)(void *child), void *child) {
    double start = system_seconds();
    double watched = start;
    while (!has_ended(child)) {
        double now = system_seconds();
        if (request->timeout_seconds > 0 && now - start > request->timeout_seconds)
            return PROCESS_TIMED_OUT;
        if (request->watch && now - watched >= WATCH_INTERVAL_MS / 1000.0) {
            watched = now;
            if (!request->watch(request->context, memory_in_use(child)))
                return PROCESS_STOPPED_BY_WATCH;
        }
    }
    return PROCESS_EXITED;
}
