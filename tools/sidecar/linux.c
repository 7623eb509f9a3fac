/* The sidecar library on Linux: the system's calls, and the moment to look at each object. */
#include "linux_recording.h"
#include "loaders.h"
#include "stores.h"
#include "wrappers.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define EXPORTED __attribute__((visibility("default")))
#define LOOK_UNDER_LOCK "fatpatch_sidecar_look_2"

#ifdef __aarch64__
#define IS_IMPORT(type)                                                                            \
    ((type) == R_AARCH64_JUMP_SLOT || (type) == R_AARCH64_GLOB_DAT || (type) == R_AARCH64_ABS64)
#else
#define IS_IMPORT(type)                                                                            \
    ((type) == R_X86_64_JUMP_SLOT || (type) == R_X86_64_GLOB_DAT || (type) == R_X86_64_64)
#endif

enum {
    LUSTRE = 0x0BD00BD0,
    OVERLAY = 0x794C7630,
    FUSE = 0x65735546,
    NS_PER_SECOND = 1000000000,
    /* This is more than a tick of the clock that gives files their times. */
    TICK_NS = 20000000,
};

/* NOLINTBEGIN(performance-no-int-to-ptr): the loader gives addresses as numbers. */

static const Elf64_Phdr *find_segment(const struct loaded *loaded, uint32_t type, uint64_t address,
                                      uint64_t size) {
    const Elf64_Phdr *segments = loaded->table;
    for (const Elf64_Phdr *each = segments; each < segments + loaded->table_size / sizeof *each;
         each++) {
        if (each->p_type == type && (!size || (address - each->p_vaddr <= each->p_memsz &&
                                               size <= each->p_memsz - (address - each->p_vaddr))))
            return each;
    }
    return NULL;
}

bool loaded_holds(const struct loaded *loaded, uint64_t address, uint64_t size) {
    const Elf64_Phdr *segment = size ? find_segment(loaded, PT_LOAD, address, size) : NULL;
    return segment && segment->p_flags & PF_R;
}

bool loaded_data(const struct loaded *loaded, size_t index, uint64_t *address, uint64_t *size) {
    if (index >= loaded->table_size / sizeof(Elf64_Phdr))
        return false;
    const Elf64_Phdr *segment = (const Elf64_Phdr *)loaded->table + index;
    /* At a fixed address a wrapper needs no relocation, and may lie among the constants. */
    uint32_t wanted = loaded->base ? PF_R | PF_W : PF_R;
    *address = segment->p_vaddr;
    *size =
        segment->p_type == PT_LOAD && (segment->p_flags & wanted) == wanted ? segment->p_filesz : 0;
    return true;
}

bool loaded_write(const struct loaded *loaded, uint64_t address, uintptr_t value) {
    const Elf64_Phdr *segment = find_segment(loaded, PT_LOAD, address, sizeof value);
    const Elf64_Phdr *relro = find_segment(loaded, PT_GNU_RELRO, 0, 0);
    uintptr_t *slot = (uintptr_t *)((uintptr_t)loaded->base + address);
    uintptr_t page_size = getauxval(AT_PAGESZ);
    void *page = (void *)((uintptr_t)slot & -page_size);
    if (!segment || address % sizeof value)
        return false;
    /* The loader protects the pages of RELRO, but for a last one that is not full. */
    bool is_locked =
        !(segment->p_flags & PF_W) || (relro && address >= (relro->p_vaddr & -page_size) &&
                                       address < ((relro->p_vaddr + relro->p_memsz) & -page_size));
    int locked = PROT_READ | (segment->p_flags & PF_X ? PROT_EXEC : 0);
    if (is_locked && mprotect(page, page_size, locked | PROT_WRITE) != 0)
        return false;
    __atomic_store_n(slot, value, __ATOMIC_RELEASE);
    if (is_locked)
        mprotect(page, page_size, locked);
    return true;
}

