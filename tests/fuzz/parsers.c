#include "archive/ar.h"
#include "archive/pyinstaller.h"
#include "archive/tar.h"
#include "base/limits.h"
#include "base/system.h"
#include "compile/cache_archive.h"
#include "compile/options.h"
#include "fatbin/cubin.h"
#include "fatbin/nature.h"
#include "fatbin/payload.h"
#include "fatbin/ptx.h"
#include "fatbin/rename.h"
#include "fatbin/selection.h"
#include "formats/conda/conda.h"
#include "formats/conda_spec.h"
#include "formats/records/python_record.h"
#include "fuzz.h"
#include "object/embedded.h"
#include "rewrite/original.h"
#include "sidecar/ptx_text.h"
#include "tree/loose.h"

void fuzz_conda_spec(struct pool *pool, struct bytes data, struct error *error) {
    const char *text = pool_copy(pool, data, error);
    struct conda_spec spec = conda_spec_split(text);
    const struct bytes parts[] = {spec.name, spec.version, spec.build};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        const char *part = pool_copy(pool, parts[i], error);
        REQUIRE(strcmp(conda_spec_replace(pool, &spec, parts[i], part, error), text) == 0, error);
    }
    struct arch gpu = {.number = 80};
    json_t *record = json_pack("{s[s]}", "depends", text);
    REQUIRE(!record || (conda_record_require_cuda(record, 13, false, error) &&
                        conda_record_admit_gpus(record, &(arch_list){&gpu, 1, 0}, error)),
            error);
    json_decref(record);
}

void fuzz_fatbin(struct pool *pool, struct bytes data, struct error *error) {
    struct bytes fatbin;
    struct entry entry;
    if (!fatbin_parse(data, &fatbin, error))
        return;
    select_entry(fatbin, 120, &entry);
    select_ptx(fatbin, 35, &entry);
    struct entry_cursor entries = entries_of(fatbin);
    while (entry_take(&entries, &entry)) {
        struct ptx_header header;
        bool found;
        entry_oldest_driver(&entry);
        symbols_of_entry(pool, &entry, &(symbol_list){0}, error);
        if (entry.kind == ENTRY_PTX && payload_is_readable(&entry))
            ptx_read_header(&entry, &header, &found, error);
    }
    REQUIRE(entries.rest.size == 0, error);
}

void fuzz_ptx(struct pool *pool, struct bytes data, struct error *error) {
    string_list options = {0};
    struct bytes unknown;
    REQUIRE(options_filter(pool, data, &options, &unknown, error), error);
    FOR_EACH (option, &options)
        REQUIRE(strncmp(*option, "--", 2) == 0 && text_is_made_of(*option, "-=,_"), error);
    REQUIRE(ptx_list_symbols(pool, data, &(symbol_list){0}, error), error);

    struct ptx_header before;
    struct ptx_header after;
    if (!ptx_parse_header(data, &before))
        return;
    struct bytes edited = data;
    REQUIRE(ptx_retarget(pool, &edited, (struct arch){.number = 35}, error), error);
    REQUIRE(ptx_parse_header(edited, &after) && after.target.number == 35 &&
                after.version == before.version,
            error);
    REQUIRE(edited.size - after.target_place.size == data.size - before.target_place.size, error);
}

void fuzz_cubin(struct pool *pool, struct bytes data, struct error *error) {
    struct cubin cubin;
    cubin_cuda_major(data);
    cubin_list_symbols(pool, data, &(symbol_list){0}, error);
    if (!cubin_parse(data, &cubin, error))
        return;
    struct entry built = cubin_entry(&cubin, (struct arch){.number = cubin.gpu}, bytes_of_text(""),
                                     &(struct entry){0});
    struct buffer header = {.pool = pool, .error = error};
    entry_build_header(&header, &built);
    struct entry_cursor stored = {.rest = buffer_bytes(&header)};
    REQUIRE(entry_take(&stored, &built) && bytes_equal(built.options, cubin.compat), error);
}

/* Every token gets a longer one, and then its own again. */
void fuzz_rename(struct pool *pool, struct bytes data, struct error *error) {
    struct hasher hasher = hasher_start();
    struct tokens own;
    if (!tokens_mask(data, &hasher, &own))
        return;
    struct tokens longer = own;
    for (size_t i = 0; i < own.count; i++) {
        const char *token =
            pool_format(pool, error, "%zu_INTERNAL_%0*zu", 70 + i, (int)(60 + i), i);
        REQUIRE(token, error);
        longer.items[i] = bytes_of_text(token);
    }
    struct bytes renamed;
    if (cubin_rename(pool, data, &own, &own, &renamed))
        REQUIRE(bytes_equal(renamed, data), error);
    if (cubin_rename(pool, data, &own, &longer, &renamed))
        cubin_rename(pool, renamed, &longer, &own, &renamed);
}

