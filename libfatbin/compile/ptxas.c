#include "compile/ptxas.h"

#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "compile/split.h"
#include "fatbin/ptx.h"
#include "fatbin/tokens.h"

#define INPUT_NAME "module.ptx"

static bool read_input(struct pool *pool, const struct job *job, struct bytes *text,
                       struct error *error) {
    return ptx_read(pool, &job->ptx, text, error) &&
           (!job->ptx_target.number || ptx_retarget(pool, text, job->ptx_target, error));
}

static struct digest key_of(const struct job *job, struct bytes text) {
    struct hasher hasher = hasher_start();
    hasher_add_field(&hasher, bytes_of_text(job->mode == JOB_MEMBER ? "member" : "whole"));
    hasher_add_field(&hasher, digest_bytes(&job->ptxas->identity));
    hasher_add_field(&hasher, bytes_of_text(arch_name(job->target).text));
    hasher_add_field(&hasher, text);
    FOR_EACH (option, &job->options)
        hasher_add_field(&hasher, bytes_of_text(*option));
    return hasher_finish(&hasher);
}

/* Earlier releases pad a cubin with Mercury by rules that cubin_rename cannot follow. */
static bool tokens_may_change_length(const struct job *job) {
    return job->target.number < 100 ||
           ptxas_version_compare(job->ptxas->version, (struct ptxas_version){13, 5, 0}) >= 0;
}

/* ptxas lays functions out in the order of their names, which other tokens may change. */
static bool hash_order_of_names(struct hasher *hasher, struct bytes text, struct error *error) {
    struct pool pool = {0};
    symbol_list symbols = {0};
    bool is_listed = ptx_list_symbols(&pool, text, &symbols, error);
    /* Each takes its place in the text along, as its size. */
    for (size_t i = 0; i < symbols.count; i++)
        symbols.items[i].size = i;
    symbols_sort(&symbols);
    FOR_EACH (symbol, &symbols)
        hasher_add(hasher, bytes_of(&symbol->size, sizeof symbol->size));
    pool_free(&pool);
    return is_listed;
}

static bool make_masked_key(struct pool *pool, struct job *job, struct bytes text,
                            struct error *error) {
    struct hasher hasher = hasher_start();
    struct tokens tokens;
    job->masked_key = job->key;
    if (!tokens_mask(text, &hasher, &tokens))
        return true;
    for (size_t i = 0; i < tokens.count && !tokens_may_change_length(job); i++)
        hasher_add(&hasher, bytes_of(&tokens.items[i].size, sizeof tokens.items[i].size));
    if (!hash_order_of_names(&hasher, text, error))
        return false;
    /* No PTX starts with this word, so the two kinds of keys cannot meet. */
    struct {
        char word[sizeof "masked"];
        struct digest digest;
    } masked = {"masked", hasher_finish(&hasher)};
    job->masked_key = key_of(job, bytes_of(&masked, sizeof masked));
    job->tokens = tokens_join(pool, &tokens, error);
    return job->tokens != NULL;
}

bool ptxas_make_keys(struct pool *pool, struct job *job, struct error *error) {
    struct pool scratch = {0};
    struct bytes text;
    bool made = read_input(&scratch, job, &text, error);
    if (made) {
        job->key = key_of(job, text);
        made = make_masked_key(pool, job, text, error);
    }
    pool_free(&scratch);
    return made;
}

bool ptxas_prepare(const struct job *job, const char *directory, struct error *error) {
    struct pool pool = {0};
    struct bytes text;
    const char *path = path_join(&pool, directory, INPUT_NAME, error);
    bool written = path && read_input(&pool, job, &text, error) && file_write(path, text, error) &&
                   job_check_key(job, key_of(job, text), error);
    pool_free(&pool);
    return written;
}

/* ptxas names only a line, of a file that the user never sees. */
static bool quote_instruction(struct pool *pool, const char *directory, struct attempt *attempt,
                              struct error *error) {
    struct bytes message = bytes_of_text(attempt->message);
    unsigned number;
    if (!text_skip_past(&message, INPUT_NAME ", line ") || !text_take_number(&message, &number))
        return true;
    struct mapping input;
    const char *path = path_join(pool, directory, INPUT_NAME, error);
    if (!path || !file_map(path, &input, error))
        return false;
    struct bytes text = input.bytes;
    while (number > 1 && text_skip_past(&text, "\n"))
        number--;
    while (text.size && is_one_of(text.data[0], " \t"))
        text = bytes_from(text, 1);
    struct bytes line;
    if (number == 1 && text_take_word(&text, "\r\n", &line))
        attempt->message = pool_format(pool, error, "%s, at: %.*s", attempt->message,
                                       (int)MIN(line.size, 100), (const char *)line.data);
    file_unmap(&input);
    return attempt->message != NULL;
}

bool ptxas_run(struct pool *pool, const struct job *job, unsigned threads,
               struct process_request request, struct attempt *attempt, struct error *error) {
    struct arch_name target = arch_name(job->target);
    const char *const fixed[] = {job->ptxas->path,
                                 "-arch",
                                 target.text,
                                 "-m64",
                                 INPUT_NAME,
                                 "-o",
                                 ATTEMPT_OUTPUT,
                                 job->mode == JOB_MEMBER ? "--compile-only" : NULL,
                                 NULL};
    string_list options;
    return split_options(pool, job, threads, &options, error) &&
           attempt_run(pool, job, fixed, &options, request, attempt, error) &&
           (attempt->end != ATTEMPT_REFUSED ||
            quote_instruction(pool, request.directory, attempt, error));
}