void platform_list(const char *directory, name_taker take, void *context) {
    DIR *listing = opendir(directory);
    for (const struct dirent *entry; listing && (entry = readdir(listing));)
        take(context, directory, entry->d_name);
    if (listing)
        closedir(listing);
}

/* stat is a function only from glibc 2.33 on. */
static bool describe(int file, const char *path, struct stat *info) {
    return syscall(SYS_newfstatat, file, path, info, path[0] ? 0 : AT_EMPTY_PATH) == 0 &&
           S_ISREG(info->st_mode);
}

const void *platform_map(const char *path, size_t *size) {
    struct stat info;
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0)
        return NULL;
    *size = describe(file, "", &info) ? (size_t)info.st_size : 0;
    void *data = mmap(NULL, *size, PROT_READ, MAP_PRIVATE, file, 0);
    close(file);
    return data == MAP_FAILED ? NULL : data;
}

void platform_unmap(const void *data, size_t size) {
    munmap((void *)data, size);
}

static bool read_number(const char **text, unsigned base, uint64_t *number) {
    static const char digits[] = "0123456789abcdef";
    const char *start = *text;
    *number = 0;
    for (const char *digit; (digit = memchr(digits, **text, base)); ++*text)
        *number = *number * base + (uint64_t)(digit - digits);
    return *text > start;
}

/* A line is "START-END RIGHTS OFFSET DEVICE INODE PATH". From glibc 2.38 on, the headers give
 * sscanf and strtoull names that an older one lacks. */
static bool is_mapping_of(const char *line, uintptr_t address, uint64_t *inode, const char **path) {
    uint64_t start;
    uint64_t end;
    if (!read_number(&line, 16, &start) || *line++ != '-' || !read_number(&line, 16, &end))
        return false;
    if (address < start || address >= end)
        return false;
    for (int field = 0; line && field < 3; field++)
        line = strchr(line + 1, ' ');
    if (!line)
        return false;
    line++;
    return read_number(&line, 10, inode) && (*path = strchr(line, '/'));
}

/* The name that the loader opened may lead to another file by now, so the kernel is asked. */
static bool describe_mapped(const void *address, struct stat *info, struct statfs *system) {
    FILE *mappings = fopen("/proc/self/maps", "re");
    if (!mappings)
        return false;
    char line[PATH_SIZE];
    const char *path = NULL;
    uint64_t inode = 0;
    bool is_found = false;
    while (!is_found && fgets(line, sizeof line, mappings)) {
        line[strcspn(line, "\n")] = 0;
        is_found = is_mapping_of(line, (uintptr_t)address, &inode, &path);
    }
    fclose(mappings);
    return is_found && describe(AT_FDCWD, path, info) && info->st_ino == inode &&
           statfs(path, system) == 0;
}

static int64_t nanoseconds(struct timespec time) {
    return (int64_t)((uint64_t)time.tv_sec * NS_PER_SECOND + (uint64_t)time.tv_nsec);
}

/* An image, such as a squashfs or an erofs, gets its inodes and times from the program that made
 * it. Its change times are whole seconds, or are the modification times. */
static bool has_true_change_time(const struct stat *info, const struct statfs *system) {
    if (!info->st_ctim.tv_nsec)
        return system->f_type == LUSTRE;
    if (nanoseconds(info->st_ctim) != nanoseconds(info->st_mtim))
        return true;
    return !(system->f_flags & ST_RDONLY) && system->f_type != OVERLAY && system->f_type != FUSE;
}

bool platform_identify(const void *address, struct identity *identity) {
    struct stat info;
    struct statfs system;
    struct timespec now;
    if (!describe_mapped(address, &info, &system) || !has_true_change_time(&info, &system))
        return false;
    *identity = (struct identity){(uint64_t)info.st_size, info.st_ino, nanoseconds(info.st_ctim)};
    /* A second change within one tick would leave the time as it is. */
    int64_t tick = TICK_NS + (info.st_ctim.tv_nsec ? 0 : NS_PER_SECOND);
    return clock_gettime(CLOCK_REALTIME, &now) == 0 &&
           identity->changed_ns < nanoseconds(now) - tick;
}