void fuzz_zip(struct pool *pool, struct bytes data, struct error *error) {
    struct zip zip = {0};
    if (!zip_starts(data) || !zip_open(pool, data, &(struct budget){0}, &zip, error))
        return;
    FOR_EACH (member, &zip.members) {
        struct bytes content;

        if (zip_read(pool, member, &content, error))
            REQUIRE(content.size == member->size, error);
    }
}

static bool wants_all(void *context, const struct member *member, struct bytes bytes,
                      bool is_whole) {
    (void)context, (void)bytes, (void)is_whole;
    return member->size < MIB;
}

static bool take_as_change(void *context, struct member *member, struct error *error) {
    (void)context, (void)error;
    if (member->content)
        member_change(member, bytes_of_text("new"), digest_of(bytes_of_text("new")));
    blob_release(&member->content);
    return true;
}

/* Whatever can be read can be rewritten, and that reads itself back. */
void fuzz_tar(struct pool *pool, struct bytes data, struct error *error) {
    member_list members = {0};
    struct budget budget = {.size = LIMIT_ARCHIVE_SIZE - 16 * MIB};
    const struct fatbin_callbacks monitor = {0};
    struct unpacking unpacking = {pool,
                                  &members,
                                  &budget,
                                  .hashes = true,
                                  .monitor = &monitor,
                                  .wants = wants_all,
                                  .take = take_as_change};
    struct blob *archive = blob_copy(data, error);
    struct draft *draft = archive && tar_unpack(archive, &unpacking, error)
                              ? draft_create(system_temporary_directory(), error)
                              : NULL;
    struct tar_rewrite rewrite = {data, members.items,      members.count, NULL, 1,
                                  1,    .monitor = &monitor};
    REQUIRE(!draft || tar_rewrite(&rewrite, draft, error), error);
    draft_close(draft);
    blob_release(&archive);
}

void fuzz_program(struct pool *pool, struct bytes data, struct error *error) {
    member_list members = {0};
    struct budget budget = {.size = LIMIT_ARCHIVE_SIZE - 16 * MIB};
    const struct fatbin_callbacks monitor = {0};
    struct unpacking unpacking = {
        pool, &members, &budget, .monitor = &monitor, .wants = wants_all, .take = take_as_change};
    struct bytes payload = embedded_payload(data);
    struct bytes archive;
    REQUIRE(payload.size <= data.size && embedded_without_overlay(data).size <= data.size, error);
    if (pyinstaller_is_in(payload))
        pyinstaller_unpack(payload, &unpacking, error);
    if (zip_find_start(data, 0, &archive))
        zip_open(pool, archive, &budget, &(struct zip){0}, error);
}

/* Only a faulty index may stop the rewrite of what can be read. */
void fuzz_ar(struct pool *pool, struct bytes data, struct error *error) {
    member_list members = {0};
    struct budget budget = {0};
    const struct fatbin_callbacks monitor = {0};
    struct unpacking unpacking = {
        pool, &members, &budget, .monitor = &monitor, .wants = wants_all, .take = take_as_change};
    if (!bytes_start_with(data, bytes_of_text(AR_MAGIC))) {
        ar_list_thin(pool, data, &budget, &(thin_member_list){0}, error);
        return;
    }
    struct blob *archive = blob_copy(data, error);
    struct draft *draft = archive && ar_unpack(archive, &unpacking, error)
                              ? draft_create(system_temporary_directory(), error)
                              : NULL;
    REQUIRE(!draft || ar_rewrite(data, &members, draft, &monitor, error) ||
                error->status == FATBIN_ERROR_DAMAGED,
            error);
    draft_close(draft);
    blob_release(&archive);
}

static bool check_find(void *context, const struct loose_find *find, struct error *error) {
    const struct bytes *file = context;
    struct ptx_header header;
    struct cubin cubin;
    REQUIRE(range_fits(file->size, find->place.span.start, find->place.span.size), error);
    REQUIRE(find->kind != LOOSE_CUBIN || cubin_parse(find->content, &cubin, error), error);
    REQUIRE(find->kind != LOOSE_PTX || ptx_parse_header(find->content, &header), error);
    return true;
}

void fuzz_loose_code(struct pool *pool, struct bytes data, struct error *error) {
    (void)pool;
    loose_visit("file.ptx", data, &(uint64_t){LIMIT_LOOSE_SIZE - 16 * MIB}, check_find, &data,
                error);
}

