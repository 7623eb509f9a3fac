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
/* Even where the memory is read-only. */
bool loaded_write(const struct loaded *loaded, uint64_t address, uintptr_t value);

void platform_list(const char *directory, void (*take)(const char *directory, const char *name));
/* NULL if it cannot be had, or is empty. */
const void *platform_map(const char *path, size_t *size);
void platform_unmap(const void *data, size_t size);
bool platform_exists(const char *path);

/* No other content can have all of these. */
struct identity {
    uint64_t size;
    uint64_t inode;
    int64_t changed_ns;
};

/* Describes the file that is mapped at this address. False where a copy could look the same. */
bool platform_identify(const void *address, struct identity *identity);
/* An empty file, if that is permitted. */
void platform_create(const char *path);
/* Another function of the library that has this one; NULL if there is none. */
function platform_sibling(function known, const char *name);
/* Whether it is set, to other than nothing or 0. */
bool platform_has_variable(const char *name);

/* The program must find errno, and the last error of Windows, as it left them. */
struct last_error {
    int number;
    unsigned long of_system;
};

struct last_error platform_save_error(void);
void platform_restore_error(struct last_error saved);
void platform_print(const char *line, size_t size);

#endif
