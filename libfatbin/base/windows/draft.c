/* Windows has no unnamed files. A draft is marked for deletion instead, so that it vanishes even if
 * the process is killed, and loses the mark just before its rename. */
#include "base/draft.h"

#include "base/windows/win32.h"

#include <aclapi.h>
#include <wchar.h>

#define KEPT_ATTRIBUTES                                                                            \
    (FILE_ATTRIBUTE_READONLY | FILE_ATTRIBUTE_HIDDEN | FILE_ATTRIBUTE_SYSTEM |                     \
     FILE_ATTRIBUTE_NOT_CONTENT_INDEXED)

/* FileRenameInfoEx and its flags, which older headers lack. */
#define RENAME_WITH_FLAGS ((FILE_INFO_BY_HANDLE_CLASS)22)
#define RENAME_REPLACES 0x01
#define RENAME_IGNORES_READ_ONLY 0x40

struct draft {
    struct pool pool; /* Holds the draft itself. */
    HANDLE file;
    uint64_t size;
    const char *directory;
    const char *name; /* NULL once it is published. */
    bool marked;
    bool synced;
    DWORD attributes;
    PSECURITY_DESCRIPTOR security;
    ACL *permissions; /* Part of that; NULL to inherit the directory's. */
};

static bool mark(struct draft *draft, bool marked) {
    FILE_DISPOSITION_INFO disposition = {marked};
    if (draft->marked != marked && !SetFileInformationByHandle(draft->file, FileDispositionInfo,
                                                               &disposition, sizeof disposition))
        return false;
    draft->marked = marked;
    return true;
}

static bool is_remote(HANDLE file) {
    FILE_REMOTE_PROTOCOL_INFO protocol;
    return GetFileInformationByHandleEx(file, FileRemoteProtocolInfo, &protocol, sizeof protocol);
}

static bool create_file(struct draft *draft, const char *directory, struct error *error) {
    draft->directory = pool_copy(&draft->pool, bytes_of_text(directory), error);
    draft->name = draft->directory ? win32_temporary_name(&draft->pool, directory, error) : NULL;
    if (!draft->name)
        return false;
    draft->file = win32_open(draft->name, GENERIC_READ | GENERIC_WRITE | DELETE, FILE_SHARE_READ,
                             CREATE_NEW, FILE_ATTRIBUTE_NORMAL);
    if (!draft->file)
        return FAIL_WIN32(error, "create a file in", directory);
    /* Some servers refuse writes to a marked file. */
    if (!is_remote(draft->file))
        mark(draft, true);
    return true;
}

/* Whatever its use, nobody else can open a marked file, and a new one inherits its permissions. */
struct draft *draft_create_for(enum draft_use use, const char *directory, struct error *error) {
    (void)use;
    struct pool pool = {0};
    struct draft *draft = POOL_NEW(&pool, struct draft, 1, error);
    if (!draft)
        return NULL;
    draft->pool = pool;
    if (create_file(draft, directory, error))
        return draft;
    draft_close(draft);
    return NULL;
}

void draft_close(struct draft *draft) {
    if (!draft)
        return;
    if (draft->file)
        CloseHandle(draft->file);
    /* Unlike a mark, this is not refused for a file that is still mapped. */
    HANDLE left =
        draft->file && draft->name && !draft->marked
            ? win32_open(draft->name, DELETE, SHARE_ALL, OPEN_EXISTING, FILE_FLAG_DELETE_ON_CLOSE)
            : NULL;
    if (left)
        CloseHandle(left);
    LocalFree(draft->security);
    struct pool pool = draft->pool;
    pool_free(&pool);
}

uint64_t draft_size(const struct draft *draft) {
    return draft->size;
}

bool draft_overwrite(struct draft *draft, uint64_t offset, struct bytes bytes,
                     struct error *error) {
    return win32_write_at(draft->file, offset, bytes) ||
           FAIL_WIN32(error, "write in", draft->directory);
}

bool draft_append(struct draft *draft, struct bytes bytes, struct error *error) {
    /* The system fills the gap before the last zero. */
    struct bytes last = bytes.data ? bytes : bytes_of("", MIN(bytes.size, 1));
    if (!draft_overwrite(draft, draft->size + bytes.size - last.size, last, error))
        return false;
    draft->size += bytes.size;
    return true;
}

/* NTFS cannot share blocks. */
bool draft_clone(struct draft *draft, const char *path) {
    (void)draft, (void)path;
    return false;
}

bool draft_map(struct draft *draft, struct mapping *mapping, struct error *error) {
    return win32_map(draft->file, draft->directory, mapping, error);
}

/* A marked file cannot be opened to take them, nor a read-only one deleted, so both wait. */
bool draft_imitate(struct draft *draft, const char *model, struct error *error) {
    const wchar_t *wide = win32_path(&draft->pool, model);
    DWORD attributes = wide ? GetFileAttributesW(wide) : INVALID_FILE_ATTRIBUTES;
    if (attributes == INVALID_FILE_ATTRIBUTES)
        return FAIL_WIN32(error, "read", model);
    draft->attributes = attributes & KEPT_ATTRIBUTES;
    if (GetNamedSecurityInfoW(wide, SE_FILE_OBJECT, DACL_SECURITY_INFORMATION, NULL, NULL,
                              &draft->permissions, NULL, &draft->security) != ERROR_SUCCESS)
        draft->permissions = NULL;
    return true;
}

