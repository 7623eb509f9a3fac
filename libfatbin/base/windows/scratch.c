/* A handle that may write is the lock, since then no open succeeds that denies writing. */
#include "base/scratch.h"

#include "base/path.h"
#include "base/system.h"
#include "base/windows/win32.h"

#include <bcrypt.h>
#include <stdatomic.h>

enum {
    ATTEMPTS = 8
};

char *win32_temporary_name(struct pool *pool, const char *directory, struct error *error) {
    static atomic_uint serial;
    uint64_t unique = (uint64_t)GetCurrentProcessId() << 32 | atomic_fetch_add(&serial, 1);
    /* Without randomness the name still differs from every other one in use on this machine. */
    BCryptGenRandom(NULL, (UCHAR *)&unique, sizeof unique, BCRYPT_USE_SYSTEM_PREFERRED_RNG);
    return path_join(pool, directory, scratch_name(unique).text, error);
}

/* A link goes, and not what it leads to. */
static void remove_tree(const char *root) {
    struct pool pool = {0};
    struct error ignored;
    string_list paths = {0};
    bool listed = VECTOR_PUSH(&pool, &ignored, &paths, root);
    for (size_t i = 0; listed && i < paths.count; i++) {
        string_list entries = {0};
        if (file_link_info(paths.items[i]).kind == FILE_DIRECTORY)
            directory_list(&pool, paths.items[i], &entries, &ignored);
        FOR_EACH (entry, &entries)
            listed = listed && VECTOR_PUSH(&pool, &ignored, &paths, *entry);
    }
    while (paths.count--) {
        if (!win32_act_on(paths.items[paths.count], RemoveDirectoryW))
            file_remove(paths.items[paths.count]);
    }
    pool_free(&pool);
}

/* It inherits the permissions of the temporary directory, which is each user's own. */
bool scratch_create(struct pool *pool, struct scratch *scratch, struct error *error) {
    const char *parent = path_absolute(pool, system_temporary_directory(), error);
    for (int attempt = 0; parent && attempt < ATTEMPTS; attempt++) {
        const char *path = win32_temporary_name(pool, parent, error);
        if (!path || !directory_create_one(path, error))
            break;
        HANDLE lock = win32_open(path, FILE_ADD_FILE, FILE_SHARE_READ | FILE_SHARE_WRITE,
                                 OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS);
        /* Only 32 bits of a handle count. */
        *scratch = (struct scratch){path, HandleToLong(lock)};
        if (lock)
            return true;
        win32_error(error, "open", path);
        remove_tree(path);
    }
    return FAIL_IN(error, "no scratch directory in TMPDIR or TEMP");
}

void scratch_remove(struct scratch *scratch) {
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    CloseHandle(LongToHandle(scratch->lock));
    remove_tree(scratch->path);
}

void scratch_remove_leftovers(const char *directory) {
    struct pool pool = {0};
    struct error ignored;
    string_list entries = {0};
    directory_list(&pool, directory, &entries, &ignored);
    FOR_EACH (path, &entries) {
        HANDLE unheld = scratch_is_temporary_name(path_name(*path))
                            ? win32_open(*path, FILE_READ_DATA, FILE_SHARE_READ | FILE_SHARE_DELETE,
                                         OPEN_EXISTING,
                                         FILE_FLAG_BACKUP_SEMANTICS | FILE_FLAG_OPEN_REPARSE_POINT)
                            : NULL;
        if (unheld) {
            remove_tree(*path);
            CloseHandle(unheld);
        }
    }
    pool_free(&pool);
}
