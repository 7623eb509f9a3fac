/* Writing a file that matters: beside its destination, then synced, then renamed. */
#ifndef PACKAGE_OUTPUT_H
#define PACKAGE_OUTPUT_H

#include "package/input.h"

struct output {
    /* Lends its mode, and must not have changed since it was read. NULL for a new creation. */
    const char *source;
    struct file_info source_info;
    const char *destination;
};

#define FAIL_OWN_OUTPUT(error)                                                                     \
    FAIL(error, FATBIN_ERROR_USAGE,                                                                \
         "-o names the input itself; choose another place, or leave -o out")

/* Fills the empty draft, which lies in `directory`. */
typedef bool (*output_filler)(void *context, struct draft *draft, const char *directory,
                              struct error *error);

/* Fails if the destination is another input, or another input's output. */
bool output_claim(const struct output *output, struct run *run, struct error *error);
/* Checks that a file of about this size can be created there. Creates missing directories, unless
 * it is a dry run. */
bool output_check(const char *destination, uint64_t size, const struct run *run,
                  struct error *error);

/* The same for a new creation, which replaces only an empty file or one that starts with `magic`.
 */
bool output_check_new(const char *destination, const char *magic, const char *kind,
                      const struct run *run, struct error *error);

bool output_write(const struct output *output, output_filler fill, void *context,
                  const struct run *run, struct error *error);
bool output_write_bytes(const struct output *output, struct bytes bytes, const struct run *run,
                        struct error *error);
/* Writes the unit, patched, to its own output. */
bool output_write_unit(struct unit *unit, const struct run *run, struct error *error);
/* Copies the source. `digest` may be NULL. */
bool output_copy(const struct output *output, struct digest *digest, const struct run *run,
                 struct error *error);

/* ---- For the kinds of input that are one file, with one file as their output ---- */

static inline struct output output_of(const struct input *input) {
    return (struct output){input->real_path, input->info, input->output};
}

/* Takes `path` as the input's output. Marks the input as skipped if its result already exists and
 * --skip-existing is given. `unchanged` is where --copy-unchanged would put it, or NULL. */
bool output_choose(struct input *input, const char *path, const char *unchanged, struct run *run,
                   struct error *error);
/* A kind's write_unchanged. */
bool output_copy_if_asked(struct input *input, const struct run *run, struct error *error);

#endif
