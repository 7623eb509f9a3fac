#include "base/file.h"

#include "base/path.h"
#include "base/windows/win32.h"

#include <aclapi.h>
#include <wchar.h>

/* Network drives refuse much larger transfers. */
#define TRANSFER_LIMIT (16 * MIB)

HANDLE win32_open(const char *path, DWORD access, DWORD sharing, DWORD disposition, DWORD flags) {
    struct pool pool = {0};
    const wchar_t *wide = win32_path(&pool, path);
    HANDLE file = wide ? CreateFileW(wide, access, sharing, NULL, disposition, flags, NULL)
                       : INVALID_HANDLE_VALUE;
    win32_free(&pool);
    return file == INVALID_HANDLE_VALUE ? NULL : file;
}

bool win32_act_on(const char *path, BOOL(WINAPI *act)(const wchar_t *path)) {
    struct pool pool = {0};
    const wchar_t *wide = win32_path(&pool, path);
    bool done = wide && act(wide);
    win32_free(&pool);
    return done;
}

static uint64_t join_halves(DWORD high, DWORD low) {
    return (uint64_t)high << 32 | low;
}

/* ReFS has longer numbers than the usual field holds, and some network drives have none. */
static uint64_t identity_of(HANDLE file, const BY_HANDLE_FILE_INFORMATION *status) {
    FILE_ID_INFO wide;
    uint64_t number = join_halves(status->nFileIndexHigh, status->nFileIndexLow);
    if (GetFileInformationByHandleEx(file, FileIdInfo, &wide, sizeof wide))
        number = load64(wide.FileId.Identifier) ^
                 load64(wide.FileId.Identifier + 8) * 0x9E3779B97F4A7C15;
    if (number && number != UINT64_MAX)
        return number;
    wchar_t name[4096];
    DWORD length = GetFinalPathNameByHandleW(file, name, COUNT_OF(name), VOLUME_NAME_NONE);
    for (DWORD i = 0; length < COUNT_OF(name) && i < length; i++)
        number = (number ^ name[i]) * 0x100000001B3;
    return number;
}

static bool describe(HANDLE file, const char *path, struct file_info *info) {
    BY_HANDLE_FILE_INFORMATION status;
    if (!GetFileInformationByHandle(file, &status))
        return false;
    uint64_t ticks =
        join_halves(status.ftLastWriteTime.dwHighDateTime, status.ftLastWriteTime.dwLowDateTime);
    const char *extension = strrchr(path, '.');
    *info = (struct file_info){
        .kind = status.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY ? FILE_DIRECTORY
                : GetFileType(file) == FILE_TYPE_DISK              ? FILE_REGULAR
                                                                   : FILE_OTHER,
        .executable = extension && path_equal(extension, ".exe"),
        .size = join_halves(status.nFileSizeHigh, status.nFileSizeLow),
        .device = status.dwVolumeSerialNumber,
        .inode = identity_of(file, &status),
        .modified_ns = (int64_t)((ticks - TICKS_BEFORE_1970) * (1000000000 / TICKS_PER_SECOND)),
    };
    return true;
}

struct file_info file_info(const char *path) {
    HANDLE file = win32_open(path, FILE_READ_ATTRIBUTES, SHARE_ALL, OPEN_EXISTING,
                             FILE_FLAG_BACKUP_SEMANTICS);
    if (!file)
        return (struct file_info){.kind = GetLastError() == ERROR_BAD_DEVICE ? FILE_OTHER
                                                                             : FILE_MISSING};
    struct file_info info = {0};
    describe(file, path, &info);
    CloseHandle(file);
    return info;
}

/* Junctions count. Other reparse points, such as OneDrive's files, stand for themselves. */
static BOOL WINAPI is_link(const wchar_t *path) {
    DWORD attributes = GetFileAttributesW(path);
    if (attributes == INVALID_FILE_ATTRIBUTES || !(attributes & FILE_ATTRIBUTE_REPARSE_POINT))
        return false;
    WIN32_FIND_DATAW entry = {0};
    HANDLE search = FindFirstFileW(path, &entry);
    if (search != INVALID_HANDLE_VALUE)
        FindClose(search);
    return !entry.dwReserved0 || IsReparseTagNameSurrogate(entry.dwReserved0);
}

struct file_info file_link_info(const char *path) {
    return win32_act_on(path, is_link) ? (struct file_info){.kind = FILE_LINK} : file_info(path);
}

static bool stands_for_all(PSID users) {
    return IsWellKnownSid(users, WinWorldSid) || IsWellKnownSid(users, WinAuthenticatedUserSid) ||
           IsWellKnownSid(users, WinBuiltinUsersSid);
}

