/* The driver's documented loaders, which driver.c stands in for. */
#ifndef DRIVER_H
#define DRIVER_H

typedef void (*function)(void);

typedef int load_type(void **module, const void *image);
typedef int load_ex_type(void **module, const void *image, unsigned count, const int *options,
                         void **values);
typedef int load_library_type(void **library, const void *image, const int *options, void **values,
                              unsigned count, const int *own_options, void **own_values,
                              unsigned own_count);
typedef int get_type(const char *name, function *found, int version, unsigned long long flags);
typedef int get_v2_type(const char *name, function *found, int version, unsigned long long flags,
                        int *status);

int cuModuleLoad(void **module, const char *path);
load_type cuModuleLoadData, cuModuleLoadFatBinary;
load_ex_type cuModuleLoadDataEx;
load_library_type cuLibraryLoadData;
int cuLibraryLoadFromFile(void **library, const char *path, const int *options, void **values,
                          unsigned count, const int *own_options, void **own_values,
                          unsigned own_count);
get_type cuGetProcAddress;
get_v2_type cuGetProcAddress_v2;

#endif
