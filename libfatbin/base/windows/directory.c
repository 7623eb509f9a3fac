#include "base/path.h"
#include "base/windows/win32.h"

#include <stdio.h>
#include <wchar.h>

static HANDLE start_listing(const char *path, WIN32_FIND_DATAW *entry) {
    struct pool pool = {0};
    struct error ignored;
    const char *pattern = path_join(&pool, path, "*", &ignored);
    SetLastError(ERROR_NOT_ENOUGH_MEMORY);
    const wchar_t *wide = pattern ? win32_path(&pool, pattern) : NULL;
    HANDLE search =
        wide ? FindFirstFileExW(wide, FindExInfoBasic, entry, FindExSearchNameMatch, NULL, 0)
             : INVALID_HANDLE_VALUE;
    win32_free(&pool);
    return search;
}

static bool add_entry(struct pool *pool, const char *directory, const WIN32_FIND_DATAW *entry,
                      directory_entry_list *entries, struct error *error) {
    const wchar_t *wide = entry->cFileName;
    if (wcscmp(wide, L".") == 0 || wcscmp(wide, L"..") == 0)
        return true;
    const char *name = win32_narrow(pool, wide);
    const char *path = name ? path_join(pool, directory, name, error) : NULL;
    enum file_kind kind = entry->dwFileAttributes & FILE_ATTRIBUTE_REPARSE_POINT ? FILE_MISSING
                          : entry->dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY   ? FILE_DIRECTORY
                                                                                 : FILE_REGULAR;
    if (path && VECTOR_PUSH(pool, error, entries, (struct directory_entry){path, kind}))
        return true;
    SetLastError(ERROR_NOT_ENOUGH_MEMORY);
    return false;
}

bool directory_read(struct pool *pool, const char *path, directory_entry_list *entries,
                    struct error *error) {
    WIN32_FIND_DATAW entry;
    HANDLE search = start_listing(path, &entry);
    /* The root of an empty drive has not even a "." in it. */
    if (search == INVALID_HANDLE_VALUE)
        return (GetLastError() == ERROR_FILE_NOT_FOUND && file_info(path).kind == FILE_DIRECTORY) ||
               FAIL_WIN32(error, "read", path);
    while (add_entry(pool, path, &entry, entries, error) && FindNextFileW(search, &entry))
        continue;
    DWORD number = GetLastError();
    FindClose(search);
    SetLastError(number);
    return number == ERROR_NO_MORE_FILES || FAIL_WIN32(error, "read", path);
}

static BOOL WINAPI create(const wchar_t *path) {
    return CreateDirectoryW(path, NULL);
}

void directory_remove_if_empty(const char *path) {
    win32_act_on(path, RemoveDirectoryW);
}

bool directory_create_one(const char *path, struct error *error) {
    return win32_act_on(path, create) || FAIL_WIN32(error, "create the directory", path);
}

/* Permissions are inherited. */
bool directory_create_shared(const char *path, struct error *error) {
    return directory_create_one(path, error) || file_info(path).kind == FILE_DIRECTORY;
}

bool directory_create_private(const char *path, struct error *error) {
    return directory_create_shared(path, error);
}

/* A user's own folders are closed already. */
void directory_close_to_others(const char *path) {
    (void)path;
}

bool directory_create_guarded(const char *path, struct error *error) {
    return directory_create_shared(path, error);
}

bool directory_free_space(const char *path, uint64_t *size) {
    struct pool pool = {0};
    struct error ignored;
    /* A share's name needs the separator. */
    const char *inside = path_join(&pool, path, "", &ignored);
    const wchar_t *wide = inside ? win32_path(&pool, inside) : NULL;
    ULARGE_INTEGER available = {0};
    ULARGE_INTEGER total = {0};
    bool known = wide && GetDiskFreeSpaceExW(wide, &available, &total, NULL) && total.QuadPart;
    pool_free(&pool);
    *size = available.QuadPart;
    return known;
}

/* A directory takes no lock here, so a mutex is named for it. */
intptr_t directory_lock(const char *path) {
    struct file_info info = file_info(path);
    char name[80];
    snprintf(name, sizeof name, "Global\\fatpatch-%llx-%llx", info.device, info.inode);
    HANDLE mutex = CreateMutexA(NULL, false, name);
    if (mutex)
        WaitForSingleObject(mutex, INFINITE);
    return (intptr_t)mutex;
}

void directory_unlock(intptr_t lock) {
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    HANDLE mutex = (HANDLE)lock;
    if (mutex) {
        ReleaseMutex(mutex);
        CloseHandle(mutex);
    }
}

bool file_lock(const char *path, intptr_t *lock, struct error *error) {
    HANDLE file = win32_open(path, GENERIC_READ | GENERIC_WRITE, SHARE_ALL, OPEN_ALWAYS, 0);
    if (!file)
        return FAIL_WIN32(error, "lock", path);
    LockFileEx(file, LOCKFILE_EXCLUSIVE_LOCK, 0, 1, 0, &(OVERLAPPED){0});
    *lock = (intptr_t)file;
    return true;
}

void file_unlock(intptr_t lock) {
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    CloseHandle((HANDLE)lock);
}

bool directory_may_be_written(const char *path) {
    HANDLE directory =
        win32_open(path, FILE_ADD_FILE, SHARE_ALL, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS);
    return directory && CloseHandle(directory);
}
