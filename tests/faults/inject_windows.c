/* Wraps the calls that fatpatch.exe makes, each through its slot in the import table.
 * NO_UNNAMED_FILES makes every drive a network drive, where a draft cannot be marked for deletion.
 * With HELD_FOR=N each rename finds its file in use N times, and with FAILED_STARTS=N the
 * first N programs do not start.
 *
 * Wine has no alternate streams, and keeps no owners. With STREAMS set to a directory, each file
 * seems to have the streams `one` and `two`, which are read from the files of those names there and
 * written to `new-one` and `new-two`. Each owner that is asked for is printed. */
#include "calls.h"

#include <stdio.h>
#include <stdlib.h>
#include <wchar.h>
#include <windows.h>

#include <sddl.h>

int capture_stack(void **frames, int limit) {
    return RtlCaptureStackBackTrace(0, (DWORD)limit, frames, NULL);
}

void die_at_once(void) {
    TerminateProcess(GetCurrentProcess(), 9);
}

static bool fails(const char *name, DWORD number) {
    if (!call_fails())
        return false;
    fprintf(stderr, "injected: %s\n", name);
    SetLastError(number);
    return true;
}

static bool is_held(int kind, const FILE_RENAME_INFO *request) {
    static long renames;
    if (kind != FileRenameInfo)
        return false;
    if (request->ReplaceIfExists)
        pause_if_asked();
    bool held = InterlockedIncrement(&renames) % (number_in("HELD_FOR") + 1) != 0;
    SetLastError(ERROR_SHARING_VIOLATION);
    return held;
}

/* Gives the file that stands for a stream. It lasts until the next call. */
static const wchar_t *redirect(const wchar_t *path, DWORD access) {
    static wchar_t file[MAX_PATH];
    const wchar_t *end = wcsstr(path, L":$DATA");
    if (!end)
        return path;
    swprintf(file, MAX_PATH, L"%ls/%ls%.3ls", _wgetenv(L"STREAMS"),
             access & GENERIC_WRITE ? L"new-" : L"", end - 3);
    return file;
}

static bool next_stream(WIN32_FIND_STREAM_DATA *stream) {
    bool is_first = wcscmp(stream->cStreamName, L"::$DATA") == 0;
    bool is_last = wcscmp(stream->cStreamName, L":two:$DATA") == 0;
    wcscpy(stream->cStreamName, is_first ? L":one:$DATA" : L":two:$DATA");
    SetLastError(ERROR_HANDLE_EOF);
    return !is_last;
}

/* FindClose refuses this handle, and does no harm. */
static HANDLE first_stream(WIN32_FIND_STREAM_DATA *stream) {
    wcscpy(stream->cStreamName, L"::$DATA");
    return NULL;
}

static bool claims_streams(DWORD *features) {
    *features = FILE_NAMED_STREAMS;
    return getenv("STREAMS") != NULL;
}

static bool prints_owner(PSID owner) {
    char *text;
    if (owner && ConvertSidToStringSidA(owner, &text)) {
        fprintf(stderr, "owner: %s\n", text);
        LocalFree(text);
    }
    return false;
}

static bool start_fails(void) {
    static long starts;
    bool failed = InterlockedIncrement(&starts) <= number_in("FAILED_STARTS");
    SetLastError(ERROR_INTERNAL_ERROR);
    return failed;
}

