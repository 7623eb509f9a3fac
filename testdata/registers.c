/* Registers a wrapper whose fatbin cannot be read, and counts where the runtime has copied the
 * addresses of the two. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "spy.h"

/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
void __cudaRegisterFatBinaryEnd(void **handle);

static struct wrapper wrapper = {0x466243B1, 1, NULL, NULL};

static int count_in(uintptr_t start, uintptr_t end, const void *address) {
    int count = 0;
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    for (const void *const *each = (const void *const *)start; (uintptr_t)each < end; each++)
        count += *each == address && each != &wrapper.container;
    return count;
}

static int count_copies(const void *address) {
    FILE *mappings = fopen("/proc/self/maps", "r");
    char line[4096];
    int count = 0;
    while (mappings && fgets(line, sizeof line, mappings)) {
        char *rest;
        uintptr_t start = strtoull(line, &rest, 16);
        uintptr_t end = strtoull(rest + 1, &rest, 16);
        if (rest[2] == 'w' && !strstr(rest, "[stack]"))
            count += count_in(start, end, address);
    }
    if (mappings)
        fclose(mappings);
    return count;
}

int main(void) {
    char *page = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    wrapper.container = page + 64;
    __cudaRegisterFatBinaryEnd(__cudaRegisterFatBinary(&wrapper));
    printf("fatbin %d wrapper %d\n", count_copies(wrapper.container), count_copies(&wrapper) > 0);
    return 0;
}
