#include "base/pages.h"

#include "base/windows/win32.h"

#include <psapi.h>

enum {
    MODULE_LIMIT = 4096,
    PAGE_BYTES = 4096,
    PAGES_AT_ONCE = 4096,
    LONGEST_PATH = 32768,
};

static HANDLE open_process(uint32_t process) {
    return OpenProcess(PROCESS_QUERY_INFORMATION | PROCESS_VM_READ, false, process);
}

/* Each section has a place of its own in memory. */
static bool add_sections(struct pool *pool, HANDLE process, const char *base, const char *path,
                         mapped_range_list *ranges, struct error *error) {
    IMAGE_DOS_HEADER start;
    IMAGE_NT_HEADERS64 headers;
    if (!ReadProcessMemory(process, base, &start, sizeof start, NULL) ||
        !ReadProcessMemory(process, base + start.e_lfanew, &headers, sizeof headers, NULL))
        return true;
    const char *table = base + start.e_lfanew + offsetof(IMAGE_NT_HEADERS64, OptionalHeader) +
                        headers.FileHeader.SizeOfOptionalHeader;
    for (size_t i = 0; i < headers.FileHeader.NumberOfSections; i++) {
        IMAGE_SECTION_HEADER section;
        if (!ReadProcessMemory(process, table + i * sizeof section, &section, sizeof section, NULL))
            return true;
        struct mapped_range range = {
            .path = path,
            .address = (uintptr_t)base + section.VirtualAddress,
            .span = {section.PointerToRawData, section.SizeOfRawData},
        };
        if (!VECTOR_PUSH(pool, error, ranges, range))
            return false;
    }
    return true;
}

static bool add_modules(struct pool *pool, HANDLE process, mapped_range_list *ranges,
                        struct error *error) {
    HMODULE modules[MODULE_LIMIT];
    wchar_t name[LONGEST_PATH];
    DWORD size = 0;
    if (!K32EnumProcessModules(process, modules, sizeof modules, &size))
        return true;
    for (size_t i = 0; i < MIN(MODULE_LIMIT, size / sizeof(HMODULE)); i++) {
        if (!K32GetModuleFileNameExW(process, modules[i], name, LONGEST_PATH))
            continue;
        const char *path = win32_own_path(pool, name);
        if (path && !add_sections(pool, process, (const char *)modules[i], path, ranges, error))
            return false;
    }
    return true;
}

bool pages_list_ranges(struct pool *pool, uint32_t process, mapped_range_list *ranges,
                       struct error *error) {
    HANDLE handle = open_process(process);
    if (!handle)
        return true;
    bool listed = add_modules(pool, handle, ranges, error);
    CloseHandle(handle);
    return listed;
}

uint64_t pages_size(void) {
    return PAGE_BYTES;
}

static bool query(HANDLE process, uint64_t address, size_t count, uint8_t *present) {
    PSAPI_WORKING_SET_EX_INFORMATION pages[PAGES_AT_ONCE];
    for (size_t i = 0; i < count; i++) {
        /* NOLINTNEXTLINE(performance-no-int-to-ptr): it is another process's address. */
        void *page = (void *)(uintptr_t)(address + i * PAGE_BYTES);
        pages[i] = (PSAPI_WORKING_SET_EX_INFORMATION){.VirtualAddress = page};
    }
    if (!K32QueryWorkingSetEx(process, pages, (DWORD)(count * sizeof *pages)))
        return false;
    for (size_t i = 0; i < count; i++)
        present[i] |= pages[i].VirtualAttributes.Valid;
    return true;
}

/* Wine shows only a process's own pages. */
bool pages_find_present(uint32_t process, uint64_t address, size_t count, uint8_t *present) {
    HANDLE handle = open_process(process);
    if (!handle)
        return true;
    bool is_shown = true;
    for (size_t done = 0; is_shown && done < count; done += PAGES_AT_ONCE)
        is_shown = query(handle, address + done * PAGE_BYTES, MIN(count - done, PAGES_AT_ONCE),
                         present + done);
    DWORD status = STILL_ACTIVE;
    GetExitCodeProcess(handle, &status);
    CloseHandle(handle);
    return is_shown || status != STILL_ACTIVE;
}
