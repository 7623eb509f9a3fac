/* The report's files, grouped as the page lists them. */
#ifndef COMMANDS_GATE_PAGE_PACKAGES_H
#define COMMANDS_GATE_PAGE_PACKAGES_H

#include "commands/gate/profile.h"

/* An input of the report, and what that does not say of it. */
struct page_input {
    const struct fatbin_input *report;
    const struct profile *profiles; /* One for each file; NULL if it failed. */
    uint64_t size;
    bool is_package;
};

typedef VECTOR(struct page_input) page_input_list;

/* A package, installed or not; or files that belong together as if they were one. */
struct page_package {
    const char *name;
    const struct page_input *input;
    VECTOR(size_t) files;         /* By their places in the input. */
    bool is_whole;                /* It speaks for the input, with its error and its findings. */
    bool is_in_doubt;             /* Not all of it was examined. */
    struct fatbin_totals *totals; /* For each GPU, of the files that set the status. */
    struct fatbin_totals sum;     /* Of those. */
    code_list stored;
    uint64_t size;
    size_t place; /* Before they were sorted. */
};

typedef VECTOR(struct page_package *) page_package_list;

/* Whether it is one package on the page. Otherwise its commands are for several. */
bool page_input_is_whole(const struct page_input *input);
/* The worst come first. */
bool page_list_packages(struct pool *pool, const page_input_list *inputs, size_t gpu_count,
                        page_package_list *packages, struct error *error);

/* Orders totals from good to bad. It stays below 2^53, so that a script can hold it. */
uint64_t page_rank(const struct fatbin_totals *totals, bool is_in_doubt);

static inline bool page_file_is_loose(const struct fatbin_file *file) {
    return strcmp(file->format, "ptx") == 0 || strcmp(file->format, "cubin") == 0;
}

#endif