/* The first entry that speaks of a user decides for that user. */
static bool lets_all_read(ACL *list) {
    for (DWORD i = 0; i < list->AceCount; i++) {
        void *found;
        if (!GetAce(list, i, &found))
            return false;
        ACCESS_ALLOWED_ACE *entry = found;
        if (entry->Header.AceFlags & INHERIT_ONLY_ACE ||
            !(entry->Mask & (FILE_READ_DATA | GENERIC_READ | GENERIC_ALL)))
            continue;
        if (entry->Header.AceType == ACCESS_DENIED_ACE_TYPE)
            return false;
        if (entry->Header.AceType == ACCESS_ALLOWED_ACE_TYPE && stands_for_all(&entry->SidStart))
            return true;
    }
    return false;
}

/* Windows lets everyone pass through any directory. A drive without permissions gives no list. */
struct barrier file_barrier(const char *path, enum secret secret) {
    if (secret == SECRET_CONTENT && file_info(path).kind == FILE_DIRECTORY)
        return (struct barrier){0};
    HANDLE file =
        win32_open(path, READ_CONTROL, SHARE_ALL, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS);
    if (!file)
        return (struct barrier){0};
    PSECURITY_DESCRIPTOR security = NULL;
    ACL *list = NULL;
    GetSecurityInfo(file, SE_FILE_OBJECT, DACL_SECURITY_INFORMATION, NULL, NULL, &list, NULL,
                    &security);
    bool is_closed = list && !lets_all_read(list);
    LocalFree(security);
    CloseHandle(file);
    return is_closed ? (struct barrier){path, AUDIENCE_GROUP, 0} : (struct barrier){0};
}

bool file_may_be_read(const char *path) {
    HANDLE file =
        win32_open(path, GENERIC_READ, SHARE_ALL, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS);
    return file ? CloseHandle(file)
                : GetLastError() == ERROR_SHARING_VIOLATION || win32_blames_machine();
}

static bool fail_irregular(const char *path, struct error *error) {
    return FAIL(error, FATBIN_ERROR_UNSUPPORTED, "%s is not a regular file", path);
}

static bool describe_regular(HANDLE file, const char *path, struct file_info *info,
                             struct error *error) {
    if (!describe(file, path, info))
        return FAIL_WIN32(error, "read", path);
    return info->kind == FILE_REGULAR || fail_irregular(path, error);
}

bool win32_map(HANDLE file, const char *path, struct mapping *mapping, struct error *error) {
    struct file_info info;
    if (!describe_regular(file, path, &info, error))
        return false;
    const void *data = "";
    if (info.size) {
        HANDLE section = CreateFileMappingW(file, NULL, PAGE_READONLY, 0, 0, NULL);
        data = section ? MapViewOfFile(section, FILE_MAP_READ, 0, 0, info.size) : NULL;
        if (!data)
            win32_error(error, "map", path);
        if (section)
            CloseHandle(section);
    }
    if (data)
        *mapping = (struct mapping){bytes_of(data, info.size), info};
    return data != NULL;
}

static HANDLE open_for_reading(const char *path, struct error *error) {
    HANDLE file;
    unsigned attempt = 0;
    while (!(file = win32_open(path, GENERIC_READ, SHARE_ALL, OPEN_EXISTING,
                               FILE_FLAG_BACKUP_SEMANTICS))) {
        if (GetLastError() != ERROR_SHARING_VIOLATION || !win32_wait_for_holder(&attempt)) {
            win32_error(error, "read", path);
            break;
        }
    }
    return file;
}

bool file_map(const char *path, struct mapping *mapping, struct error *error) {
    HANDLE file = open_for_reading(path, error);
    if (!file)
        return false;
    bool mapped = win32_map(file, path, mapping, error);
    CloseHandle(file);
    return mapped;
}

void file_unmap(struct mapping *mapping) {
    if (mapping->bytes.size)
        UnmapViewOfFile(mapping->bytes.data);
    *mapping = (struct mapping){0};
}

static bool read_all(struct pool *pool, HANDLE file, const char *path, struct bytes *content,
                     struct error *error) {
    struct file_info info;
    uint8_t *data = describe_regular(file, path, &info, error)
                        ? pool_alloc(pool, info.size + 1, 1, error)
                        : NULL;
    if (!data)
        return false;
    size_t size = 0;
    for (DWORD got = 1; got && size < info.size; size += got) {
        if (!ReadFile(file, data + size, (DWORD)MIN(info.size - size, TRANSFER_LIMIT), &got, NULL))
            return FAIL_WIN32(error, "read", path);
    }
    *content = bytes_of(data, size);
    return true;
}

