/* Windows has no LD_PRELOAD. The program is started suspended, and the sidecar library is put first
 * among its imports, in memory. */
#include "platform.h"

#include "cli.h"

#include <stdlib.h>
#include <string.h>
#include <windows.h>

#include <winternl.h>

enum {
    IMPORT_LIMIT = 1024,
    ALLOCATION_STEP = 64 * 1024,
    LONGEST_VARIABLE = 32768,
};

struct imports {
    IMAGE_IMPORT_DESCRIPTOR libraries[IMPORT_LIMIT];
    uint64_t names[2];
    uint64_t slots[2];
    char path[MAX_PATH];
};

/* An import's name is in the code page, which the short form of a path mostly fits. */
static bool name_library(const char *store, char path[MAX_PATH]) {
    char text[MAX_PATH];
    wchar_t given[MAX_PATH];
    wchar_t full[MAX_PATH];
    BOOL is_lossy = false;
    snprintf(text, sizeof text, "%s\\fatpatch-sidecar-windows.dll", store);
    if (!MultiByteToWideChar(CP_UTF8, 0, text, -1, given, MAX_PATH) ||
        GetFullPathNameW(given, MAX_PATH, full, NULL) - 1 >= MAX_PATH - 1 ||
        GetFileAttributesW(full) == INVALID_FILE_ATTRIBUTES)
        return false;
    BOOL *loss = GetACP() == CP_UTF8 ? NULL : &is_lossy;
    return (WideCharToMultiByte(CP_ACP, 0, full, -1, path, MAX_PATH, NULL, loss) && !is_lossy) ||
           (GetShortPathNameW(full, given, MAX_PATH) - 1 < MAX_PATH - 1 &&
            WideCharToMultiByte(CP_ACP, 0, given, -1, path, MAX_PATH, NULL, loss) && !is_lossy);
}

static bool read_from(HANDLE process, const char *address, void *room, size_t size) {
    return ReadProcessMemory(process, address, room, size, NULL);
}

