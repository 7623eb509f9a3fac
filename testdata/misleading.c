/* Code in which a container's address means something else, or its length is known. Redirecting
 * any of these would change what it prints. CASE chooses one. */
#include "spy.h"

#include <string.h>

#ifndef CASE
#define CASE end_of_table
#endif
#ifndef BLOB_SIZE
#define BLOB_SIZE 16
#endif
#define ONE_CASE static __attribute__((unused, noinline))

extern FIXTURE_LOCAL const char wrapped_blob[];

static void *module;
static _Alignas(8) char copy[1 << 16];
static volatile int one = 1;

/* Keeps the compiler from seeing where a pointer came from, without storing it. */
static const char *opaque(const char *pointer) {
    __asm__("" : "+r"(pointer));
    return pointer;
}

ONE_CASE void end_of_table(void) {
    long long sum = 0;
    for (const int *item = table; item != table_end; item++)
        sum += *item;
    spy_number(sum);
    cuModuleLoadData(&module, first_blob);
}

ONE_CASE void base_of_array(void) {
    for (int i = 0; i <= one; i++)
        cuModuleLoadData(&module, first_blob + i * blob_stride);
}

ONE_CASE void base_of_struct(void) {
    const struct {
        char container[BLOB_SIZE];
        char name[8];
    } *kernel = (const void *)opaque(first_blob);
    _mlir_ciface_tf_launch_kernel(module, kernel->container, kernel->name);
}

ONE_CASE void section_anchor(void) {
    const char *anchor = opaque(first_blob);
    cuModuleLoadData(&module, anchor);
    spy_number(*(const int *)(anchor - sizeof(int)));
}

ONE_CASE void length_in_variable(void) {
    memcpy(copy, first_blob, blob_size);
    cuModuleLoadData(&module, copy);
}

ONE_CASE const char *get_blob(void) {
    return opaque(first_blob);
}

ONE_CASE size_t get_length(void) {
    return blob_size;
}

ONE_CASE void length_from_getter(void) {
    memcpy(copy, get_blob(), get_length());
    cuModuleLoadData(&module, copy);
}

ONE_CASE void inlined_copy(void) {
    for (size_t at = 0; at < BLOB_SIZE; at += 8)
        memcpy(copy + at, first_blob + at, 8);
    cuModuleLoadData(&module, copy);
}

ONE_CASE void pointer_in_data(void) {
    static const char *volatile stored = first_blob;
    memcpy(copy, stored, blob_size);
    cuModuleLoadData(&module, copy);
    cuModuleLoadData(&module, first_blob);
}

ONE_CASE void unknown_loader(void) {
    private_load(first_blob);
}

ONE_CASE void copies_wrapped_container(void) {
    memcpy(copy, wrapped_blob, BLOB_SIZE);
    cuModuleLoadData(&module, copy);
}

ONE_CASE void reads_inside_wrapped_container(void) {
    spy_number(*(const volatile int *)(wrapped_blob + 44));
}

ONE_CASE void indexes_wrapped_container_from_one(void) {
    const char *before = opaque(wrapped_blob - 1);
    spy_number(before[one]);
}

extern FIXTURE_LOCAL const struct wrapper wrapper;

void run(void) {
    __cudaRegisterFatBinary(&wrapper);
    CASE();
}
