#include "base/family.h"

#include "base/windows/win32.h"

#include <inttypes.h>
#include <tlhelp32.h>

/* Its handle stays open, so that no other process gets its number. */
struct relative {
    uint32_t id;
    HANDLE handle;
    uint64_t started;
};

struct family {
    struct pool pool;
    VECTOR(struct relative) members; /* The head comes first. */
};

struct family *family_open(struct error *error) {
    struct pool pool = {0};
    struct family *family = POOL_NEW(&pool, struct family, 1, error);
    if (family)
        family->pool = pool;
    return family;
}

void family_close(struct family *family) {
    if (!family)
        return;
    FOR_EACH (member, &family->members)
        CloseHandle(member->handle);
    struct pool pool = family->pool;
    pool_free(&pool);
}

const char *family_address(const struct family *family) {
    (void)family;
    return "";
}

/* One that started before its parent is the child of an earlier process with that number. */
static bool add_member(struct family *family, uint32_t id, uint64_t earliest, struct error *error) {
    const DWORD access = PROCESS_QUERY_INFORMATION | PROCESS_VM_READ | SYNCHRONIZE;
    struct relative member = {id, .handle = OpenProcess(access, false, id)};
    FILETIME times[4] = {{0}};
    if (!member.handle)
        return true;
    GetProcessTimes(member.handle, &times[0], &times[1], &times[2], &times[3]);
    member.started = (uint64_t)times[0].dwHighDateTime << 32 | times[0].dwLowDateTime;
    bool is_member = member.started >= earliest;
    if (is_member && VECTOR_PUSH(&family->pool, error, &family->members, member))
        return true;
    CloseHandle(member.handle);
    return !is_member;
}

bool family_follow(struct family *family, uint32_t head, struct error *error) {
    return add_member(family, head, 0, error) &&
           (family->members.count ||
            FAIL_WITH(error, FATBIN_ERROR_USAGE, "name a process of your own that is running",
                      "there is no process %" PRIu32 " that may be looked at", head));
}

static bool has_ended(const struct relative *member) {
    return WaitForSingleObject(member->handle, 0) != WAIT_TIMEOUT;
}

bool family_has_ended(const struct family *family) {
    return has_ended(family->members.items);
}

static const struct relative *find(const struct family *family, uint32_t id) {
    FOR_EACH (member, &family->members) {
        if (member->id == id)
            return member;
    }
    return NULL;
}

static bool find_members(struct family *family, struct error *error) {
    HANDLE snapshot = CreateToolhelp32Snapshot(TH32CS_SNAPPROCESS, 0);
    if (snapshot == INVALID_HANDLE_VALUE)
        return true;
    PROCESSENTRY32W process = {.dwSize = sizeof process};
    bool found = true;
    for (bool has = Process32FirstW(snapshot, &process); found && has;
         has = Process32NextW(snapshot, &process)) {
        const struct relative *parent = find(family, process.th32ParentProcessID);
        if (parent && !find(family, process.th32ProcessID))
            found = add_member(family, process.th32ProcessID, parent->started, error);
    }
    CloseHandle(snapshot);
    return found;
}

bool family_visit(struct family *family, struct family_visitor visitor, struct error *error) {
    if (!find_members(family, error))
        return false;
    FOR_EACH (member, &family->members) {
        if (!has_ended(member) && !visitor.visit(visitor.context, member->id, error))
            return false;
    }
    return true;
}

bool family_wait(struct family *family, double seconds, struct family_visitor visitor,
                 struct error *error) {
    (void)visitor, (void)error;
    WaitForSingleObject(family->members.items->handle, (DWORD)(seconds * 1000) + 1);
    return true;
}
