/* Prints errno, and on Windows the last error, wherever the sidecar library has just been at work.
 * The arguments are a library to open and a fatbin to load. */
#include "driver.h"

#include <errno.h>
#include <stdio.h>

#ifdef _WIN32
#include <windows.h>
#define SET() (SetLastError(77), errno = 77)
#define SHOW(place) show(place, errno, (int)GetLastError())
#else
#include <dlfcn.h>
#define SET() (errno = 77)
#define SHOW(place) show(place, errno, 0)
#endif

static void show(const char *place, int number, int of_system) {
    printf("errno %s %d %d\n", place, number, of_system);
}

int main(int argc, char **argv) {
    int at_main = errno;
    show("main", at_main, 0);
    void *module;
    if (argc < 3)
        return 1;
#ifndef _WIN32
    SET();
    dlopen(argv[1], RTLD_NOW);
    SHOW("dlopen");
    SET();
    (void)dlsym(RTLD_DEFAULT, "cuModuleLoadData");
    SHOW("dlsym");
#endif
    SET();
    cuModuleLoad(&module, "absent");
    SHOW("absent");
    SET();
    cuModuleLoadData(&module, ".version 7.0\n.target sm_52\n.global .u32 x;");
    SHOW("text");
    SET();
    cuModuleLoad(&module, argv[2]);
    SHOW("file");
    return 0;
}
