#include "base/posix/cgroup.h"

#include "base/file.h"
#include "base/path.h"
#include "base/text.h"

#include <stdlib.h>

/* The file's number at `position`, from 0. Gives 0 for "max", "-1" and a missing file. */
static uint64_t read_number(struct pool *pool, const char *group, const char *name, int position) {
    struct error ignored;
    struct bytes text;
    struct bytes word = {0};
    const char *path = path_join(pool, group, name, &ignored);
    if (!path || !file_read(pool, path, &text, &ignored))
        return 0;
    for (int i = 0; i <= position; i++) {
        if (!text_take_word(&text, WHITE_SPACE, &word))
            return 0;
    }
    return word.size && is_digit(word.data[0]) ? strtoull((const char *)word.data, NULL, 10) : 0;
}

static void limit_cores(struct cgroup_limits *limits, uint64_t quota, uint64_t period) {
    if (quota && period)
        limits->cores = MIN(limits->cores, (quota - 1) / period + 1);
}

static void apply_group(struct pool *pool, const char *group, struct cgroup_limits *limits) {
    limit_cores(limits, read_number(pool, group, "cpu.max", 0),
                read_number(pool, group, "cpu.max", 1));
    limit_cores(limits, read_number(pool, group, "cpu.cfs_quota_us", 0),
                read_number(pool, group, "cpu.cfs_period_us", 0));
    static const char *const memory_files[] = {"memory.max", "memory.high",
                                               "memory.limit_in_bytes"};
    for (size_t i = 0; i < COUNT_OF(memory_files); i++) {
        uint64_t memory = read_number(pool, group, memory_files[i], 0);
        if (memory)
            limits->memory = MIN(limits->memory, memory);
    }
}

/* A line is "ID:CONTROLLERS:PATH". The group's ancestors limit it too. */
static void apply_line(struct pool *pool, struct bytes line, const char *root,
                       struct cgroup_limits *limits) {
    if (!text_skip_past(&line, ":"))
        return;
    struct bytes controllers = bytes_of(line.data, bytes_find(line, 0, bytes_of_text(":")));
    if (!text_skip_past(&line, ":"))
        return;
    struct error ignored;
    char *group =
        pool_format(pool, &ignored, "%s/%.*s%.*s/", root, (int)controllers.size,
                    (const char *)controllers.data, (int)line.size, (const char *)line.data);
    if (!group)
        return;
    for (size_t end = strlen(group); end-- > strlen(root) + 1 + controllers.size;) {
        if (group[end] == '/') {
            group[end] = 0;
            apply_group(pool, group, limits);
        }
    }
}

struct cgroup_limits cgroup_limits(const char *membership, const char *root) {
    struct cgroup_limits limits = {UINT64_MAX, UINT64_MAX};
    struct pool pool = {0};
    struct error ignored;
    struct bytes text;
    struct bytes line;
    if (file_read(&pool, membership, &text, &ignored)) {
        while (text_take_word(&text, "\n", &line))
            apply_line(&pool, line, root, &limits);
    }
    pool_free(&pool);
    return limits;
}
