/* reads LIBRARY ENDING [NAME...]: loads the library, and reads the modules of these wrappers as a
 * driver would. ENDING is "exit", "kill", "crash", or "wait" for a line of input. */
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef _WIN32
#include <windows.h>
#define OPEN(path) LoadLibraryA(path)
#define LOOK_UP(library, name) (const char *)(uintptr_t)GetProcAddress(library, name)
#define SIGKILL SIGTERM
#define PAUSE() Sleep(3000)
#else
#include <dlfcn.h>
#include <unistd.h>
#define OPEN(path) dlopen(path, RTLD_LAZY)
#define LOOK_UP(library, name) (const char *)dlsym(library, name)
#define PAUSE() sleep(1)
#endif

int main(int argc, char **argv) {
    void *library = argc >= 3 ? OPEN(argv[1]) : NULL;
    if (!library)
        return 2;
    for (int i = 3; i < argc; i++) {
        const char *const *wrapper = (const char *const *)(const void *)LOOK_UP(library, argv[i]);
        const volatile char *fatbin = wrapper[1];
        uint64_t size;
        memcpy(&size, (const char *)fatbin + 8, sizeof size);
        for (uint64_t at = 0; at < 16 + size; at += 8)
            (void)fatbin[at];
    }
    puts("read");
    fflush(stdout);
    if (strcmp(argv[2], "exit") == 0)
        return 0;
    if (strcmp(argv[2], "wait") == 0)
        return getchar() == EOF;
    /* The driver would now compile. */
    PAUSE();
    return raise(strcmp(argv[2], "kill") == 0 ? SIGKILL : SIGSEGV);
}
