#include "store.h"

#include "console.h"

#include <inttypes.h>
#include <string.h>

void store_print_heading(const struct fatbin_input *input) {
    console_text(stdout, input->path);
    printf(": a sidecar store of %s, with %s root%s", figure_size(input->store_size).text,
           figure_count(input->root_count).text, plural(input->root_count));
}

static void print_list(const char *label, const char *const *texts, size_t count) {
    for (size_t i = 0; i < count; i++)
        printf("%s%s", i ? ", " : label, texts[i]);
}

static void print_root(const struct fatbin_root *root, int verbosity) {
    fputs(" ", stdout);
    console_text(stdout, root->path ? root->path : root->manifest);
    if (strcmp(root->state, "present") != 0)
        printf(" (%s)", root->state);
    putchar('\n');
    if (!root->path)
        return;
    printf("  %s file%s, %s", figure_count(root->file_count).text, plural(root->file_count),
           figure_size(root->size).text);
    print_list("; ", root->targets, root->target_count);
    print_list("; ptxas ", root->ptxas_versions, root->ptxas_count);
    if (root->oldest_driver)
        printf("; driver %" PRIu32 " or later", root->oldest_driver);
    putchar('\n');
    if (verbosity > 0 && root->written) {
        console_line("  written: ", root->written);
        console_line("  manifest: ", root->manifest);
    }
}

void store_print_roots(const struct fatbin_input *input, int verbosity) {
    store_print_heading(input);
    putchar('\n');
    for (size_t i = 0; i < input->root_count; i++)
        print_root(input->roots[i], verbosity);
}
