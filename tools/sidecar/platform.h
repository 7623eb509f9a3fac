/* All that the sidecar library needs from the system. Paths are in UTF-8 on Windows. */
#ifndef SIDECAR_PLATFORM_H
#define SIDECAR_PLATFORM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    PATH_SIZE = 4096
};

typedef void (*function)(void);

/* A library or program in this process's memory. */
struct loaded {
    char *base;
    const char *path;
    const void *table; /* Of its segments or sections. */
    size_t table_size;
};

bool loaded_holds(const struct loaded *loaded, uint64_t address, uint64_t size);
/* Gives its segments or sections in turn; the size is 0 for one that cannot hold a wrapper. */
bool loaded_data(const struct loaded *loaded, size_t index, uint64_t *address, uint64_t *size);
/* Even where the memory is read-only. */
bool loaded_write(const struct loaded *loaded, uint64_t address, uintptr_t value);

typedef void (*name_taker)(void *context, const char *directory, const char *name);

void platform_list(const char *directory, name_taker take, void *context);
/* NULL if it cannot be had, or is empty. */
const void *platform_map(const char *path, size_t *size);
void platform_unmap(const void *data, size_t size);

/* No other content can have all of these. */
struct identity {
    uint64_t size;
    uint64_t inode;
    int64_t changed_ns;
};

/* Describes the file that is mapped at this address. False where a copy could look the same. */
bool platform_identify(const void *address, struct identity *identity);
/* A new file that all may read, if that is permitted. */
void platform_create(const char *path, const char *text);
/* A private file that appears whole or not at all. One that is there is left. */
void platform_keep(const char *path, const void *data, size_t size);
/* Whether the address shows a part of the file of a loaded library or program. */
bool platform_lies_in_library(const void *address);
/* Has the pages that lie wholly in this part of a mapped file count as unread. */
void platform_drop_pages(const void *data, size_t size);
/* Another function of the library that has this one; NULL if there is none. */
function platform_sibling(function known, const char *name);
/* False if it is not set, is empty or is 0. `value` has PATH_SIZE bytes, or is NULL. */
bool platform_variable(const char *name, char *value);
/* The version of the driver that this process would load, such as 570; 0 if that is not known. The
 * driver is not loaded for it. */
unsigned platform_driver(void);
/* Its number, and its program's path. */
unsigned long platform_process(char path[PATH_SIZE]);

/* The program must find errno, and the last error of Windows, as it left them. */
struct last_error {
    int number;
    unsigned long of_system;
};

struct last_error platform_save_error(void);
void platform_restore_error(struct last_error saved);
/* Appends it to the file, or with no path writes it to stderr. */
void platform_print(const char *path, const char *line, size_t size);

#endif