bool draft_sync(struct draft *draft, struct error *error) {
    draft->synced = true;
    return FlushFileBuffers(draft->file) || FAIL_WIN32(error, "write in", draft->directory);
}

static bool is_same_list(const ACL *a, const ACL *b) {
    return a && b && bytes_equal(bytes_of(a, a->AclSize), bytes_of(b, b->AclSize));
}

/* The entries that the model inherited give way to those of the draft's own directory. */
static void take_permissions(struct draft *draft) {
    SECURITY_DESCRIPTOR_CONTROL control;
    DWORD revision;
    PSECURITY_DESCRIPTOR own = NULL;
    ACL *inherited = NULL;
    wchar_t *name = draft->permissions ? win32_path(&draft->pool, draft->name) : NULL;
    if (!name || !GetSecurityDescriptorControl(draft->security, &control, &revision))
        return;
    GetSecurityInfo(draft->file, SE_FILE_OBJECT, DACL_SECURITY_INFORMATION, NULL, NULL, &inherited,
                    NULL, &own);
    if (!is_same_list(inherited, draft->permissions))
        SetNamedSecurityInfoW(name, SE_FILE_OBJECT,
                              DACL_SECURITY_INFORMATION |
                                  (control & SE_DACL_PROTECTED
                                       ? PROTECTED_DACL_SECURITY_INFORMATION
                                       : UNPROTECTED_DACL_SECURITY_INFORMATION),
                              NULL, NULL, draft->permissions, NULL);
    LocalFree(own);
}

/* From Windows 10 1809, on NTFS. The request's first field then holds flags. */
static bool rename_over_read_only(struct draft *draft, FILE_RENAME_INFO *request, size_t size) {
    request->ReplaceIfExists = RENAME_REPLACES | RENAME_IGNORES_READ_ONLY;
    bool renamed = SetFileInformationByHandle(draft->file, RENAME_WITH_FLAGS, request, (DWORD)size);
    request->ReplaceIfExists = true;
    return renamed;
}

static bool rename_over(struct draft *draft, const wchar_t *path, FILE_RENAME_INFO *request,
                        size_t size) {
    DWORD attributes = GetFileAttributesW(path);
    bool read_only = attributes != INVALID_FILE_ATTRIBUTES && attributes & FILE_ATTRIBUTE_READONLY;
    if (read_only && rename_over_read_only(draft, request, size))
        return true;
    /* Elsewhere the attribute must go first, which the file's other hard links then lose too. */
    bool unlocked =
        read_only && SetFileAttributesW(path, attributes & ~(DWORD)FILE_ATTRIBUTE_READONLY);
    if (SetFileInformationByHandle(draft->file, FileRenameInfo, request, (DWORD)size))
        return true;
    DWORD number = GetLastError();
    if (unlocked)
        SetFileAttributesW(path, attributes);
    SetLastError(number);
    return false;
}

static bool fail_held(struct draft *draft, const char *path, struct error *error) {
    struct cause cause = win32_cause(GetLastError());
    struct buffer holders = {.pool = &draft->pool, .error = error};
    win32_name_holders(&holders, path);
    return FAIL_WITH(
        error, FATBIN_ERROR_SYSTEM,
        "close that and run again, or write elsewhere with -o. The file is unchanged, and what was "
        "compiled is in the cache",
        "cannot replace %s: %s. %s%s", path, cause.text,
        holders.content.count
            ? "It is loaded by "
            : "Unless its permissions forbid this, a program or a virus scanner has it open",
        buffer_text(&holders));
}

bool draft_publish(struct draft *draft, const char *path, struct error *error) {
    const wchar_t *wide = win32_path(&draft->pool, path);
    if (!wide || !mark(draft, false))
        return FAIL_WIN32(error, "create", path);
    size_t name_size = wcslen(wide) * sizeof *wide;
    size_t size = sizeof(FILE_RENAME_INFO) + name_size;
    FILE_RENAME_INFO *request = pool_alloc(&draft->pool, size, 1, error);
    if (!request)
        return false;
    request->ReplaceIfExists = true;
    request->FileNameLength = (DWORD)name_size;
    memcpy((char *)request + offsetof(FILE_RENAME_INFO, FileName), wide, name_size);

    take_permissions(draft);
    for (unsigned attempt = 0; !rename_over(draft, wide, request, size);) {
        if (!win32_is_held())
            return FAIL_WIN32(error, "replace", path);
        if (!win32_wait_for_holder(&attempt))
            return fail_held(draft, path, error);
    }
    draft->name = NULL;
    if (draft->attributes)
        SetFileAttributesW(wide, draft->attributes | FILE_ATTRIBUTE_ARCHIVE);
    /* If this fails the rename may be lost in a power cut, which leaves the whole old file. */
    if (draft->synced)
        FlushFileBuffers(draft->file);
    return true;
}