/* Past its limit of file size, a process would get a signal. */
static bool write_all(int file, const void *data, size_t size) {
    struct rlimit limit;
    return getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur >= size &&
           write(file, data, size) == (ssize_t)size;
}

void platform_create(const char *path, const char *text) {
    int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    if (file < 0)
        return;
    fchmod(file, 0644);
    if (!write_all(file, text, strlen(text)))
        unlink(path);
    close(file);
}

void platform_keep(const char *path, const void *data, size_t size) {
    char draft[PATH_SIZE];
    if (access(path, F_OK) == 0 ||
        snprintf(draft, sizeof draft, "%s.%d", path, (int)getpid()) >= PATH_SIZE)
        return;
    int file = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0)
        return;
    bool is_written = write_all(file, data, size);
    if (close(file) != 0 || !is_written || rename(draft, path) != 0)
        unlink(draft);
}

/* As the library at this path, or the program, would find it. A miss leaves no error behind. */
static function look_up(const char *path, const char *name) {
    void *library = path ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : RTLD_DEFAULT;
    void *found = library || !path ? dlsym(library, name) : NULL;
    if (library)
        dlclose(library);
    if (!found)
        dlerror();
    return (function)(uintptr_t)found;
}

static const char *path_at(uintptr_t address) {
    Dl_info info;
    return dladdr((void *)address, &info) ? info.dli_fname : NULL;
}

function platform_sibling(function known, const char *name) {
    return look_up(path_at((uintptr_t)known), name);
}

bool platform_variable(const char *name, char *value) {
    const char *text = getenv(name);
    if (text && value)
        snprintf(value, PATH_SIZE, "%s", text);
    return text && text[0] && strcmp(text, "0") != 0;
}

unsigned long platform_process(char path[PATH_SIZE]) {
    snprintf(path, PATH_SIZE, "%s", program_invocation_name);
    return (unsigned long)getpid();
}

struct last_error platform_save_error(void) {
    return (struct last_error){.number = errno};
}

void platform_restore_error(struct last_error saved) {
    errno = saved.number;
}

void platform_print(const char *path, const char *line, size_t size) {
    int file = path ? open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666) : STDERR_FILENO;
    (void)!write(file, line, size);
    if (path && file >= 0)
        close(file);
}

static function look_up_for(const char *path, const char *name) {
    function global = look_up(NULL, name);
    return global ? global : look_up(path, name);
}

/* The loader's lock guards these, but for a glance at the first. */
static _Atomic(unsigned long long) additions_seen;
static bool has_started;
static bool is_on;

static int read_additions(struct dl_phdr_info *info, size_t size, void *additions) {
    (void)size;
    *(unsigned long long *)additions = info->dlpi_adds;
    return 1;
}

/* For objects that were loaded without a call of __gmon_start__. They have registered their
 * wrappers by now, but the runtime reads a wrapper only when it loads the module. */
__attribute__((noinline)) static void catch_up(void) {
    unsigned long long additions = 0;
    dl_iterate_phdr(read_additions, &additions);
    if (additions == additions_seen)
        return;
    int saved = errno;
    look_up(NULL, LOOK_UNDER_LOCK);
    errno = saved;
}

/* Only the search for a bare name, and $ORIGIN, depend on who called. */
static void *dlopen_instead(const char *name, int flags) {
    if (!name || !strchr(name, '/') || strchr(name, '$'))
        return dlopen(name, flags);
    void *library = dlopen(name, flags);
    if (library)
        catch_up();
    return library;
}

/* dlsym acts on who called it, so for other names this must jump there and not call it. The build's
 * -O2 sees to that, and a test checks it. */
static void *dlsym_instead(void *library, const char *name) {
    if (library == RTLD_NEXT)
        return dlsym(library, name);
    if (library)
        catch_up();
    if (!loaders_have(name))
        return dlsym(library, name);
    int saved = errno;
    function real = library ? (function)(uintptr_t)dlsym(library, name)
                            : look_up_for(path_at((uintptr_t)__builtin_return_address(0)), name);
    errno = saved;
    return real ? (void *)(uintptr_t)loaders_wrap(name, real) : dlsym(library, name);
}

