/* Windows has no unnamed files. A draft is marked for deletion instead, so that it vanishes even if
 * the process is killed, and loses the mark just before its rename. */
#include "base/draft.h"

#include "base/path.h"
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

struct security {
    PSECURITY_DESCRIPTOR descriptor; /* Holds the other two. Each may be NULL. */
    PSID owner;
    ACL *permissions;
};

struct draft {
    struct pool pool; /* Holds the draft itself. */
    HANDLE file;
    uint64_t size;
    const char *directory;
    const char *name; /* NULL once it is published. */
    bool marked;
    bool synced;
    DWORD attributes;
    const wchar_t *model;     /* Whose alternate streams it takes; may be NULL. */
    struct security security; /* Without permissions, it inherits the directory's. */
    bool is_closed;           /* The directory's must not open it to others. */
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
    LocalFree(draft->security.descriptor);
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

/* It is empty on a drive without permissions. */
static struct security security_of(const wchar_t *path) {
    struct security security;
    DWORD number = GetNamedSecurityInfoW(
        path, SE_FILE_OBJECT, OWNER_SECURITY_INFORMATION | DACL_SECURITY_INFORMATION,
        &security.owner, NULL, &security.permissions, NULL, &security.descriptor);
    return number == ERROR_SUCCESS ? security : (struct security){0};
}

/* A marked file cannot be opened to take them, nor a read-only one deleted, so all wait. */
bool draft_imitate(struct draft *draft, const char *model, struct error *error) {
    draft->model = win32_path(&draft->pool, model);
    DWORD attributes = draft->model ? GetFileAttributesW(draft->model) : INVALID_FILE_ATTRIBUTES;
    if (attributes == INVALID_FILE_ATTRIBUTES)
        return FAIL_WIN32(error, "read", model);
    const char *directory = path_parent(&draft->pool, model, error);
    if (!directory)
        return false;
    draft->attributes = attributes & KEPT_ATTRIBUTES;
    draft->security = security_of(draft->model);
    /* A file that was moved here still has what it inherited elsewhere. */
    draft->is_closed = path_equal(directory, draft->directory) && !file_is_public(model);
    return true;
}

bool draft_restrict(struct draft *draft, struct barrier barrier, struct error *error) {
    if (!barrier.path)
        return true;
    const wchar_t *wide = win32_path(&draft->pool, barrier.path);
    if (!wide)
        return FAIL_WIN32(error, "read", barrier.path);
    LocalFree(draft->security.descriptor);
    draft->security = security_of(wide);
    draft->is_closed = true;
    return draft->security.permissions ||
           FAIL_WITH(error, FATBIN_ERROR_SYSTEM, "run again", "cannot read the permissions of %s",
                     barrier.path);
}

bool draft_sync(struct draft *draft, struct error *error) {
    draft->synced = true;
    return FlushFileBuffers(draft->file) || FAIL_WIN32(error, "write in", draft->directory);
}

static HANDLE open_stream(struct draft *draft, const wchar_t *path, const wchar_t *stream,
                          DWORD access, DWORD disposition) {
    const wchar_t *name = win32_join(&draft->pool, path, stream);
    HANDLE file = name ? CreateFileW(name, access, SHARE_ALL, NULL, disposition, 0, NULL)
                       : INVALID_HANDLE_VALUE;
    return file == INVALID_HANDLE_VALUE ? NULL : file;
}

static bool copy_content(HANDLE from, HANDLE to) {
    uint8_t block[16 * KIB];
    DWORD size = 1;
    for (uint64_t offset = 0; size; offset += size) {
        if (!ReadFile(from, block, sizeof block, &size, NULL) ||
            !win32_write_at(to, offset, bytes_of(block, size)))
            return false;
    }
    return FlushFileBuffers(to);
}

static bool copy_stream(struct draft *draft, const wchar_t *name, const wchar_t *stream) {
    HANDLE from = open_stream(draft, draft->model, stream, GENERIC_READ, OPEN_EXISTING);
    HANDLE to = from ? open_stream(draft, name, stream, GENERIC_WRITE, CREATE_ALWAYS) : NULL;
    bool copied = to && copy_content(from, to);
    DWORD number = GetLastError();
    if (from)
        CloseHandle(from);
    if (to)
        CloseHandle(to);
    SetLastError(number);
    return copied;
}

/* ReplaceFileW would keep them too, but it takes two renames, between which the name is missing.
 * Only a copy can lie on a drive without streams, and its original keeps them. */
static bool take_streams(struct draft *draft, const wchar_t *name) {
    DWORD features = 0;
    WIN32_FIND_STREAM_DATA stream;
    GetVolumeInformationByHandleW(draft->file, NULL, 0, NULL, NULL, &features, NULL, 0);
    if (!draft->model || !(features & FILE_NAMED_STREAMS))
        return true;
    HANDLE search = FindFirstStreamW(draft->model, FindStreamInfoStandard, &stream, 0);
    if (search == INVALID_HANDLE_VALUE)
        return GetLastError() == ERROR_HANDLE_EOF || GetLastError() == ERROR_INVALID_PARAMETER;
    bool copied;
    do {
        bool is_content = wcscmp(stream.cStreamName, L"::$DATA") == 0;
        copied = is_content || copy_stream(draft, name, stream.cStreamName);
    } while (copied && FindNextStreamW(search, &stream));
    DWORD number = GetLastError();
    FindClose(search);
    SetLastError(number);
    return copied && number == ERROR_HANDLE_EOF;
}

static bool has_permissions(const wchar_t *name, const ACL *wanted) {
    struct security own = security_of(name);
    const ACL *list = own.permissions;
    bool has =
        !list || bytes_equal(bytes_of(list, list->AclSize), bytes_of(wanted, wanted->AclSize));
    LocalFree(own.descriptor);
    return has;
}

/* The entries that the model inherited give way to those of the draft's own directory, unless that
 * could open a private file. */
static bool take_permissions(const struct draft *draft, wchar_t *name) {
    PSECURITY_DESCRIPTOR descriptor = draft->security.descriptor;
    ACL *permissions = draft->security.permissions;
    SECURITY_DESCRIPTOR_CONTROL control = 0;
    DWORD revision;
    if (!permissions || has_permissions(name, permissions))
        return true;
    GetSecurityDescriptorControl(descriptor, &control, &revision);
    SECURITY_INFORMATION way = control & SE_DACL_PROTECTED ? PROTECTED_DACL_SECURITY_INFORMATION
                                                           : UNPROTECTED_DACL_SECURITY_INFORMATION;
    SetNamedSecurityInfoW(name, SE_FILE_OBJECT, DACL_SECURITY_INFORMATION | way, NULL, NULL,
                          permissions, NULL);
    if (!draft->is_closed || has_permissions(name, permissions))
        return true;
    /* This call sets the list as it is, and adds nothing of the directory's. */
    return SetSecurityDescriptorControl(descriptor, SE_DACL_PROTECTED, SE_DACL_PROTECTED) &&
           SetFileSecurityW(name, DACL_SECURITY_INFORMATION, descriptor);
}

/* To give a file away takes a privilege that only administrators hold, and that is off until a
 * thread turns it on. */
static void take_owner(const struct draft *draft, wchar_t *name) {
    struct security own = draft->security.owner ? security_of(name) : (struct security){0};
    bool differs = own.owner && !EqualSid(own.owner, draft->security.owner);
    LocalFree(own.descriptor);
    if (!differs || !ImpersonateSelf(SecurityImpersonation))
        return;
    HANDLE token;
    TOKEN_PRIVILEGES wanted = {1, {{.Attributes = SE_PRIVILEGE_ENABLED}}};
    if (LookupPrivilegeValueW(NULL, L"SeRestorePrivilege", &wanted.Privileges[0].Luid) &&
        OpenThreadToken(GetCurrentThread(), TOKEN_ADJUST_PRIVILEGES, true, &token)) {
        AdjustTokenPrivileges(token, false, &wanted, 0, NULL, NULL);
        CloseHandle(token);
    }
    SetNamedSecurityInfoW(name, SE_FILE_OBJECT, OWNER_SECURITY_INFORMATION, draft->security.owner,
                          NULL, NULL, NULL);
    RevertToSelf();
}

/* The permissions may forbid writing the streams, and a new owner setting the permissions. */
static bool take_from_model(struct draft *draft, const char *path, struct error *error) {
    wchar_t *name = win32_path(&draft->pool, draft->name);
    if (!name || !take_streams(draft, name))
        return FAIL_WIN32(error, "keep the alternate streams of", path);
    if (!take_permissions(draft, name))
        return FAIL_WIN32(error, "keep others from reading", path);
    take_owner(draft, name);
    return true;
}

/* It takes the mark off too, since that would stay with the file. */
static FILE_RENAME_INFO *prepare_rename(struct draft *draft, const char *path, size_t *size,
                                        struct error *error) {
    const wchar_t *wide = win32_path(&draft->pool, path);
    if (!wide || !mark(draft, false)) {
        win32_error(error, "create", path);
        return NULL;
    }
    size_t name_size = wcslen(wide) * sizeof *wide;
    *size = sizeof(FILE_RENAME_INFO) + name_size;
    FILE_RENAME_INFO *request = pool_alloc(&draft->pool, *size, 1, error);
    if (request) {
        request->FileNameLength = (DWORD)name_size;
        memcpy((char *)request + offsetof(FILE_RENAME_INFO, FileName), wide, name_size);
    }
    return request;
}

bool draft_claim(struct draft *draft, const char *name, bool *is_taken, struct error *error) {
    size_t size;
    const char *kept = pool_copy(&draft->pool, bytes_of_text(name), error);
    FILE_RENAME_INFO *request = kept ? prepare_rename(draft, name, &size, error) : NULL;
    *is_taken = false;
    if (!request)
        return false;
    for (unsigned attempt = 0;
         !SetFileInformationByHandle(draft->file, FileRenameInfo, request, (DWORD)size);) {
        *is_taken = GetLastError() == ERROR_ALREADY_EXISTS;
        if (!win32_is_held() || !win32_wait_for_holder(&attempt))
            return FAIL_WIN32(error, "create a file in", draft->directory);
    }
    draft->name = kept;
    return true;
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
    size_t size;
    FILE_RENAME_INFO *request = prepare_rename(draft, path, &size, error);
    if (!request || !take_from_model(draft, path, error))
        return false;
    const wchar_t *wide = request->FileName;
    request->ReplaceIfExists = true;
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
