/* Why a call failed, and what to do about it. */
#include "base/path.h"
#include "base/text.h"
#include "base/windows/win32.h"

#include <stdio.h>
#include <tlhelp32.h>

enum {
    ATTEMPTS = 11,
    HOLDER_LIMIT = 5,
};

struct cause win32_cause(DWORD number) {
    struct cause cause;
    wchar_t wide[sizeof cause.text / 3];
    DWORD flags =
        FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS | FORMAT_MESSAGE_MAX_WIDTH_MASK;
    DWORD length = FormatMessageW(flags, NULL, number, 0, wide, COUNT_OF(wide), NULL);
    while (length && (wide[length - 1] == ' ' || wide[length - 1] == '.'))
        wide[--length] = 0;
    if (!length ||
        !WideCharToMultiByte(CP_UTF8, 0, wide, -1, cause.text, sizeof cause.text, NULL, NULL))
        snprintf(cause.text, sizeof cause.text, "Windows error %lu", number);
    return cause;
}

static const char *remedy_for(DWORD number) {
    switch (number) {
    case ERROR_DISK_FULL:
    case ERROR_HANDLE_DISK_FULL:
        return FILE_SPACE_REMEDY;
    case ERROR_FILE_TOO_LARGE:
        return "write to a drive that takes larger files, with -o";
    case ERROR_ACCESS_DENIED:
    case ERROR_WRITE_PROTECT:
        return "check the permissions, or write elsewhere with -o";
    case ERROR_SHARING_VIOLATION:
    case ERROR_LOCK_VIOLATION:
        return "close the program that has it open, and run again";
    case ERROR_FILE_NOT_FOUND:
    case ERROR_PATH_NOT_FOUND:
    case ERROR_INVALID_NAME:
        return "check the path";
    case ERROR_BAD_DEVICE:
        return "Windows keeps that name for a device, so choose another";
    default:
        return "";
    }
}

void win32_error(struct error *error, const char *action, const char *path) {
    DWORD number = GetLastError();
    /* No name holds a quote, but "dist\" on a command line becomes one that does. */
    const char *remedy =
        strchr(path, '"') ? "put no backslash before a closing quote" : remedy_for(number);
    (void)FAIL_WITH(error, FATBIN_ERROR_SYSTEM, remedy, "cannot %s %s: %s", action, path,
                    win32_cause(number).text);
    SetLastError(number);
}

bool win32_blames_machine(void) {
    DWORD number = GetLastError();
    return number == ERROR_NOT_ENOUGH_MEMORY || number == ERROR_OUTOFMEMORY ||
           number == ERROR_NO_SYSTEM_RESOURCES || number == ERROR_TOO_MANY_OPEN_FILES ||
           number == ERROR_IO_DEVICE || number == ERROR_CRC;
}

bool win32_is_held(void) {
    DWORD number = GetLastError();
    return number == ERROR_SHARING_VIOLATION || number == ERROR_LOCK_VIOLATION ||
           number == ERROR_ACCESS_DENIED || number == ERROR_USER_MAPPED_FILE;
}

bool win32_wait_for_holder(unsigned *attempt) {
    if (*attempt == ATTEMPTS)
        return false;
    Sleep(1UL << (*attempt)++);
    return true;
}

/* By identity, since an environment's files are hard links that others may have loaded. */
static bool has_loaded(DWORD process, const char *path, struct file_info info) {
    HANDLE snapshot = CreateToolhelp32Snapshot(TH32CS_SNAPMODULE, process);
    if (snapshot == INVALID_HANDLE_VALUE)
        return false;
    struct pool pool = {0};
    MODULEENTRY32W module = {.dwSize = sizeof module};
    bool loaded = false;
    for (BOOL more = Module32FirstW(snapshot, &module); more && !loaded;
         more = Module32NextW(snapshot, &module)) {
        const char *its = win32_own_path(&pool, module.szExePath);
        loaded = its && path_equal(path_name(its), path_name(path)) &&
                 file_is_same(file_info(its), info);
    }
    pool_free(&pool);
    CloseHandle(snapshot);
    return loaded;
}

void win32_name_holders(struct buffer *text, const char *path) {
    HANDLE snapshot = CreateToolhelp32Snapshot(TH32CS_SNAPPROCESS, 0);
    if (snapshot == INVALID_HANDLE_VALUE)
        return;
    struct file_info info = file_info(path);
    PROCESSENTRY32W process = {.dwSize = sizeof process};
    unsigned count = 0;
    for (BOOL more = Process32FirstW(snapshot, &process); more && count < HOLDER_LIMIT;
         more = Process32NextW(snapshot, &process)) {
        /* To a snapshot, process 0 is the caller. */
        if (!process.th32ProcessID || !has_loaded(process.th32ProcessID, path, info))
            continue;
        const char *name = win32_narrow(text->pool, process.szExeFile);
        if (name)
            buffer_format(text, "%s%s (process %lu)", count++ ? ", " : "", name,
                          process.th32ProcessID);
    }
    CloseHandle(snapshot);
}