static void redirect(const struct loaded *loaded, const Elf64_Rela *import, const char *name) {
    if (name[0] == 'd' && strcmp(name, "dlsym") == 0)
        loaded_write(loaded, import->r_offset, (uintptr_t)dlsym_instead);
    if (name[0] == 'd' && strcmp(name, "dlopen") == 0)
        loaded_write(loaded, import->r_offset, (uintptr_t)dlopen_instead);
    if (!loaders_have(name))
        return;
    uintptr_t bound = *(const uintptr_t *)((uintptr_t)loaded->base + import->r_offset);
    /* Until its first call, a lazy import leads back into the object. */
    function real = loaded_holds(loaded, bound - (uintptr_t)loaded->base, 1)
                        ? look_up_for(loaded->path, name)
                        : (function)bound;
    /* A program at a fixed address gives its own stub as the function's address. */
    if (loaded_holds(loaded, (uintptr_t)real - (uintptr_t)loaded->base, 1) &&
        !(real = (function)(uintptr_t)dlsym(RTLD_NEXT, name)))
        dlerror();
    if (real)
        loaded_write(loaded, import->r_offset, (uintptr_t)loaders_wrap(name, real));
}

static void redirect_imports(const struct loaded *loaded) {
    const Elf64_Phdr *dynamic = find_segment(loaded, PT_DYNAMIC, 0, 0);
    uintptr_t base = (uintptr_t)loaded->base;
    uintptr_t values[DT_NUM] = {0};
    size_t relative_count = 0;
    for (const Elf64_Dyn *tag = dynamic ? (const Elf64_Dyn *)(base + dynamic->p_vaddr) : NULL;
         tag && tag->d_tag != DT_NULL; tag++) {
        bool is_address = tag->d_tag == DT_SYMTAB || tag->d_tag == DT_STRTAB ||
                          tag->d_tag == DT_RELA || tag->d_tag == DT_JMPREL;
        /* The loader adds the base where it can write. */
        if (tag->d_tag < DT_NUM && tag->d_tag > 0)
            values[tag->d_tag] =
                tag->d_un.d_val + (is_address && tag->d_un.d_val < base ? base : 0);
        relative_count = tag->d_tag == DT_RELACOUNT ? tag->d_un.d_val : relative_count;
    }
    const uintptr_t tables[][3] = {{values[DT_RELA], relative_count, values[DT_RELASZ]},
                                   {values[DT_JMPREL], 0, values[DT_PLTRELSZ]}};
    for (size_t i = 0; values[DT_SYMTAB] && i < sizeof tables / sizeof *tables; i++) {
        const Elf64_Rela *table = (const Elf64_Rela *)tables[i][0];
        for (size_t j = tables[i][1]; table && j < tables[i][2] / sizeof *table; j++) {
            const Elf64_Sym *symbol =
                (const Elf64_Sym *)values[DT_SYMTAB] + ELF64_R_SYM(table[j].r_info);
            if (IS_IMPORT(ELF64_R_TYPE(table[j].r_info)) && !table[j].r_addend &&
                symbol->st_shndx == SHN_UNDEF)
                redirect(loaded, &table[j], (const char *)values[DT_STRTAB] + symbol->st_name);
        }
    }
}

struct object_list {
    unsigned long long additions; /* All that the loader has ever made. */
    size_t count;
    size_t room;
    struct loaded *objects;
};

static int count_object(struct dl_phdr_info *info, size_t size, void *context) {
    (void)size;
    struct object_list *list = context;
    list->additions = info->dlpi_adds;
    if (list->count < list->room)
        list->objects[list->count] = (struct loaded){
            (char *)info->dlpi_addr, info->dlpi_name[0] ? info->dlpi_name : "/proc/self/exe",
            info->dlpi_phdr, info->dlpi_phnum * sizeof *info->dlpi_phdr};
    list->count++;
    return 0;
}

