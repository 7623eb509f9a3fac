/* The sidecar library on Windows: the system's calls, and the moment to look at each module. */
#include "loaders.h"
#include "stores.h"
#include "wrappers.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <windows.h>

#include <psapi.h>

enum {
    MODULE_LIMIT = 2048,
    NOTIFIED_OF_LOADING = 1,
};

struct wide {
    wchar_t text[PATH_SIZE];
};

/* Empty if it does not fit. */
static const wchar_t *widen(struct wide *wide, const char *path) {
    if (!MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, path, -1, wide->text, PATH_SIZE))
        wide->text[0] = 0;
    return wide->text;
}

static bool narrow(char path[PATH_SIZE], const wchar_t *wide) {
    return WideCharToMultiByte(CP_UTF8, 0, wide, -1, path, PATH_SIZE, NULL, NULL) > 0;
}

bool loaded_holds(const struct loaded *loaded, uint64_t address, uint64_t size) {
    const IMAGE_SECTION_HEADER *sections = loaded->table;
    for (const IMAGE_SECTION_HEADER *each = sections;
         each < sections + loaded->table_size / sizeof *each; each++) {
        uint64_t offset = address - each->VirtualAddress;
        if (offset <= each->Misc.VirtualSize && size <= each->Misc.VirtualSize - offset)
            return each->Characteristics & IMAGE_SCN_MEM_READ;
    }
    return false;
}

bool loaded_data(const struct loaded *loaded, size_t index, uint64_t *address, uint64_t *size) {
    if (index >= loaded->table_size / sizeof(IMAGE_SECTION_HEADER))
        return false;
    const IMAGE_SECTION_HEADER *section = (const IMAGE_SECTION_HEADER *)loaded->table + index;
    *address = section->VirtualAddress;
    bool may_hold = section->Characteristics & IMAGE_SCN_MEM_WRITE ||
                    memcmp(section->Name, ".nvFatBi", sizeof section->Name) == 0;
    *size = may_hold ? section->Misc.VirtualSize : 0;
    return true;
}

bool loaded_write(const struct loaded *loaded, uint64_t address, uintptr_t value) {
    uintptr_t *slot = (uintptr_t *)(loaded->base + address);
    MEMORY_BASIC_INFORMATION page;
    DWORD former;
    if (address % sizeof value || !VirtualQuery(slot, &page, sizeof page))
        return false;
    bool runs =
        page.Protect & (PAGE_EXECUTE_READ | PAGE_EXECUTE_READWRITE | PAGE_EXECUTE_WRITECOPY);
    if (!VirtualProtect(slot, sizeof value, runs ? PAGE_EXECUTE_READWRITE : PAGE_READWRITE,
                        &former))
        return false;
    __atomic_store_n(slot, value, __ATOMIC_RELEASE);
    VirtualProtect(slot, sizeof value, former, &former);
    return true;
}

void platform_list(const char *directory, name_taker take, void *context) {
    char text[PATH_SIZE];
    struct wide wide;
    WIN32_FIND_DATAW found;
    snprintf(text, sizeof text, "%s\\*", directory);
    HANDLE search = FindFirstFileW(widen(&wide, text), &found);
    if (search == INVALID_HANDLE_VALUE)
        return;
    do {
        if (narrow(text, found.cFileName))
            take(context, directory, text);
    } while (FindNextFileW(search, &found));
    FindClose(search);
}

static HANDLE open_file(const char *path, DWORD access, DWORD disposition) {
    struct wide wide;
    return CreateFileW(widen(&wide, path), access,
                       FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, NULL, disposition,
                       FILE_ATTRIBUTE_NORMAL, NULL);
}

const void *platform_map(const char *path, size_t *size) {
    HANDLE file = open_file(path, GENERIC_READ, OPEN_EXISTING);
    LARGE_INTEGER length;
    if (file == INVALID_HANDLE_VALUE)
        return NULL;
    HANDLE mapping = GetFileSizeEx(file, &length)
                         ? CreateFileMappingW(file, NULL, PAGE_READONLY, 0, 0, NULL)
                         : NULL;
    CloseHandle(file);
    if (!mapping)
        return NULL;
    const void *data = MapViewOfFile(mapping, FILE_MAP_READ, 0, 0, 0);
    CloseHandle(mapping);
    *size = (size_t)length.QuadPart;
    return data;
}

void platform_unmap(const void *data, size_t size) {
    (void)size;
    UnmapViewOfFile(data);
}

/* A program may set every time of a file here, and a copy over a file keeps that file's number. */
bool platform_identify(const void *address, struct identity *identity) {
    (void)address, (void)identity;
    return false;
}

/* No file has an identity here, so there is nothing to stamp. */
void platform_create(const char *path, const char *text) {
    (void)path, (void)text;
}

