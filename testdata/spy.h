/* The part of CUDA's interface that the fixtures call, and that spy.c stands in for. */
#ifndef SPY_H
#define SPY_H

#ifndef SPY_API
#define SPY_API
#endif

#ifdef _WIN32
#define FIXTURE_API __declspec(dllexport)
#define FIXTURE_LOCAL
#else
#define FIXTURE_API __attribute__((visibility("default")))
#define FIXTURE_LOCAL __attribute__((visibility("hidden")))
#endif

struct wrapper {
    unsigned magic;
    unsigned version;
    const void *container;
    const void *members;
};

SPY_API void **__cudaRegisterFatBinary(const struct wrapper *wrapper);
SPY_API int cuModuleLoadData(void **module, const void *image);
SPY_API void _mlir_ciface_tf_launch_kernel(void *context, const void *image, const char *name);
SPY_API void private_load(const void *image);
SPY_API void spy_number(long long number);

/* Each fixture's entry point. */
FIXTURE_API void run(void);

/* From blobs.S: a table, then two containers of one size, each followed by a name. */
extern FIXTURE_LOCAL const int table[], table_end[];
extern FIXTURE_LOCAL const char first_blob[], first_name[], second_blob[], second_name[];
extern FIXTURE_LOCAL const unsigned long long blob_size, blob_stride;

#endif