/* The linker chooses these names. */
/* NOLINTBEGIN(bugprone-macro-parentheses, bugprone-reserved-identifier, cert-dcl*) */
#define WRAP_IF(condition, type, name, parameters, arguments, failure)                             \
    extern type(*__real___imp_##name) parameters;                                                  \
    static type wrapped_##name parameters {                                                        \
        return (condition) ? (failure) : __real___imp_##name arguments;                            \
    }                                                                                              \
    type(*__wrap___imp_##name) parameters = wrapped_##name;
#define WRAP(type, name, parameters, arguments, number)                                            \
    WRAP_IF(fails(#name, number), type, name, parameters, arguments, 0)

/* clang-format off */
/* Opening a file only to describe it is Linux's stat, which does not fail there either. */
WRAP_IF(access & (GENERIC_READ | GENERIC_WRITE) && fails("CreateFileW", ERROR_TOO_MANY_OPEN_FILES),
        HANDLE, CreateFileW,
        (LPCWSTR path, DWORD access, DWORD share, void *security, DWORD how, DWORD flags, HANDLE like),
        (redirect(path, access), access, share, security, how, flags, like), INVALID_HANDLE_VALUE)
WRAP_IF(fails("FindFirstFileExW", ERROR_IO_DEVICE), HANDLE, FindFirstFileExW,
        (LPCWSTR path, int level, void *entry, int how, void *filter, DWORD flags),
        (path, level, entry, how, filter, flags), INVALID_HANDLE_VALUE)
WRAP_IF(kind == FileRemoteProtocolInfo && number_in("NO_UNNAMED_FILES"), BOOL,
        GetFileInformationByHandleEx, (HANDLE file, int kind, void *room, DWORD size),
        (file, kind, room, size), TRUE)
WRAP(BOOL, ReadFile, (HANDLE file, void *room, DWORD size, DWORD *got, void *place),
     (file, room, size, got, place), ERROR_IO_DEVICE)
WRAP(BOOL, WriteFile, (HANDLE file, const void *data, DWORD size, DWORD *written, void *place),
     (file, data, size, written, place), ERROR_DISK_FULL)
WRAP(void *, MapViewOfFile, (HANDLE section, DWORD access, DWORD high, DWORD low, SIZE_T size),
     (section, access, high, low, size), ERROR_NOT_ENOUGH_MEMORY)
WRAP(BOOL, FlushFileBuffers, (HANDLE file), (file), ERROR_IO_DEVICE)
WRAP(BOOL, CreateDirectoryW, (LPCWSTR path, void *security), (path, security), ERROR_DISK_FULL)
WRAP(BOOL, CreateHardLinkW, (LPCWSTR path, LPCWSTR old, void *security), (path, old, security),
     ERROR_NOT_SAME_DEVICE)
WRAP(BOOL, MoveFileExW, (LPCWSTR old, LPCWSTR path, DWORD flags), (old, path, flags), ERROR_IO_DEVICE)
WRAP_IF(is_held(kind, value) || fails("SetFileInformationByHandle", ERROR_IO_DEVICE), BOOL,
        SetFileInformationByHandle, (HANDLE file, int kind, void *value, DWORD size),
        (file, kind, value, size), FALSE)
WRAP_IF(claims_streams(features), BOOL, GetVolumeInformationByHandleW,
        (HANDLE file, LPWSTR name, DWORD size, DWORD *serial, DWORD *longest, DWORD *features,
         LPWSTR system, DWORD system_size),
        (file, name, size, serial, longest, features, system, system_size), TRUE)
WRAP_IF(getenv("STREAMS"), HANDLE, FindFirstStreamW, (LPCWSTR path, int level, void *stream, DWORD flags),
        (path, level, stream, flags), first_stream(stream))
WRAP_IF(getenv("STREAMS"), BOOL, FindNextStreamW, (HANDLE search, void *stream), (search, stream),
        next_stream(stream))
WRAP_IF(prints_owner(owner), DWORD, SetNamedSecurityInfoW,
        (LPWSTR path, int kind, DWORD parts, PSID owner, PSID group, ACL *list, ACL *audit),
        (path, kind, parts, owner, group, list, audit), 0)
WRAP(BOOL, CreatePipe, (HANDLE *from, HANDLE *to, void *security, DWORD size),
     (from, to, security, size), ERROR_TOO_MANY_OPEN_FILES)
WRAP(BOOL, UpdateProcThreadAttribute,
     (void *list, DWORD flags, DWORD_PTR kind, void *value, SIZE_T size, void *old, SIZE_T *used),
     (list, flags, kind, value, size, old, used), ERROR_NOT_ENOUGH_MEMORY)
WRAP_IF(start_fails(), BOOL, CreateProcessW,
        (LPCWSTR program, LPWSTR line, void *process, void *thread, BOOL inherit, DWORD flags,
         void *variables, LPCWSTR directory, void *start, void *started),
        (program, line, process, thread, inherit, flags, variables, directory, start, started), FALSE)
/* clang-format on */
/* NOLINTEND(bugprone-macro-parentheses, bugprone-reserved-identifier, cert-dcl*) */
