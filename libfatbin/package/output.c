#include "package/output.h"

#include "base/monitor.h"
#include "base/path.h"
#include "base/scratch.h"
#include "base/stream.h"

bool output_claim(const struct output *output, struct run *run, struct error *error) {
    if (strcmp(output->source, output->destination) == 0)
        return true;
    FOR_EACH (claimed, &run->outputs) {
        if (path_equal(*claimed, output->destination))
            return FAIL(error, FATBIN_ERROR_USAGE,
                        "%s is already the output of another input; patch them into different "
                        "directories",
                        output->destination);
    }
    const char *existing;
    if (!path_resolve_if_there(&run->pool, output->destination, &existing, error))
        return false;
    for (size_t i = 0; existing && i < run->named_input_count; i++) {
        const char *other = run->inputs.items[i]->real_path;
        /* The source's own tree may hold the -o directory, which is then not walked. */
        if (other && strcmp(other, output->source) != 0 &&
            (path_equal(other, existing) ||
             (path_beneath(other, existing) && !path_beneath(other, output->source))))
            return FAIL(error, FATBIN_ERROR_USAGE,
                        "its output would replace the input %s; choose another -o", existing);
    }
    return VECTOR_PUSH(&run->pool, error, &run->outputs, output->destination);
}

static struct draft *begin(struct pool *pool, enum draft_use use, const char *destination,
                           const char **directory, const struct run *run, struct error *error) {
    *directory = path_parent(pool, destination, error);
    if (!*directory || !directory_create(*directory, error))
        return NULL;
    if (!run_has_flag(run, FATBIN_DRY_RUN))
        scratch_remove_leftovers(*directory);
    return draft_create_for(use, *directory, error);
}

bool output_check(const char *destination, uint64_t size, const struct run *run,
                  struct error *error) {
    enum file_kind kind = file_info(destination).kind;
    if (kind != FILE_MISSING && kind != FILE_REGULAR)
        return FAIL(error, FATBIN_ERROR_USAGE, "%s is not a regular file; choose another -o",
                    destination);
    struct pool pool = {0};
    const char *directory;
    while (run_has_flag(run, FATBIN_DRY_RUN) &&
           (directory = path_parent(&pool, destination, error)) &&
           file_info(directory).kind == FILE_MISSING && strcmp(directory, destination) != 0)
        destination = directory;
    struct draft *draft = begin(&pool, DRAFT_SCRATCH, destination, &directory, run, error);
    bool possible = draft && directory_check_space(directory, size, error);
    draft_close(draft);
    pool_free(&pool);
    return possible;
}

bool output_check_new(const char *destination, const char *magic, const char *kind,
                      const struct run *run, struct error *error) {
    enum file_kind existing = file_info(destination).kind;
    if (path_ends_in_separator(destination) ||
        (existing != FILE_MISSING && existing != FILE_REGULAR))
        return FAIL(error, FATBIN_ERROR_USAGE, "%s is not a regular file; name the file to write",
                    destination);
    struct mapping old = {0};
    if (existing == FILE_REGULAR && !file_map(destination, &old, error))
        return false;
    bool foreign = old.bytes.size && !bytes_start_with(old.bytes, bytes_of_text(magic));
    file_unmap(&old);
    return foreign ? FAIL(error, FATBIN_ERROR_USAGE,
                          "%s exists and is not %s; choose another name, or remove it first",
                          destination, kind)
                   : output_check(destination, 0, run, error);
}

static bool finish(const struct output *output, struct draft *draft, const struct run *run,
                   struct error *error) {
    if ((output->source && !draft_imitate(draft, output->source, error)) ||
        !draft_sync(draft, error) || !monitor_continue(run->monitor, error))
        return false;
    if (output->source && !file_is_unchanged(output->source_info, file_info(output->source)))
        return FAIL(error, FATBIN_ERROR_SYSTEM, "something else changed it meanwhile; run again");
    return draft_publish(draft, output->destination, error);
}

