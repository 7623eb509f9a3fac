/* The readers of what users type, and of the text files that they keep. */
#include "base/digest.h"
#include "base/scratch.h"
#include "base/text.h"
#include "commands/gate/baseline.h"
#include "commands/mirror/state.h"
#include "decide/requests.h"
#include "formats/records/json.h"
#include "fuzz.h"

#include <strings.h>

static bool read_requests(struct pool *pool, struct bytes text, struct buffer *written) {
    struct error *error = written->error;
    struct requests requests = {.path = "fatpatch.toml"};
    toml_table_list tables = {0};
    if (!toml_parse(pool, requests.path, text, &tables, error))
        return false;
    FOR_EACH (table, &tables) {
        if (table->is_item && !requests_take(pool, &requests, table, error))
            return false;
    }
    return requests_put(written, &requests);
}

/* That word would load the driver. */
static bool says_native(struct bytes text) {
    for (size_t at = 0; at + strlen("native") <= text.size; at++) {
        if (strncasecmp((const char *)text.data + at, "native", strlen("native")) == 0)
            return true;
    }
    return false;
}

/* What is written from a file that was read is read again, and then stays the same. */
void fuzz_toml(struct pool *pool, struct bytes data, struct error *error) {
    struct buffer first = {.pool = pool, .error = error};
    struct buffer second = first;
    if (says_native(data) || !read_requests(pool, data, &first))
        return;
    REQUIRE(read_requests(pool, buffer_bytes(&first), &second), error);
    REQUIRE(bytes_equal(buffer_bytes(&first), buffer_bytes(&second)), error);
}

void fuzz_baseline(struct pool *pool, struct bytes data, struct error *error) {
    struct baseline baseline = {0};
    struct baseline again = {0};
    struct bytes first;
    struct bytes second;
    baseline_take_over(data, &(struct baseline){0}, error);
    if (!baseline_parse(pool, data, &baseline, error))
        return;
    REQUIRE(baseline_format(pool, &baseline, &first, error), error);
    REQUIRE(baseline_parse(pool, first, &again, error), error);
    REQUIRE(baseline_format(pool, &again, &second, error) && bytes_equal(first, second), error);
}

static bool read_state(const char *path, struct bytes text, struct buffer *written) {
    struct state state = {0};
    REQUIRE(file_write(path, text, written->error), written->error);
    bool is_read = state_read(&state, path, written->error);
    if (is_read)
        state_format(&state, written);
    pool_free(&state.pool);
    return is_read;
}

/* The input lacks the last line, whose hash no fuzzer would find. */
void fuzz_mirror_state(struct pool *pool, struct bytes data, struct error *error) {
    struct buffer sealed = {.pool = pool, .error = error};
    struct buffer first = sealed;
    struct buffer second = sealed;
    struct digest digest = digest_of(data);
    struct scratch scratch;
    buffer_append(&sealed, data);
    buffer_format(&sealed, "sha256\t%s\n", digest_hex(&digest).text);
    REQUIRE(scratch_create(pool, &scratch, error), error);
    const char *path = pool_format(pool, error, "%s/state", scratch.path);
    if (read_state(path, buffer_bytes(&sealed), &first)) {
        REQUIRE(read_state(path, buffer_bytes(&first), &second), error);
        REQUIRE(bytes_equal(buffer_bytes(&first), buffer_bytes(&second)), error);
    }
    scratch_remove(&scratch);
}

struct members {
    struct bytes text;
    size_t count;
};

static bool count_member(void *context, struct bytes name, struct bytes value,
                         struct error *error) {
    struct members *members = context;
    REQUIRE(name.size < members->text.size && value.data > members->text.data, error);
    REQUIRE(value.data + value.size <= members->text.data + members->text.size, error);
    members->count++;
    return true;
}

/* Jansson is the judge. It keeps one member for a name that is repeated. */
void fuzz_json_members(struct pool *pool, struct bytes data, struct error *error) {
    (void)pool;
    struct members members = {.text = data};
    json_t *object = data.size ? json_loadb((const char *)data.data, data.size, 0, NULL) : NULL;
    bool is_read = json_for_each_member(data, count_member, &members, error);
    REQUIRE(!json_is_object(object) || (is_read && members.count >= json_object_size(object)),
            error);
    json_decref(object);
}

void fuzz_gpu_names(struct pool *pool, struct bytes data, struct error *error) {
    struct targets targets = {0};
    struct targets again = {0};
    const char *text = pool_copy(pool, data, error);
    REQUIRE(text, error);
    fatbin_driver_from_text(text);
    targets_is_name(text);
    if (says_native(data) || !targets_parse(pool, text, &targets, error))
        return;
    const char *first = targets_text(pool, &targets.gpus, error);
    REQUIRE(first && targets_parse(pool, first, &again, error), error);
    REQUIRE(strcmp(first, targets_text(pool, &again.gpus, error)) == 0, error);
}