void platform_keep(const char *path, const void *data, size_t size) {
    char draft[PATH_SIZE];
    struct wide from;
    struct wide to;
    DWORD written = 0;
    if (GetFileAttributesW(widen(&to, path)) != INVALID_FILE_ATTRIBUTES ||
        snprintf(draft, sizeof draft, "%s.%lu", path, GetCurrentProcessId()) >= PATH_SIZE)
        return;
    HANDLE file = open_file(draft, GENERIC_WRITE, CREATE_NEW);
    if (file == INVALID_HANDLE_VALUE)
        return;
    WriteFile(file, data, (DWORD)size, &written, NULL);
    CloseHandle(file);
    widen(&from, draft);
    if (written != size || !MoveFileW(from.text, to.text))
        DeleteFileW(from.text);
}

/* Only the section table tells a file's own data from the zeros that follow it. */
bool platform_lies_in_library(const void *address) {
    MEMORY_BASIC_INFORMATION page;
    if (!VirtualQuery(address, &page, sizeof page) || page.Type != MEM_IMAGE)
        return false;
    const char *base = page.AllocationBase;
    const IMAGE_NT_HEADERS64 *headers =
        (const void *)(base + ((const IMAGE_DOS_HEADER *)base)->e_lfanew);
    const IMAGE_SECTION_HEADER *sections = IMAGE_FIRST_SECTION(headers);
    for (size_t i = 0; i < headers->FileHeader.NumberOfSections; i++) {
        uintptr_t offset = (uintptr_t)address - (uintptr_t)base - sections[i].VirtualAddress;
        if (offset < sections[i].SizeOfRawData)
            return true;
    }
    return false;
}

/* This is the documented effect of unlocking pages that are not locked. */
void platform_drop_pages(const void *data, size_t size) {
    VirtualUnlock((void *)data, size);
}

static HMODULE module_at(function address, DWORD flag) {
    HMODULE module = NULL;
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    const wchar_t *inside = (const wchar_t *)(uintptr_t)address;
    GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | flag, inside, &module);
    return module;
}

function platform_sibling(function known, const char *name) {
    HMODULE module = module_at(known, GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT);
    return module ? (function)GetProcAddress(module, name) : NULL;
}

bool platform_variable(const char *name, char *value) {
    struct wide wide_name;
    struct wide wide;
    DWORD length = GetEnvironmentVariableW(widen(&wide_name, name), wide.text, PATH_SIZE);
    if (!length || length >= PATH_SIZE || wcscmp(wide.text, L"0") == 0)
        return false;
    return !value || narrow(value, wide.text);
}

/* Its version lies among its resources, near its end. The calls that read that would load another
 * library, which must not be done under the loader's lock. */
unsigned platform_driver(void) {
    char directory[MAX_PATH];
    char path[PATH_SIZE];
    char root[PATH_SIZE];
    size_t size;
    if (platform_variable("FATPATCH_SYSTEM_ROOT", root))
        snprintf(path, sizeof path, "%s/Windows/System32/nvcuda.dll", root);
    else if (GetSystemDirectoryA(directory, sizeof directory) - 1 < sizeof directory - 1)
        snprintf(path, sizeof path, "%s/nvcuda.dll", directory);
    else
        return 0;
    const DWORD *words = platform_map(path, &size);
    if (!words)
        return 0;
    DWORD low = 0;
    for (size_t end = size / sizeof *words; !low && end >= 4; end--) {
        if (words[end - 4] == (DWORD)VS_FFI_SIGNATURE && words[end - 3] == VS_FFI_STRUCVERSION)
            low = words[end - 1];
    }
    platform_unmap(words, size);
    /* The last five digits: the files of driver 576.80 have version 32.0.15.7680. */
    return HIWORD(low) % 10U * 100 + LOWORD(low) / 100U;
}

unsigned long platform_process(char path[PATH_SIZE]) {
    struct wide wide;
    if (GetModuleFileNameW(NULL, wide.text, PATH_SIZE))
        narrow(path, wide.text);
    return GetCurrentProcessId();
}

struct last_error platform_save_error(void) {
    DWORD of_system = GetLastError();
    return (struct last_error){errno, of_system};
}

void platform_restore_error(struct last_error saved) {
    errno = saved.number;
    SetLastError(saved.of_system);
}

void platform_print(const char *path, const char *line, size_t size) {
    DWORD written;
    HANDLE file =
        path ? open_file(path, FILE_APPEND_DATA, OPEN_ALWAYS) : GetStdHandle(STD_ERROR_HANDLE);
    WriteFile(file, line, (DWORD)size, &written, NULL);
    if (path && file != INVALID_HANDLE_VALUE)
        CloseHandle(file);
}

static function WINAPI get_address_instead(HMODULE module, const char *name) {
    function real = (function)GetProcAddress(module, name);
    return IS_INTRESOURCE(name) ? real : loaders_wrap(name, real);
}