static bool is_left_alone(const struct loaded *loaded) {
    const char *name = strrchr(loaded->path, '/');
    name = name ? name + 1 : loaded->path;
    return strstr(name, "libcuda.so") == name || strstr(name, "libnvidia-") == name ||
           strstr(name, "fatpatch-sidecar") == name;
}

/* NOLINTEND(performance-no-int-to-ptr) */

/* New objects are the last of the list. They are looked at outside dl_iterate_phdr, whose lock
 * dlopen must not wait under. Looking at one twice does no harm. */
static void look_at_new_objects(void) {
    struct object_list counted = {0};
    dl_iterate_phdr(count_object, &counted);
    unsigned long long new_count = counted.additions - additions_seen;
    struct object_list list = {
        .room = counted.count,
        .objects = new_count ? calloc(counted.count + 1, sizeof *list.objects) : NULL};
    if (!list.objects)
        return;
    additions_seen = counted.additions;
    dl_iterate_phdr(count_object, &list);
    for (size_t i = new_count < list.room ? list.room - new_count : 0; i < list.room; i++) {
        if (!list.objects[i].path || is_left_alone(&list.objects[i]))
            continue;
        linux_read_page_by_page(&list.objects[i]);
        wrappers_serve(&list.objects[i]);
        redirect_imports(&list.objects[i]);
    }
    free(list.objects);
}

/* dlsym runs the resolver of an indirect function under the loader's lock. So no other thread is
 * halfway through loading an object, or is looking at one. */
__attribute__((used)) static function look_under_lock(void) {
    if (is_on)
        look_at_new_objects();
    return catch_up;
}

EXPORTED void fatpatch_sidecar_look_2(void) __attribute__((ifunc("look_under_lock")));

/* Each store has a copy of this library. All of them call the first one's, which serves for all. */
EXPORTED void fatpatch_sidecar_add_store_2(const char *directory);
EXPORTED void fatpatch_sidecar_add_store_2(const char *directory) {
    stores_add(directory);
    is_on = true;
    additions_seen = 0;
    look_at_new_objects();
}

/* The store is the directory that the library lies in, or two above that for a preloaded copy. */
static bool find_store(char directory[PATH_SIZE]) {
    const char *own = path_at((uintptr_t)find_store);
    const char *slash = own ? strrchr(own, '/') : NULL;
    if (!slash)
        return false;
    char path[PATH_SIZE];
    const char *up = strcmp(slash + 1, SIDECAR_PRELOAD_NAME) == 0 ? "/../.." : "";
    return snprintf(path, sizeof path, "%.*s%s", (int)(slash - own), own, up) < PATH_SIZE &&
           realpath(path, directory);
}

__attribute__((constructor)) static void start(void) {
    if (has_started || !environ)
        return;
    has_started = true;
    int saved = errno;
    char directory[PATH_SIZE];
    bool is_off = getauxval(AT_SECURE) || platform_variable("FATPATCH_SIDECAR_OFF", NULL);
    function add_store = !is_off && find_store(directory) ? look_up(NULL, SIDECAR_INTERFACE) : NULL;
    if (add_store)
        ((void (*)(const char *))add_store)(directory);
    errno = saved;
}

__attribute__((destructor)) static void finish(void) {
    if (!is_on)
        return;
    log_summary();
    linux_call_recorder();
}

/* Nearly every object's _init calls this for the profiler's sake: after it has been relocated, and
 * before its constructors register its fatbins. With LD_PRELOAD that may be before our own. */
/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
EXPORTED void __gmon_start__(void);
EXPORTED void __gmon_start__(void) {
    int saved = errno;
    start();
    if (is_on)
        look_at_new_objects();
    errno = saved;
}

/* This does for a copy of any name what SIDECAR_PRELOAD_NAME does, unless the program has defaults
 * of its own. */
EXPORTED const char *__asan_default_options(void);
EXPORTED const char *__asan_default_options(void) {
    return "verify_asan_link_order=0";
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
