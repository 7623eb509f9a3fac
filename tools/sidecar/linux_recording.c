#include "linux_recording.h"

#include "recording.h"
#include "sidecar/usage_format.h"

#include <fcntl.h>
#include <link.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

/* The headers of an old system lack these. */
#ifdef __aarch64__
#define CALL_USERFAULTFD 282
#else
#define CALL_USERFAULTFD 323
#endif
#define USERFAULT_API 0xC018AA3FUL
#define USERFAULT_REGISTER 0xC020AA00UL

enum {
    USERFAULT_VERSION = 0xAA,
    USER_MODE_ONLY = 1,
    FEATURE_WRITE_PROTECT_ASYNC = 1 << 15,
    MODE_WRITE_PROTECT = 2,
    /* Programs count on getting the low numbers. */
    FIRST_DESCRIPTOR = 256,
    LONGEST_LOOK_MS = 10000,
};

/* NOLINTBEGIN(performance-no-int-to-ptr): pages are worked out as numbers. */

static int holds_from_file(struct dl_phdr_info *info, size_t size, void *address) {
    (void)size;
    uint64_t offset = (uintptr_t)address - info->dlpi_addr;
    for (const Elf64_Phdr *each = info->dlpi_phdr; each < info->dlpi_phdr + info->dlpi_phnum;
         each++) {
        if (each->p_type == PT_LOAD && offset - each->p_vaddr < each->p_filesz)
            return 1;
    }
    return 0;
}

bool platform_lies_in_library(const void *address) {
    return dl_iterate_phdr(holds_from_file, (void *)address);
}

void platform_drop_pages(const void *data, size_t size) {
    uintptr_t page_size = getauxval(AT_PAGESZ);
    uintptr_t start = ((uintptr_t)data + page_size - 1) & -page_size;
    uintptr_t end = ((uintptr_t)data + size) & -page_size;
    if (start < end)
        madvise((void *)start, end - start, MADV_DONTNEED);
}

/* With a page, the kernel maps its neighbours: 64 KiB, or all of a large folio. It does not in a
 * range that is registered with userfaultfd. Nothing there is ever protected, so no access waits.
 */
static bool register_range(int handle, uintptr_t address, uint64_t size) {
    uintptr_t page_size = getauxval(AT_PAGESZ);
    uintptr_t start = address & -page_size;
    uintptr_t length = ((address + size + page_size - 1) & -page_size) - start;
    uint64_t request[] = {start, length, MODE_WRITE_PROTECT, 0};
    if (syscall(SYS_ioctl, handle, USERFAULT_REGISTER, request) != 0)
        return false;
    madvise((void *)start, length, MADV_NOHUGEPAGE);
    return true;
}

/* NOLINTEND(performance-no-int-to-ptr) */

/* It gives -1 before Linux 6.7, and in most containers. */
static int open_userfaultfd(void) {
    uint64_t request[] = {USERFAULT_VERSION, FEATURE_WRITE_PROTECT_ASYNC, 0};
    int first = (int)syscall(CALL_USERFAULTFD, O_CLOEXEC | USER_MODE_ONLY);
    if (first < 0)
        return -1;
    bool is_ready = syscall(SYS_ioctl, first, USERFAULT_API, request) == 0;
    int handle = is_ready ? (int)syscall(SYS_fcntl, first, F_DUPFD_CLOEXEC, FIRST_DESCRIPTOR) : -1;
    close(first);
    return handle;
}

static const Elf64_Shdr *find_section(const char *file, size_t size, const char *name) {
    const Elf64_Ehdr *header = (const void *)file;
    if (size < sizeof *header || header->e_shoff > size || header->e_shoff % sizeof(uint64_t) ||
        header->e_shnum > (size - header->e_shoff) / sizeof(Elf64_Shdr) ||
        header->e_shstrndx >= header->e_shnum)
        return NULL;
    const Elf64_Shdr *sections = (const void *)(file + header->e_shoff);
    for (const Elf64_Shdr *each = sections; each < sections + header->e_shnum; each++) {
        uint64_t place = sections[header->e_shstrndx].sh_offset + each->sh_name;
        if (place < size && size - place > strlen(name) &&
            memcmp(file + place, name, strlen(name) + 1) == 0)
            return each;
    }
    return NULL;
}

/* Bare modules lie among the constants. The ranges stay registered while the handle is open. */
void linux_read_page_by_page(const struct loaded *loaded) {
    static const char *const names[] = {".nv_fatbin", "__nv_relfatbin", ".rodata"};
    size_t size;
    const char *file = recording_is_on() ? platform_map(loaded->path, &size) : NULL;
    if (!file)
        return;
    int handle = find_section(file, size, names[0]) ? open_userfaultfd() : -1;
    bool is_needed = false;
    for (size_t i = 0; handle >= 0 && i < sizeof names / sizeof *names; i++) {
        const Elf64_Shdr *section = find_section(file, size, names[i]);
        if (section && loaded_holds(loaded, section->sh_addr, section->sh_size))
            is_needed |= register_range(handle, (uintptr_t)loaded->base + section->sh_addr,
                                        section->sh_size);
    }
    if (handle >= 0 && !is_needed)
        close(handle);
    platform_unmap(file, size);
}

static int is_driver(struct dl_phdr_info *info, size_t size, void *context) {
    (void)size, (void)context;
    return strstr(info->dlpi_name, "libcuda.so") != NULL;
}

void linux_call_recorder(void) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    const char *name = getenv(USAGE_RECORDER_VARIABLE);
    if (!name || !dl_iterate_phdr(is_driver, NULL))
        return;
    snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "%s", name);
    int line = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (line < 0)
        return;
    if (connect(line, (const struct sockaddr *)&address, sizeof address) == 0)
        poll(&(struct pollfd){.fd = line, .events = POLLIN}, 1, LONGEST_LOOK_MS);
    close(line);
}