static bool add_import(HANDLE process, struct imports *imports) {
    PROCESS_BASIC_INFORMATION facts;
    char *base;
    IMAGE_DOS_HEADER start;
    IMAGE_NT_HEADERS64 headers;
    if (NtQueryInformationProcess(process, ProcessBasicInformation, &facts, sizeof facts, NULL) !=
            0 ||
        !read_from(process, (char *)&facts.PebBaseAddress->Reserved3[1], (void *)&base,
                   sizeof base) ||
        !read_from(process, base, &start, sizeof start) ||
        !read_from(process, base + start.e_lfanew, &headers, sizeof headers) ||
        headers.OptionalHeader.Magic != IMAGE_NT_OPTIONAL_HDR64_MAGIC)
        return false;
    IMAGE_DATA_DIRECTORY *directories = headers.OptionalHeader.DataDirectory;
    DWORD old = directories[IMAGE_DIRECTORY_ENTRY_IMPORT].VirtualAddress;
    size_t count = 1;
    for (IMAGE_IMPORT_DESCRIPTOR *each = imports->libraries + 1; old; each++, count++) {
        if (count == IMPORT_LIMIT ||
            !read_from(process, base + old + (count - 1) * sizeof *each, each, sizeof *each))
            return false;
        if (!each->Name)
            break;
    }
    /* It must lie within 2 GiB above the image. */
    char *place = NULL;
    for (uint64_t offset = headers.OptionalHeader.SizeOfImage + (uint64_t)ALLOCATION_STEP;
         !place && offset < INT32_MAX; offset += ALLOCATION_STEP)
        place = VirtualAllocEx(process, base + offset / ALLOCATION_STEP * ALLOCATION_STEP,
                               sizeof *imports, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
    if (!place)
        return false;
    DWORD at = (DWORD)(place - base);
    DWORD protection;
    imports->names[0] = imports->slots[0] = IMAGE_ORDINAL_FLAG64 | 1;
    imports->libraries[0] =
        (IMAGE_IMPORT_DESCRIPTOR){.OriginalFirstThunk = at + offsetof(struct imports, names),
                                  .Name = at + offsetof(struct imports, path),
                                  .FirstThunk = at + offsetof(struct imports, slots)};
    directories[IMAGE_DIRECTORY_ENTRY_IMPORT] =
        (IMAGE_DATA_DIRECTORY){at, (DWORD)((count + 1) * sizeof *imports->libraries)};
    directories[IMAGE_DIRECTORY_ENTRY_BOUND_IMPORT] = (IMAGE_DATA_DIRECTORY){0};
    char *own = base + start.e_lfanew;
    return WriteProcessMemory(process, place, imports, sizeof *imports, NULL) &&
           VirtualProtectEx(process, own, sizeof headers, PAGE_READWRITE, &protection) &&
           WriteProcessMemory(process, own, &headers, sizeof headers, NULL) &&
           VirtualProtectEx(process, own, sizeof headers, protection, &protection);
}

/* As it was typed, since each program reads its line in its own way. */
static wchar_t *find_command_line(void) {
    bool is_quoted = false;
    for (wchar_t *next = GetCommandLineW(); *next; next++) {
        is_quoted ^= *next == L'"';
        if (!is_quoted && wcsncmp(next, L" -- ", 4) == 0)
            return next + 4 + wcsspn(next + 4, L" ");
    }
    return NULL;
}

/* It runs none of the library's code. */
static bool is_usable(const char *store, const char *path) {
    HMODULE library = LoadLibraryExA(path, NULL, DONT_RESOLVE_DLL_REFERENCES);
    bool is_outdated = library && GetProcAddress(library, "fatpatch_sidecar_add_store_1");
    if (library)
        FreeLibrary(library);
    if (is_outdated)
        fprintf(stderr, RUN_OUTDATED_WARNING, store);
    return !is_outdated;
}

static BOOL WINAPI leave_to_child(DWORD event) {
    (void)event;
    return true;
}

static void set_variables(const char *const *variables) {
    static wchar_t wide[LONGEST_VARIABLE];
    for (; variables && *variables; variables++) {
        if (!MultiByteToWideChar(CP_UTF8, 0, *variables, -1, wide, LONGEST_VARIABLE))
            continue;
        size_t length = wcscspn(wide, L"=");
        wide[length] = 0;
        SetEnvironmentVariableW(wide, wide + length + 1);
    }
}

/* They stay set here, where they do no harm: no program that we start loads the library. */
static bool create(const struct launch *launch, wchar_t *line, PROCESS_INFORMATION *child) {
    STARTUPINFOW start = {.cb = sizeof start};
    start.dwFlags = launch->keeps_output_clear ? STARTF_USESTDHANDLES : 0;
    start.hStdInput = GetStdHandle(STD_INPUT_HANDLE);
    start.hStdOutput = start.hStdError = GetStdHandle(STD_ERROR_HANDLE);
    set_variables(launch->variables[0]);
    set_variables(launch->variables[1]);
    if (CreateProcessW(NULL, line, NULL, NULL, true, CREATE_SUSPENDED, NULL, NULL, &start, child))
        return true;
    snprintf(launch->mistake, launch->mistake_size, "cannot run %s: Windows error %lu",
             launch->command[0], GetLastError());
    return false;
}

uint32_t platform_spawn(struct launch *launch) {
    static struct imports imports;
    wchar_t *line = find_command_line();
    PROCESS_INFORMATION child;
    if (!line) {
        snprintf(launch->mistake, launch->mistake_size, "put -- before the command");
        return 0;
    }
    if (!name_library(launch->store, imports.path)) {
        snprintf(launch->mistake, launch->mistake_size,
                 "%s is no sidecar store for this system, or its path is too long or not in the "
                 "code page; fill it with 'fatpatch add-arch --sidecar'",
                 launch->store);
        return 0;
    }
    if (!create(launch, line, &child))
        return 0;
    if (is_usable(launch->store, imports.path) && !add_import(child.hProcess, &imports)) {
        TerminateProcess(child.hProcess, EXIT_ERROR);
        snprintf(launch->mistake, launch->mistake_size,
                 "%s cannot be given the sidecar; it must be a 64-bit program", launch->command[0]);
        return 0;
    }
    SetConsoleCtrlHandler(leave_to_child, true);
    ResumeThread(child.hThread);
    CloseHandle(child.hThread);
    launch->child = (intptr_t)child.hProcess;
    return child.dwProcessId;
}

int platform_wait(const struct launch *launch) {
    HANDLE child = (HANDLE)launch->child; /* NOLINT(performance-no-int-to-ptr) */
    DWORD status = EXIT_ERROR;
    WaitForSingleObject(child, INFINITE);
    GetExitCodeProcess(child, &status);
    SetConsoleCtrlHandler(leave_to_child, false);
    return (int)status;
}

void platform_end_as(int ending) {
    exit(ending);
}

void platform_run(struct launch *launch) {
    if (platform_spawn(launch))
        platform_end_as(platform_wait(launch));
}