/* A module that is cut out of a file must measure the same when a program hands it over alone. */
void fuzz_ptx_text(struct pool *pool, struct bytes data, struct error *error) {
    (void)pool;
    size_t start = ptx_text_skip_blanks((const char *)data.data, data.size);
    REQUIRE(start <= data.size, error);
    struct bytes text = bytes_from(data, start);
    if (!bytes_start_with(text, bytes_of_text(PTX_TEXT_START)))
        return;
    size_t reach;
    size_t length = ptx_text_measure((const char *)text.data, text.size, &reach);
    REQUIRE(length <= reach && reach <= text.size && !memchr(text.data, 0, reach), error);
    REQUIRE(!length || ptx_text_length((const char *)text.data, length) == length, error);
}

void fuzz_python_record(struct pool *pool, struct bytes data, struct error *error) {
    static const char place[] = "demo-1.0.dist-info/RECORD";
    struct recorded_files files = {.pool = pool};
    record_row_list before = {0};
    record_row_list after = {0};
    struct bytes updated = data;
    bool lists_any = false;
    REQUIRE(python_record_update(pool, place, &updated, &files, &lists_any, error) &&
                bytes_equal(updated, data),
            error);
    REQUIRE(recorded_add(&files, "demo/libfixture.so", (struct recorded_file){0}, error), error);
    REQUIRE(python_record_update(pool, place, &updated, &files, &lists_any, error), error);
    REQUIRE(python_record_parse(pool, data, &before, error) &&
                python_record_parse(pool, updated, &after, error),
            error);
    for (size_t i = 0; i < MIN(before.count, after.count) && before.count == after.count; i++)
        REQUIRE(strcmp(before.items[i].path, after.items[i].path) == 0, error);
}

/* index.json, paths.json and about.json, with a NUL between them. */
void fuzz_conda_metadata(struct pool *pool, struct bytes data, struct error *error) {
    static const char *const names[] = {CONDA_INDEX, CONDA_PATHS, CONDA_ABOUT};
    struct conda conda = {0};
    struct tree tree = {.options.flags = FATBIN_BUMP_BUILD_NUMBER, .description = "fuzzing"};
    struct input input = {.tree = &tree};
    struct node *node = &input.root;
    *node = (struct node){&input, .content = blob_copy(data, error), .state = &conda};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        struct bytes text = bytes_of(data.data, bytes_find(data, 0, bytes_of("", 1)));
        struct member member = {names[i], .size = text.size, .content = blob_copy(text, error)};
        REQUIRE(VECTOR_PUSH(pool, error, &node->members, member), error);
        data = bytes_from(data, text.size + 1);
    }
    if (conda_describe(node, error)) {
        REQUIRE(!strchr(node->package.stem, '/') && !strchr(conda.subdir, '/'), error);
        conda_update_info(node, &(struct recorded_files){.pool = pool}, &(member_list){0}, error);
    }
    node_release(node);
    pool_free(&input.pool);
}

/* The data is the body, since no fuzzer can guess its checksum. */
void fuzz_patch_record(struct pool *pool, struct bytes data, struct error *error) {
    struct record record;
    record_decode(pool, data, &record, error);
    struct digest checksum = digest_of(data);
    struct buffer whole = {.pool = pool, .error = error};
    buffer_append(&whole, bytes_of_text(OBJECT_RECORD_MAGIC));
    buffer_integer(&whole, 1, 8);
    buffer_integer(&whole, data.size, 8);
    buffer_append(&whole, digest_bytes(&checksum));
    buffer_append(&whole, data);
    if (!record_decode(pool, buffer_bytes(&whole), &record, error))
        return;
    struct binary binary = {.object = {.file = data, .record = bytes_of(data.data, 1)},
                            .record = record};
    enum original_state state;
    struct bytes encoded;
    REQUIRE(original_check(&binary, &state, error), error);
    REQUIRE(record_encode(pool, &record, &encoded, error) &&
                record_decode(pool, encoded, &record, error),
            error);
}

/* Past the checksum, which anyone who can write to the cache can make true. */
void fuzz_cache_entry(struct pool *pool, struct bytes data, struct error *error) {
    struct cache_value value = {0};
    cache_parse(&(struct digest){{0}}, data, &value);
    struct entry entry = {
        .flags = ENTRY_LZ4, .payload = value.compressed, .plain_size = value.plain_size};
    struct bytes plain;
    if (value.compressed.size && payload_read(pool, &entry, UINT64_MAX, &plain, error))
        fuzz_cubin(pool, plain, error);
}

void fuzz_cache_archive(struct pool *pool, struct bytes data, struct error *error) {
    (void)pool;
    struct fatbin_cache facts = {.directory = "/dev/null/cache"};
    struct cache_transfer transfer = {&facts, &(struct fatbin_callbacks){0}, .dry_run = true,
                                      .threads = 1};
    bool imported = cache_check_archives(data, error) && cache_import(&transfer, data, error);
    REQUIRE(imported ? facts.affected_size <= data.size : !facts.affected_entries, error);
}