bool file_read(struct pool *pool, const char *path, struct bytes *content, struct error *error) {
    HANDLE file = open_for_reading(path, error);
    if (!file)
        return false;
    bool complete = read_all(pool, file, path, content, error);
    CloseHandle(file);
    return complete;
}

bool file_read_start(const char *path, uint8_t *room, size_t *size) {
    HANDLE file = win32_open(path, GENERIC_READ, SHARE_ALL, OPEN_EXISTING, 0);
    if (!file)
        return false;
    DWORD got = 0;
    bool is_read = ReadFile(file, room, (DWORD)*size, &got, NULL);
    CloseHandle(file);
    *size = got;
    return is_read;
}

bool win32_write_at(HANDLE file, uint64_t offset, struct bytes bytes) {
    for (DWORD written; bytes.size; offset += written, bytes = bytes_from(bytes, written)) {
        OVERLAPPED place = {.Offset = (DWORD)offset, .OffsetHigh = (DWORD)(offset >> 32)};
        if (!WriteFile(file, bytes.data, (DWORD)MIN(bytes.size, TRANSFER_LIMIT), &written, &place))
            return false;
    }
    return true;
}

bool file_write(const char *path, struct bytes content, struct error *error) {
    file_remove(path);
    HANDLE file;
    unsigned attempt = 0;
    /* A removed file keeps its name until a scanner lets go of it. */
    while (!(file = win32_open(path, GENERIC_WRITE, SHARE_ALL, CREATE_ALWAYS,
                               FILE_ATTRIBUTE_TEMPORARY))) {
        if (!win32_is_held() || !win32_wait_for_holder(&attempt))
            return FAIL_WIN32(error, "create", path);
    }
    bool written = win32_write_at(file, 0, content) || FAIL_WIN32(error, "write", path);
    CloseHandle(file);
    return written;
}

static BOOL WINAPI delete_patiently(const wchar_t *path) {
    for (unsigned attempt = 0; !DeleteFileW(path);) {
        if (GetLastError() != ERROR_SHARING_VIOLATION || !win32_wait_for_holder(&attempt))
            return GetLastError() == ERROR_FILE_NOT_FOUND || GetLastError() == ERROR_PATH_NOT_FOUND;
    }
    return true;
}

void file_remove(const char *path) {
    win32_act_on(path, delete_patiently);
}

bool file_delete(const char *path, struct error *error) {
    return win32_act_on(path, delete_patiently) ||
           FAIL_WITH(error, FATBIN_ERROR_SYSTEM,
                     "check the permissions, and that no program has it open",
                     "cannot remove %s: %s", path, win32_cause(GetLastError()).text);
}

bool file_link(const char *existing, const char *path) {
    struct pool pool = {0};
    struct error ignored;
    const char *target = path_resolve(&pool, existing, &ignored);
    const wchar_t *from = target ? win32_path(&pool, target) : NULL;
    const wchar_t *to = from ? win32_path(&pool, path) : NULL;
    bool linked = to && CreateHardLinkW(to, from, NULL);
    pool_free(&pool);
    return linked;
}

bool file_replace(const char *existing, const char *path) {
    struct pool pool = {0};
    const wchar_t *from = win32_path(&pool, existing);
    const wchar_t *to = from ? win32_path(&pool, path) : NULL;
    bool moved = to && MoveFileExW(from, to, MOVEFILE_REPLACE_EXISTING | MOVEFILE_WRITE_THROUGH);
    pool_free(&pool);
    return moved;
}

bool file_move(const char *existing, const char *path, struct error *error) {
    struct pool pool = {0};
    const wchar_t *from = win32_path(&pool, existing);
    const wchar_t *to = from ? win32_path(&pool, path) : NULL;
    bool moved = false;
    for (unsigned attempt = 0; to && !(moved = MoveFileExW(from, to, MOVEFILE_WRITE_THROUGH)) &&
                               win32_is_held() && win32_wait_for_holder(&attempt);)
        continue;
    win32_free(&pool);
    return moved || FAIL_WIN32(error, "create", path);
}

bool file_system_sync(const char *path, struct error *error) {
    return FAIL(error, FATBIN_ERROR_SYSTEM, "cannot flush the volume of %s", path);
}

void file_touch(const char *path) {
    HANDLE file = win32_open(path, FILE_WRITE_ATTRIBUTES, SHARE_ALL, OPEN_EXISTING, 0);
    if (!file)
        return;
    FILETIME now;
    GetSystemTimeAsFileTime(&now);
    SetFileTime(file, NULL, &now, &now);
    CloseHandle(file);
}
