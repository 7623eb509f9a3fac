#include "base/family.h"

#include "base/path.h"
#include "base/posix/posix.h"
#include "base/system.h"
#include "base/text.h"

#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

struct process {
    uint64_t id;
    uint32_t parent;
    bool is_member;
    bool has_ended;
    uint64_t faults;
    uint64_t faults_at_visit;
};

typedef VECTOR(struct process) process_list;

struct family {
    struct pool pool;
    struct sockaddr_un address;
    int listener;
    uint32_t head;
    process_list known; /* All on the machine, by their numbers. */
};

/* The text is "ID (NAME) STATE PARENT ...", and the name may hold anything. */
static bool read_process(struct process *process) {
    enum {
        PARENT = 4,
        MINOR_FAULTS = 10,
        MAJOR_FAULTS = 12
    };
    char path[64];
    char text[512];
    size_t size = sizeof text - 1;
    snprintf(path, sizeof path, "/proc/%" PRIu64 "/stat", process->id);
    if (!file_read_start(path, (uint8_t *)text, &size))
        return false;
    text[size] = 0;
    char *rest = strrchr(text, ')');
    if (!rest || strlen(rest) < strlen(") S"))
        return false;
    process->has_ended = is_one_of(rest[2], "ZX");
    rest += strlen(") S");
    uint64_t fields[MAJOR_FAULTS + 1];
    for (size_t i = PARENT; i <= MAJOR_FAULTS; i++)
        fields[i] = strtoull(rest, &rest, 10);
    process->parent = (uint32_t)fields[PARENT];
    process->faults = fields[MINOR_FAULTS] + fields[MAJOR_FAULTS];
    return true;
}

/* The name is an abstract one, so nothing is left behind. */
struct family *family_open(struct error *error) {
    struct pool pool = {0};
    struct family *family = POOL_NEW(&pool, struct family, 1, error);
    if (!family)
        return NULL;
    *family = (struct family){pool, .address.sun_family = AF_UNIX};
    snprintf(family->address.sun_path + 1, sizeof family->address.sun_path - 1, "fatpatch-%d-%.0f",
             (int)getpid(), system_seconds() * 1e6);
    family->listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (bind(family->listener, (const struct sockaddr *)&family->address, sizeof family->address) ==
            0 &&
        listen(family->listener, SOMAXCONN) == 0)
        return family;
    posix_error(error, "listen at", family_address(family));
    family_close(family);
    return NULL;
}

void family_close(struct family *family) {
    if (!family)
        return;
    close(family->listener);
    struct pool pool = family->pool;
    pool_free(&pool);
}

const char *family_address(const struct family *family) {
    return family->address.sun_path + 1;
}

bool family_follow(struct family *family, uint32_t head, struct error *error) {
    struct process process = {.id = head};
    char path[64];
    uint8_t first;
    size_t size = sizeof first;
    family->head = head;
    if (!read_process(&process))
        return FAIL_WITH(error, FATBIN_ERROR_USAGE, "name a process that runs on this machine",
                         "there is no process %" PRIu32, head);
    snprintf(path, sizeof path, "/proc/%" PRIu32 "/maps", head);
    return process.parent == (uint32_t)getpid() || file_read_start(path, &first, &size) ||
           FAIL_WITH(error, FATBIN_ERROR_USAGE, "run fatpatch as the user who owns it",
                     "process %" PRIu32 " may not be looked at", head);
}

bool family_has_ended(const struct family *family) {
    struct process process = {.id = family->head};
    return !read_process(&process) || process.has_ended;
}

static struct process *find(const process_list *list, uint64_t id) {
    size_t count = VECTOR_COUNT_UP_TO(list, id, id);
    return count && list->items[count - 1].id == id ? &list->items[count - 1] : NULL;
}

static int compare_ids(const void *a, const void *b) {
    return COMPARE(((const struct process *)a)->id, ((const struct process *)b)->id);
}

/* Each process is asked for its parent once, so a member stays one when it is orphaned. */
static bool list_processes(struct family *family, struct pool *pool, struct error *error) {
    directory_entry_list entries = {0};
    process_list now = {0};
    if (!directory_read(pool, "/proc", &entries, error))
        return false;
    FOR_EACH (entry, &entries) {
        struct process process = {.id = strtoull(path_name(entry->path), NULL, 10)};
        const struct process *known = find(&family->known, process.id);
        if (!known && !(process.id && read_process(&process)))
            continue;
        if (!VECTOR_PUSH(&family->pool, error, &now, known ? *known : process))
            return false;
    }
    VECTOR_SORT(&now, compare_ids);
    VECTOR_RELEASE(&family->pool, &family->known);
    family->known = now;
    return true;
}

static void find_members(struct family *family) {
    for (bool has_grown = true; has_grown;) {
        has_grown = false;
        FOR_EACH (process, &family->known) {
            const struct process *parent = find(&family->known, process->parent);
            if (process->is_member ||
                !(process->id == family->head || (parent && parent->is_member)))
                continue;
            process->is_member = has_grown = true;
        }
    }
}

bool family_visit(struct family *family, struct family_visitor visitor, struct error *error) {
    struct pool pool = {0};
    bool listed = list_processes(family, &pool, error);
    pool_free(&pool);
    if (!listed)
        return false;
    find_members(family);
    FOR_EACH (process, &family->known) {
        if (!process->is_member || !read_process(process))
            continue;
        /* A sandbox may count no faults. */
        if (process->faults && process->faults == process->faults_at_visit)
            continue;
        process->faults_at_visit = process->faults;
        if (!visitor.visit(visitor.context, (uint32_t)process->id, error))
            return false;
    }
    return true;
}

bool family_wait(struct family *family, double seconds, struct family_visitor visitor,
                 struct error *error) {
    struct pollfd listener = {.fd = family->listener, .events = POLLIN};
    if (poll(&listener, 1, (int)(seconds * 1000) + 1) <= 0)
        return true;
    int caller = accept4(family->listener, NULL, NULL, SOCK_CLOEXEC);
    if (caller < 0)
        return true;
    struct ucred peer;
    socklen_t size = sizeof peer;
    bool is_ours =
        getsockopt(caller, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == geteuid();
    bool visited = !is_ours || visitor.visit(visitor.context, (uint32_t)peer.pid, error);
    close(caller);
    return visited;
}
