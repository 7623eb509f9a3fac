/* Between our UTF-8 and the UTF-16 of the system. */
#include "base/text.h"
#include "base/windows/win32.h"

#include <wchar.h>

#define LONG_PREFIX L"\\\\?\\"
#define LONG_SHARE_PREFIX L"\\\\?\\UNC\\"
#define DEVICE_PREFIX L"\\\\.\\"

static void *allocate(struct pool *pool, size_t count, size_t item_size) {
    struct error ignored;
    void *room = pool_alloc(pool, count, item_size, &ignored);
    if (!room)
        SetLastError(ERROR_NOT_ENOUGH_MEMORY);
    return room;
}

void win32_free(struct pool *pool) {
    DWORD number = GetLastError();
    pool_free(pool);
    SetLastError(number);
}

wchar_t *win32_widen(struct pool *pool, const char *text) {
    int count = MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, text, -1, NULL, 0);
    wchar_t *wide = count ? allocate(pool, (size_t)count, sizeof *wide) : NULL;
    return wide && MultiByteToWideChar(CP_UTF8, 0, text, -1, wide, count) ? wide : NULL;
}

char *win32_narrow(struct pool *pool, const wchar_t *text) {
    int size = WideCharToMultiByte(CP_UTF8, 0, text, -1, NULL, 0, NULL, NULL);
    char *narrow = size ? allocate(pool, (size_t)size, 1) : NULL;
    return narrow && WideCharToMultiByte(CP_UTF8, 0, text, -1, narrow, size, NULL, NULL) ? narrow
                                                                                         : NULL;
}

/* What follows the prefix; NULL if the text has another start. */
static const wchar_t *after(const wchar_t *text, const wchar_t *prefix) {
    return wcsncmp(text, prefix, wcslen(prefix)) == 0 ? text + wcslen(prefix) : NULL;
}

wchar_t *win32_join(struct pool *pool, const wchar_t *first, const wchar_t *second) {
    wchar_t *joined = allocate(pool, wcslen(first) + wcslen(second) + 1, sizeof *joined);
    if (joined)
        wmemcpy(wmemcpy(joined, first, wcslen(first)) + wcslen(first), second, wcslen(second));
    return joined;
}

static wchar_t *full_path(struct pool *pool, const char *path) {
    const wchar_t *wide = win32_widen(pool, path);
    DWORD room = wide ? GetFullPathNameW(wide, 0, NULL, NULL) : 0;
    wchar_t *full = room ? allocate(pool, room + 1, sizeof *full) : NULL;
    if (!full || !GetFullPathNameW(wide, room, full, NULL))
        return NULL;
    const wchar_t *rest = after(full, LONG_PREFIX) ? after(full, LONG_PREFIX) : full;
    bool is_device = after(full, DEVICE_PREFIX) != NULL;
    if (!is_device && !wcschr(rest + (rest[0] && rest[1] == ':' ? 2 : 0), ':'))
        return full;
    SetLastError(is_device ? ERROR_BAD_DEVICE : ERROR_INVALID_NAME);
    return NULL;
}

static wchar_t *long_form(struct pool *pool, wchar_t *full) {
    if (after(full, LONG_PREFIX))
        return full;
    const wchar_t *share = after(full, L"\\\\");
    return share ? win32_join(pool, LONG_SHARE_PREFIX, share) : win32_join(pool, LONG_PREFIX, full);
}

wchar_t *win32_path(struct pool *pool, const char *path) {
    wchar_t *full = full_path(pool, path);
    return full ? long_form(pool, full) : NULL;
}

wchar_t *win32_plain_path(struct pool *pool, const char *path) {
    wchar_t *full = full_path(pool, path);
    /* A working directory needs room for a separator as well. */
    if (!full || wcslen(full) < MAX_PATH - 2)
        return full;
    full = long_form(pool, full);
    wchar_t short_form[MAX_PATH];
    DWORD length = full ? GetShortPathNameW(full, short_form, MAX_PATH) : 0;
    const char *own = length && length < MAX_PATH ? win32_own_path(pool, short_form) : NULL;
    return own ? full_path(pool, own) : full;
}

char *win32_own_path(struct pool *pool, const wchar_t *path) {
    const wchar_t *share = after(path, LONG_SHARE_PREFIX);
    const wchar_t *rest = after(path, LONG_PREFIX);
    /* A volume that has no letter keeps its prefix. */
    if (share)
        path = win32_join(pool, L"\\\\", share);
    else if (rest && is_letter(rest[0]) && rest[1] == ':')
        path = rest;
    char *own = path ? win32_narrow(pool, path) : NULL;
    for (char *backslash = own; backslash && (backslash = strchr(backslash, '\\'));)
        *backslash = '/';
    return own;
}
