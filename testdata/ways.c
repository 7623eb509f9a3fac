/* ways WAY LOADER FILE JIT_OPTION [wrapped]: hands the file's content to a loader that it gets in
 * that way. */
#include "driver.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef _WIN32
#include <windows.h>
#define LOOK_UP(name) (function) GetProcAddress(LoadLibraryA("driver.dll"), name)
#else
#include <dlfcn.h>
#define LOOK_UP(name) (function) dlsym(dlopen("libdriver.so", RTLD_LAZY), name)
#endif

#define IS(a, b) (strcmp(a, b) == 0)

static function imported(const char *name) {
    if (IS(name, "cuModuleLoad"))
        return (function)cuModuleLoad;
    if (IS(name, "cuModuleLoadData"))
        return (function)cuModuleLoadData;
    if (IS(name, "cuModuleLoadFatBinary"))
        return (function)cuModuleLoadFatBinary;
    if (IS(name, "cuModuleLoadDataEx"))
        return (function)cuModuleLoadDataEx;
    return IS(name, "cuLibraryLoadData") ? (function)cuLibraryLoadData
                                         : (function)cuLibraryLoadFromFile;
}

static function get(const char *way, const char *name) {
    function found = NULL;
    int status;
    if (IS(way, "import"))
        return imported(name);
    if (IS(way, "by-name"))
        return LOOK_UP(name);
#ifndef _WIN32
    if (IS(way, "in-any-library"))
        return (function)dlsym(RTLD_DEFAULT, name);
#endif
    if (IS(way, "from-the-driver")) {
        cuGetProcAddress(name, &found, 11030, 0);
        return found;
    }
    /* As the CUDA runtime does. */
    ((get_type *)LOOK_UP("cuGetProcAddress"))("cuGetProcAddress", &found, 12000, 0);
    ((get_v2_type *)found)(name, &found, 12000, 0, &status);
    return found;
}

int main(int argc, char **argv) {
    static char content[1 << 20];
    static const struct {
        unsigned magic, version;
        const void *fatbin, *members;
    } wrapper = {0x466243B1, 1, content, NULL};
    const void *image = argc == 6 ? (const void *)&wrapper : content;
    FILE *file = argc >= 5 ? fopen(argv[3], "rb") : NULL;
    if (!file || !fread(content, 1, sizeof content - 1, file) || fclose(file) != 0)
        return 2;
    if (IS(argv[2], "cuModuleLoad") || IS(argv[2], "cuLibraryLoadFromFile"))
        image = argv[3];
    function loader = get(argv[1], argv[2]);
    int option = (int)strtol(argv[4], NULL, 10);
    void *module;
    void *value = (void *)&module;
    /* NOLINTBEGIN(clang-analyzer-core.CallAndMessage): the name chose the function too. */
    if (IS(argv[2], "cuModuleLoadDataEx"))
        return ((load_ex_type *)loader)(&module, image, 1, &option, &value);
    if (strncmp(argv[2], "cuLibrary", strlen("cuLibrary")) == 0)
        return ((load_library_type *)loader)(&module, image, &option, &value, 1, &option, &value,
                                             7);
    return ((load_type *)loader)(&module, image);
    /* NOLINTEND(clang-analyzer-core.CallAndMessage) */
}
