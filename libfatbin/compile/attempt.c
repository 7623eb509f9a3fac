#include "compile/attempt.h"

#include "base/file.h"
#include "base/path.h"
#include "base/system.h"
#include "base/text.h"
#include "compile/split.h"
#include "fatbin/payload.h"

bool attempt_check_output(const struct job *job, struct bytes bytes, struct cubin *cubin,
                          struct error *error) {
    if (!cubin_parse(bytes, cubin, error))
        return false;
    return (cubin->gpu == job->target.number % 256 &&
            cubin->relocatable == (job->mode == JOB_MEMBER)) ||
           FAIL_DAMAGED(error, "a cubin that %s cannot load", arch_name(job->target).text);
}

/* The first line that reports an error; else the last line. */
static struct bytes telling_line(struct bytes output, bool *is_diagnostic) {
    struct bytes line = bytes_of_text("no message");
    *is_diagnostic = false;
    while (!*is_diagnostic && text_take_word(&output, "\r\n", &line))
        *is_diagnostic = text_contains(line, "error   :") || text_contains(line, "fatal   :");
    return line;
}

static bool mentions_any(struct bytes output, const char *const *phrases) {
    while (*phrases && !text_contains(output, *phrases))
        phrases++;
    return *phrases != NULL;
}

static void judge_failure(struct pool *pool, const struct process_result *result,
                          struct attempt *attempt, struct error *error) {
    static const char *const memory[] = {"Memory allocation failure", "bad_alloc", "ut of memory",
                                         NULL};
    /* Faults of the machine, which must not pass for faults of the PTX. */
    static const char *const machine[] = {"could not be opened", "Could not open",
                                          "Could not write", "No space left", NULL};
    bool is_diagnostic;
    struct bytes line = telling_line(result->output, &is_diagnostic);
    attempt->end = ATTEMPT_BROKE;
    if (result->end == PROCESS_STOPPED_BY_WATCH) {
        attempt->end = ATTEMPT_STOPPED;
        attempt->message = "was stopped";
    } else if (result->end == PROCESS_KILLED || mentions_any(result->output, memory)) {
        attempt->end = ATTEMPT_OUT_OF_MEMORY;
        attempt->message = "was killed, or ran out of memory";
    } else if (result->end == PROCESS_TIMED_OUT) {
        attempt->message = "timed out";
    } else if (result->end == PROCESS_CRASHED) {
        attempt->message =
            system_is_windows
                ? pool_format(pool, error, "crashed with exception 0x%X", (unsigned)result->code)
                : pool_format(pool, error, "crashed with signal %d", result->code);
    } else if (is_diagnostic && !mentions_any(result->output, machine)) {
        attempt->end = ATTEMPT_REFUSED;
        attempt->message = pool_format(pool, error, "%.*s", TEXT_ARGUMENT(line));
    } else {
        attempt->message = pool_format(pool, error, "failed with status %d (%.*s)", result->code,
                                       TEXT_ARGUMENT(line));
    }
}

static bool collect_output(struct pool *pool, const struct job *job, const char *path,
                           struct attempt *attempt, struct error *error) {
    struct mapping output = {0};
    struct error fault = {.cause = "nothing"};
    bool collected;
    if (file_info(path).kind == FILE_REGULAR && !file_map(path, &output, error))
        return false;
    if (output.bytes.size && attempt_check_output(job, output.bytes, &attempt->cubin, &fault)) {
        struct bytes *compat = &attempt->cubin.compat;
        compat->data = (const uint8_t *)pool_copy(pool, *compat, error);
        struct bytes cubin = output.bytes;
        collected = compat->data && split_settle_cubin(pool, job, &cubin, error) &&
                    payload_compress(pool, cubin, &attempt->compressed, error);
    } else {
        attempt->end = ATTEMPT_BROKE;
        attempt->message = pool_format(pool, error, "wrote %s (is TMPDIR full?)", fault.cause);
        collected = attempt->message != NULL;
    }
    file_unmap(&output);
    return collected;
}

bool attempt_run(struct pool *pool, const struct job *job, const char *const *fixed,
                 const string_list *more, struct process_request request, struct attempt *attempt,
                 struct error *error) {
    size_t count = 0;
    while (fixed[count])
        count++;
    const char **arguments = POOL_NEW(pool, const char *, count + more->count + 1, error);
    const char *output_path = path_join(pool, request.directory, ATTEMPT_OUTPUT, error);
    if (!arguments || !output_path)
        return false;
    memcpy(arguments, fixed, count * sizeof *fixed);
    FOR_EACH (argument, more)
        arguments[count++] = *argument;
    request.arguments = arguments;
    request.has_large_heap = true;

    /* The last job's cubin must not pass for this one's. */
    file_remove(output_path);
    struct process_result result;
    if (!process_run(pool, &request, &result, error))
        return false;
    *attempt = (struct attempt){.end = ATTEMPT_SUCCEEDED};
    /* libnvJitLink prints "Multiple definition" as an error, and then reports success. */
    if (process_succeeded(&result) &&
        !(job->mode == JOB_LINK && text_contains(result.output, "error   :")))
        return collect_output(pool, job, output_path, attempt, error);
    judge_failure(pool, &result, attempt, error);
    return attempt->message != NULL;
}
