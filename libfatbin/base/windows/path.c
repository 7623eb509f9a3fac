#include "base/path.h"

#include "base/text.h"
#include "base/windows/win32.h"

const char path_separators[] = "/\\";
const char path_list_separator[] = ";";

static bool is_separator(char character) {
    return is_one_of(character, path_separators);
}

/* With the separator behind it. */
static size_t part_length(const char *path) {
    size_t length = strcspn(path, path_separators);
    return length + (path[length] != 0);
}

size_t path_root_length(const char *path) {
    if (is_letter(path[0]) && path[1] == ':')
        return is_separator(path[2]) ? 3 : 2;
    if (!is_separator(path[0]) || !is_separator(path[1]))
        return is_separator(path[0]);
    /* //server/share/, //?/C:/ or //?/UNC/server/share/ */
    bool is_long_share =
        path_bytes_equal(bytes_of(path, strnlen(path, 8)), bytes_of_text("//?/UNC/"));
    size_t length = is_long_share ? 8 : 2;
    length += part_length(path + length);
    return length + part_length(path + length);
}

static const wchar_t *final_path(struct pool *pool, HANDLE file) {
    struct error ignored;
    DWORD room = GetFinalPathNameByHandleW(file, NULL, 0, FILE_NAME_NORMALIZED);
    wchar_t *path = room ? POOL_NEW(pool, wchar_t, room + 1, &ignored) : NULL;
    DWORD length = path ? GetFinalPathNameByHandleW(file, path, room + 1, FILE_NAME_NORMALIZED) : 0;
    return length && length <= room ? path : NULL;
}

static char *keep(struct pool *pool, struct pool *scratch, const wchar_t *wide, const char *path,
                  struct error *error) {
    char *kept = wide ? win32_own_path(pool, wide) : NULL;
    if (!kept)
        win32_error(error, "read", path);
    pool_free(scratch);
    return kept;
}

char *path_resolve(struct pool *pool, const char *path, struct error *error) {
    struct pool scratch = {0};
    HANDLE file = win32_open(path, 0, SHARE_ALL, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS);
    const wchar_t *wide = file ? final_path(&scratch, file) : NULL;
    if (file)
        CloseHandle(file);
    /* Some RAM disks and cloud drives cannot tell. */
    if (file && !wide)
        wide = win32_path(&scratch, path);
    char *resolved = keep(pool, &scratch, wide, path, error);
    if (resolved && path_ends_in_separator(resolved) &&
        strlen(resolved) > path_root_length(resolved))
        resolved[strlen(resolved) - 1] = 0;
    return resolved;
}

char *path_absolute(struct pool *pool, const char *path, struct error *error) {
    struct pool scratch = {0};
    return keep(pool, &scratch, win32_path(&scratch, path), path, error);
}
