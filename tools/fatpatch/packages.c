#include "packages.h"

#include "console.h"
#include "inputs.h"
#include "reasons.h"

#include <stdlib.h>
#include <string.h>

#define SITE "-packages/"

struct package {
    char name[80];
    size_t target;
    size_t modules;
    bool is_left_alone;
    bool would_gain;
    struct fatbin_totals totals;
};

static void name_package(const struct fatbin_file *file, struct package *package) {
    const char *site = strstr(file->path, SITE);
    const char *slash = strrchr(file->path, '/');
    const char *name = file->package ? file->package : slash ? slash + 1 : file->path;
    size_t length = strlen(name);
    if (site) {
        name = site + strlen(SITE);
        length = strcspn(name, "/.");
    }
    if (file->nvidia || strstr(file->path, "/generated/")) {
        name = file->nvidia ? "NVIDIA's libraries" : "generated code";
        length = strlen(name);
    }
    snprintf(package->name, sizeof package->name, "%.*s", (int)length, name);
    package->is_left_alone = file->action == FATBIN_EXCLUDED;
}

static void add_file(struct package *package, const struct fatbin_file *file) {
    const struct fatbin_totals *totals = file->totals[package->target];
    package->modules += file->module_count - totals->variants - totals->empty;
    package->would_gain |= file->action == FATBIN_WOULD_WRITE;
    package->totals.served += totals->served;
    package->totals.in_sidecar += totals->in_sidecar;
    package->totals.unused += totals->unused;
    package->totals.needs_jit += totals->needs_jit;
    package->totals.cannot_run += totals->cannot_run;
    package->totals.jit_ptx_size += totals->jit_ptx_size;
    package->totals.jit_seconds += totals->jit_seconds;
    package->totals.left += totals->left;
    package->totals.empty_kernels += totals->empty_kernels;
    package->totals.compiled += totals->compiled + totals->cached + totals->will_compile;
}

static int compare_names(const void *first, const void *second) {
    const struct package *a = first;
    const struct package *b = second;
    int names = strcmp(a->name, b->name);
    if (names || a->is_left_alone != b->is_left_alone)
        return names ? names : a->is_left_alone - b->is_left_alone;
    return (a->target > b->target) - (a->target < b->target);
}

/* What is wrong comes first, and then what was done. */
static int compare_weights(const void *first, const void *second) {
    const struct package *a = first;
    const struct package *b = second;
    const uint64_t weights[][2] = {{a->totals.cannot_run, b->totals.cannot_run},
                                   {a->totals.jit_ptx_size, b->totals.jit_ptx_size},
                                   {a->totals.left, b->totals.left},
                                   {a->totals.compiled, b->totals.compiled}};
    for (size_t i = 0; i < sizeof weights / sizeof *weights; i++) {
        if (weights[i][0] != weights[i][1])
            return weights[i][0] > weights[i][1] ? -1 : 1;
    }
    return compare_names(a, b);
}

/* Files that no program needs, such as static libraries, are left out. There is room for them all.
 */
static size_t gather(const struct fatbin_report *report, const struct fatbin_input *input,
                     struct package *packages) {
    size_t count = 0;
    for (size_t i = 0; i < input->file_count; i++) {
        const struct fatbin_file *file = input->files[i];
        if (!file->module_count || !(file->sets_status || file_gains(file)))
            continue;
        struct package model = {.target = 0};
        name_package(file, &model);
        for (; model.target < report->target_count; model.target++) {
            size_t place = count;
            while (place && compare_names(&packages[place - 1], &model) != 0)
                place--;
            if (!place)
                packages[count++] = model;
            add_file(&packages[(place ? place : count) - 1], file);
        }
    }
    qsort(packages, count, sizeof *packages, compare_weights);
    return count;
}

static void print_count(size_t count, const char *text) {
    if (count)
        printf("; %s %s", figure_count(count).text, text);
}

static void print_package(const struct fatbin_report *report, const struct package *package) {
    const struct fatbin_totals *totals = &package->totals;
    fputs("  ", stdout);
    console_text(stdout, package->name);
    printf("%s, %s: %s of %s module%s %s", package->is_left_alone ? " (left alone)" : "",
           report->targets[package->target], figure_count(totals->served).text,
           figure_count(package->modules).text, plural(package->modules),
           package->would_gain ? "would be served" : "served");
    print_count(totals->in_sidecar, "from the sidecar store");
    print_count(totals->unused, "not used");
    print_count(totals->cannot_run, "with no code for this GPU");
    print_count(totals->empty_kernels, "kernels do nothing on it");
    if (totals->jit_ptx_size)
        printf("; %s JIT (%s of PTX, roughly %s)", figure_count(totals->needs_jit).text,
               figure_size(totals->jit_ptx_size).text,
               figure_rough_duration(totals->jit_seconds).text);
    putchar('\n');
}

size_t packages_print(const struct fatbin_report *report, const struct fatbin_input *input,
                      size_t lines) {
    struct package *packages =
        calloc(input->file_count * report->target_count + 1, sizeof *packages);
    size_t count = packages ? gather(report, input, packages) : 0;
    size_t for_reasons = reasons_print_once(report, input, lines / 2, false);
    size_t room = lines - for_reasons;
    size_t shown = count <= room ? count : room - 1;
    for (size_t i = 0; i < shown; i++)
        print_package(report, &packages[i]);
    if (shown < count)
        printf("  and %zu more lines; -v shows each file\n", count - shown);
    free(packages);
    reasons_print_once(report, input, lines / 2, true);
    return for_reasons + shown + (shown < count);
}