/* A delayed import comes by GetProcAddress too. */
static void redirect_imports(const struct loaded *loaded, const IMAGE_NT_HEADERS64 *headers) {
    uint64_t list =
        headers->OptionalHeader.DataDirectory[IMAGE_DIRECTORY_ENTRY_IMPORT].VirtualAddress;
    for (const IMAGE_IMPORT_DESCRIPTOR *library = (const void *)(loaded->base + list);
         list && library->Name; library++) {
        const uint64_t *names = (const uint64_t *)(loaded->base + library->OriginalFirstThunk);
        const function *slots = (const function *)(loaded->base + library->FirstThunk);
        for (size_t i = 0; library->OriginalFirstThunk && names[i]; i++) {
            if (IMAGE_SNAP_BY_ORDINAL64(names[i]) || (uintptr_t)slots[i] == names[i])
                continue;
            const char *name = loaded->base + names[i] + offsetof(IMAGE_IMPORT_BY_NAME, Name);
            function ours = strcmp(name, "GetProcAddress") == 0 ? (function)get_address_instead
                                                                : loaders_wrap(name, slots[i]);
            if (ours != slots[i])
                loaded_write(loaded, library->FirstThunk + i * sizeof *slots, (uintptr_t)ours);
        }
    }
}

static HMODULE own_module;

/* The system's own modules, among which the driver is, keep their imports. */
static void look_at(HMODULE module) {
    const IMAGE_NT_HEADERS64 *headers =
        (const void *)((char *)module + ((const IMAGE_DOS_HEADER *)module)->e_lfanew);
    struct wide wide;
    wchar_t system[MAX_PATH];
    char path[PATH_SIZE];
    UINT system_length = GetSystemDirectoryW(system, MAX_PATH);
    if (module == own_module || headers->OptionalHeader.Magic != IMAGE_NT_OPTIONAL_HDR64_MAGIC ||
        !GetModuleFileNameW(module, wide.text, PATH_SIZE) || !narrow(path, wide.text))
        return;
    struct loaded loaded = {(char *)module, path, IMAGE_FIRST_SECTION(headers),
                            headers->FileHeader.NumberOfSections * sizeof(IMAGE_SECTION_HEADER)};
    wrappers_serve(&loaded);
    if (system_length >= MAX_PATH || _wcsnicmp(wide.text, system, system_length) != 0)
        redirect_imports(&loaded, headers);
}

/* As LdrDllNotification's documentation has it. No header does. */
struct notification {
    ULONG flags;
    const void *full_name;
    const void *base_name;
    HMODULE module;
    ULONG size;
};

typedef void CALLBACK listener(ULONG reason, const struct notification *notification,
                               void *context);
typedef LONG NTAPI registrar(ULONG flags, listener *listen, void *context, void **cookie);

/* It comes after a module has been relocated, and before it is initialised. */
static void CALLBACK take_notice(ULONG reason, const struct notification *notification,
                                 void *context) {
    (void)context;
    struct last_error saved = platform_save_error();
    if (reason == NOTIFIED_OF_LOADING)
        look_at(notification->module);
    platform_restore_error(saved);
}

/* Each store has a copy of this library. All of them call the first one's, which serves for all. */
__declspec(dllexport) void fatpatch_sidecar_add_store_2(const char *directory);
__declspec(dllexport) void fatpatch_sidecar_add_store_2(const char *directory) {
    static HMODULE modules[MODULE_LIMIT];
    static void *cookie;
    registrar *add_listener = (registrar *)(function)GetProcAddress(GetModuleHandleW(L"ntdll"),
                                                                    "LdrRegisterDllNotification");
    DWORD size = 0;
    stores_add(directory);
    if (!cookie && add_listener)
        add_listener(0, take_notice, NULL, &cookie);
    K32EnumProcessModules(GetCurrentProcess(), modules, sizeof modules, &size);
    for (size_t i = 0; i < MODULE_LIMIT && i < size / sizeof(HMODULE); i++)
        look_at(modules[i]);
}

/* The store is the directory that the library lies in. */
static void start(HINSTANCE module) {
    struct wide wide;
    char directory[PATH_SIZE];
    if (platform_variable("FATPATCH_SIDECAR_OFF", NULL) ||
        !GetModuleFileNameW(module, wide.text, PATH_SIZE) || !narrow(directory, wide.text))
        return;
    /* Imports will lead here, so it must never be unloaded. */
    own_module = module_at((function)look_at, GET_MODULE_HANDLE_EX_FLAG_PIN);
    char *slash = strrchr(directory, '\\');
    HMODULE first = slash ? GetModuleHandleA(slash + 1) : NULL;
    function add_store = first ? (function)GetProcAddress(first, SIDECAR_INTERFACE) : NULL;
    if (own_module && add_store) {
        *slash = 0;
        ((void (*)(const char *))add_store)(directory);
    }
}

BOOL WINAPI DllMain(HINSTANCE module, DWORD reason, void *reserved);
BOOL WINAPI DllMain(HINSTANCE module, DWORD reason, void *reserved) {
    (void)reserved;
    if (reason == DLL_PROCESS_ATTACH) {
        struct last_error saved = platform_save_error();
        start(module);
        platform_restore_error(saved);
    }
    if (reason == DLL_PROCESS_DETACH && stores_newest())
        log_summary();
    return TRUE;
}
