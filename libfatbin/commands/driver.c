#include "commands/driver.h"

#include "base/file.h"
#include "base/monitor.h"
#include "base/process.h"
#include "base/text.h"
#include "compile/search.h"

#include <stdio.h>

#define PROGRAM "fatpatch-gpu"

/* Starting the driver takes about a second, so modules go to it in batches. */
enum {
    BATCH_COUNT = 512,
    BATCH_SIZE = 256 << 20,
};

struct batch_of_trials {
    struct pool *pool;
    const struct driver *driver;
    const char *directory;
    struct error *error;
};

static bool run_program(const struct batch_of_trials *batch, const char *mode, const char *first,
                        const char *end, struct process_result *result) {
    const struct driver *driver = batch->driver;
    const char *const arguments[] = {driver->program, mode, first, end, NULL};
    struct process_request request = {arguments, batch->directory, driver->timeout_seconds,
                                      .watch = monitor_watch, .context = (void *)driver->monitor};
    return process_run(batch->pool, &request, result, batch->error) &&
           monitor_continue(driver->monitor, batch->error);
}

static struct bytes last_line(struct bytes text) {
    struct bytes line = bytes_of_text("");
    while (text_take_word(&text, "\r\n", &line))
        continue;
    return line;
}

static bool fail_to_start(const struct process_result *result, struct error *error) {
    struct bytes line = last_line(result->output);
    return FAIL_WITH(
        error, FATBIN_ERROR_SYSTEM,
        "run it where nvidia-smi shows a GPU, and check CUDA_VISIBLE_DEVICES",
        "--gpu needs a GPU, and %.*s",
        TEXT_ARGUMENT(result->end == PROCESS_EXITED && line.size
                          ? line
                          : bytes_of_text("the driver crashes or hangs as it starts")));
}

static bool ask_for_gpu(struct batch_of_trials *batch, struct pool *pool, const char *directory,
                        struct driver *driver, struct error *error) {
    struct process_result result;
    struct bytes text;
    const char *path = pool_format(pool, error, "%s/gpu", directory);
    if (!path || !run_program(batch, "describe", NULL, NULL, &result))
        return false;
    if (!process_succeeded(&result))
        return fail_to_start(&result, error);
    if (!file_read(pool, path, &text, error))
        return false;
    if (!text_take_number(&text, &driver->gpu) || !text_take(&text, " ") ||
        !text_take_number(&text, &driver->cuda_version) || !text_take(&text, " "))
        return FAIL(error, FATBIN_ERROR_SYSTEM, "the driver does not describe its GPU");
    driver->gpu_name = (const char *)text.data;
    return true;
}

bool driver_open(struct pool *pool, struct driver *driver, struct error *error) {
    struct scratch scratch;
    if (!search_for_companion(pool, PROGRAM, &driver->program, error))
        return false;
    if (!driver->program)
        return FAIL_WITH(error, FATBIN_ERROR_TOOLCHAIN, "install fatpatch again",
                         PROGRAM " is neither beside this program nor on PATH");
    if (!scratch_create(pool, &scratch, error))
        return false;
    struct batch_of_trials batch = {pool, driver, scratch.path, error};
    bool opened = ask_for_gpu(&batch, pool, scratch.path, driver, error);
    scratch_remove(&scratch);
    return opened;
}

static const char *path_of(const struct batch_of_trials *batch, size_t number, const char *part) {
    return pool_format(batch->pool, batch->error, "%s/%zu.%s", batch->directory, number, part);
}

static bool write_trial(const struct batch_of_trials *batch, size_t number,
                        const struct trial *trial) {
    struct buffer names = {.pool = batch->pool, .error = batch->error};
    FOR_EACH (kernel, &trial->kernels)
        buffer_format(&names, "%s\n", *kernel);
    const char *image = path_of(batch, number, "fatbin");
    const char *list = path_of(batch, number, "kernels");
    return !names.failed && image && list && file_write(image, trial->fatbin, batch->error) &&
           file_write(list, buffer_bytes(&names), batch->error);
}

/* An answer that does not end in a whole line of words was cut short, and leaves the trial as it
 * is. */
static bool read_answer(const struct batch_of_trials *batch, const char *path,
                        struct trial *trial) {
    struct bytes text;
    if (!file_read(batch->pool, path, &text, batch->error))
        return false;
    struct bytes line = last_line(text);
    if (!line.size || !is_letter(line.data[0]) || text.data[text.size - 1] != '\n')
        return true;
    trial->result = text_is(line, "loaded") ? FATBIN_LOADED : FATBIN_REFUSED;
    if (trial->result == FATBIN_REFUSED)
        return (trial->error = pool_copy(batch->pool, line, batch->error)) != NULL;
    trial->attributes =
        pool_alloc(batch->pool, trial->kernels.count, sizeof *trial->attributes, batch->error);
    for (size_t i = 0; trial->attributes && i < trial->kernels.count * ATTRIBUTE_COUNT; i++) {
        struct bytes word;
        if (text_take_word(&text, " ", &word))
            text_take_number(&word, &trial->attributes[i / ATTRIBUTE_COUNT][i % ATTRIBUTE_COUNT]);
    }
    return trial->attributes != NULL;
}

/* Advances *next to the first trial that the program did not finish. */
static bool read_answers(const struct batch_of_trials *batch, struct trial *const *trials,
                         size_t count, size_t *next) {
    for (; *next < count; ++*next) {
        const char *path = path_of(batch, *next, "answer");
        if (path && file_info(path).kind == FILE_MISSING)
            break;
        if (!path || !read_answer(batch, path, trials[*next]))
            return false;
        file_remove(path);
        if (trials[*next]->result == FATBIN_NOT_TRIED)
            break;
    }
    return true;
}

/* A module is blamed for a crash or a time-out only if it was the first in its process. */
static bool try_written(const struct batch_of_trials *batch, bool with_jit,
                        struct trial *const *trials, size_t count) {
    char end[24];
    snprintf(end, sizeof end, "%zu", count);
    for (size_t next = 0; next < count;) {
        size_t first = next;
        char start[24];
        snprintf(start, sizeof start, "%zu", first);
        struct process_result result;
        if (!run_program(batch, with_jit ? "jit" : "native", start, end, &result))
            return false;
        const char *first_answer = path_of(batch, first, "answer");
        if (first_answer && file_info(first_answer).kind == FILE_MISSING)
            return fail_to_start(&result, batch->error);
        if (!read_answers(batch, trials, count, &next))
            return false;
        if (next == first) {
            trials[next]->result = FATBIN_CRASHED;
            trials[next++]->error =
                result.end == PROCESS_TIMED_OUT ? "the driver timed out" : "the driver crashed";
        }
    }
    return true;
}

bool driver_try(struct pool *pool, const struct driver *driver, bool with_jit,
                struct trial *const *trials, size_t count, struct error *error) {
    struct scratch scratch;
    if (!scratch_create(pool, &scratch, error))
        return false;
    struct batch_of_trials batch = {pool, driver, scratch.path, error};
    bool tried = true;
    for (size_t first = 0, taken; tried && first < count; first += taken) {
        uint64_t size = 0;
        for (taken = 0; tried && first + taken < count && taken < BATCH_COUNT && size < BATCH_SIZE;
             taken++) {
            size += trials[first + taken]->fatbin.size;
            tried = write_trial(&batch, taken, trials[first + taken]);
        }
        tried = tried && try_written(&batch, with_jit, trials + first, taken);
    }
    scratch_remove(&scratch);
    return tried;
}