bool output_write(const struct output *output, output_filler fill, void *context,
                  const struct run *run, struct error *error) {
    struct pool pool = {0};
    const char *directory;
    struct draft *draft = begin(&pool, output->source ? DRAFT_REPLACEMENT : DRAFT_NEW,
                                output->destination, &directory, run, error);
    bool written =
        draft && fill(context, draft, directory, error) && finish(output, draft, run, error);
    draft_close(draft);
    pool_free(&pool);
    return written;
}

struct filling {
    const struct run *run;
    struct bytes bytes;
    struct unit *unit;
};

static bool fill_with_bytes(void *context, struct draft *draft, const char *directory,
                            struct error *error) {
    (void)directory;
    const struct filling *filling = context;
    return stream_append(draft, filling->bytes, filling->run->monitor, error);
}

bool output_write_bytes(const struct output *output, struct bytes bytes, const struct run *run,
                        struct error *error) {
    return output_write(output, fill_with_bytes, &(struct filling){run, bytes, NULL}, run, error);
}

static bool fill_with_unit(void *context, struct draft *draft, const char *directory,
                           struct error *error) {
    const struct filling *filling = context;
    bool written = unit_write(filling->unit, filling->run, directory, draft, error);
    /* Before the rename, which some file systems refuse for a mapped file. */
    unit_release(filling->unit);
    return written;
}

bool output_write_unit(struct unit *unit, const struct run *run, struct error *error) {
    struct output output = {unit->location, unit->info, unit->output};
    if (!output_write(&output, fill_with_unit, &(struct filling){.run = run, .unit = unit}, run,
                      error))
        return false;
    unit->action = FATBIN_WRITTEN;
    return true;
}

bool output_copy(const struct output *output, struct digest *digest, const struct run *run,
                 struct error *error) {
    struct mapping source = {0};
    bool copied = output_check(output->destination, output->source_info.size, run, error) &&
                  file_map(output->source, &source, error) &&
                  output_write_bytes(output, source.bytes, run, error);
    if (copied && digest)
        *digest = digest_of(source.bytes);
    file_unmap(&source);
    return copied;
}

static bool is_separate_file(const struct input *input, const char *path) {
    struct file_info info = file_info(path);
    return info.kind == FILE_REGULAR && !file_is_same(info, input->info);
}

static bool skip(struct input *input, const char *existing, struct error *error) {
    input->output = existing;
    input->action = FATBIN_SKIPPED;
    input->has_output_digest = file_digest(existing, &input->output_digest, error);
    return input->has_output_digest;
}

bool output_choose(struct input *input, const char *path, const char *unchanged, struct run *run,
                   struct error *error) {
    input->output = path;
    input->unchanged_output = run_has_flag(run, FATBIN_COPY_UNCHANGED) ? unchanged : NULL;
    if (run_has_flag(run, FATBIN_SKIP_EXISTING)) {
        if (is_separate_file(input, path))
            return skip(input, path, error);
        if (input->unchanged_output && is_separate_file(input, unchanged))
            return skip(input, unchanged, error);
    }
    struct output output = output_of(input);
    struct output copy = {input->real_path, input->info, input->unchanged_output};
    return output_claim(&output, run, error) &&
           (!copy.destination || strcmp(copy.destination, path) == 0 ||
            output_claim(&copy, run, error));
}

bool output_copy_if_asked(struct input *input, const struct run *run, struct error *error) {
    if (!input->unchanged_output || file_is_same(input->info, file_info(input->unchanged_output)))
        return true;
    input->output = input->unchanged_output;
    if (run_has_flag(run, FATBIN_DRY_RUN)) {
        input->action = FATBIN_WOULD_WRITE;
        return true;
    }
    struct output output = output_of(input);
    input->action = FATBIN_COPIED;
    input->has_output_digest = output_copy(&output, &input->output_digest, run, error);
    return input->has_output_digest;
}
