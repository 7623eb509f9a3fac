/* Opens a library with the system's loader and calls its run(). On Windows, a second argument is
 * an address to occupy first, which forces a library that prefers it to be relocated. */
#include <stdio.h>
#include <stdlib.h>

#ifdef _WIN32
#include <windows.h>

static void *find_run(char **argv) {
    if (argv[2])
        VirtualAlloc((void *)strtoull(argv[2], NULL, 0), 1, MEM_RESERVE, PAGE_NOACCESS);
    HMODULE library = LoadLibraryA(argv[1]);
    printf("base %llu\n", (unsigned long long)library);
    return library ? (void *)GetProcAddress(library, "run") : NULL;
}
#else
#include <dlfcn.h>

static void *find_run(char **argv) {
    void *library = dlopen(argv[1], RTLD_NOW);
    if (!library)
        fprintf(stderr, "%s\n", dlerror());
    return library ? dlsym(library, "run") : NULL;
}
#endif

int main(int argc, char **argv) {
    void (*run)(void) = argc > 1 ? (void (*)(void))find_run(argv) : NULL;
    if (!run)
        return EXIT_FAILURE;
    run();
    return EXIT_SUCCESS;
}
