#include "commands/mirror/state.h"

#include "base/text.h"

#include <inttypes.h>
#include <stdlib.h>

#define MAGIC "fatpatch-mirror\t"
#define LAST_LINE "sha256\t"

enum {
    VERSION = 2,
    LAST_LINE_SIZE = sizeof LAST_LINE + (size_t)2 * DIGEST_SIZE,
    FIELD_LIMIT = 11,
};

static const char *const listings[] = {"offered", "dropped", "withdrawn"};

bool state_takes_name(const char *name) {
    return name[0] && name[0] != '.' && text_is_made_of(name, "_.+!-");
}

struct folder *state_folder(struct state *state, const char *name, struct error *error) {
    FOR_EACH (known, &state->folders) {
        if (strcmp((*known)->name, name) == 0)
            return *known;
    }
    struct folder *folder = POOL_NEW(&state->pool, struct folder, 1, error);
    if (!folder || !VECTOR_PUSH(&state->pool, error, &state->folders, folder))
        return NULL;
    *folder = (struct folder){name, .is_conda = strcmp(name, WHEEL_FOLDER) != 0};
    return folder;
}

struct mirrored *state_package(struct state *state, struct folder *folder, const char *name,
                               struct error *error) {
    struct mirrored *package = table_get_text(&folder->by_name, name);
    if (package || !(package = POOL_NEW(&state->pool, struct mirrored, 1, error)))
        return package;
    *package = (struct mirrored){folder,
                                 name,
                                 .reader = NO_VALUE,
                                 .options = NO_VALUE,
                                 .results = NO_VALUE,
                                 .metadata_sha256 = NO_VALUE,
                                 .requires_python = NO_VALUE};
    return VECTOR_PUSH(&state->pool, error, &folder->packages, package) &&
                   table_put_text(&state->pool, &folder->by_name, name, package, error)
               ? package
               : NULL;
}

const struct revision *newest_revision(const struct mirrored *package) {
    for (size_t i = package->revisions.count; i--;) {
        if (package->revisions.items[i].is_present)
            return &package->revisions.items[i];
    }
    return NULL;
}

bool revision_list_gpus(struct pool *pool, const struct revision *file, arch_list *gpus,
                        struct error *error) {
    struct bytes rest = bytes_of_text(file->gpus);
    for (struct arch gpu; text_skip_past(&rest, "sm_") && arch_take(&rest, &gpu);) {
        if (!VECTOR_PUSH(pool, error, gpus, gpu))
            return false;
    }
    return true;
}

int64_t revision_upload_time(const struct revision *file, struct stamp source, int64_t now) {
    return MAX(file->number ? now : MIN(source.modified_ns / NS_PER_SECOND, now), 0);
}

static bool fail_damaged(struct error *error) {
    return FAIL_WITH(error, FATBIN_ERROR_DAMAGED,
                     "restore it from a backup, or make a new mirror in another directory",
                     "it was cut short or changed");
}

static struct stamp read_stamp(char **fields) {
    return (struct stamp){strtoull(fields[0], NULL, 10), strtoll(fields[1], NULL, 10)};
}

/* The folder and the package that the next line belongs to. */
struct place {
    unsigned version;
    struct folder *folder;
    struct mirrored *package;
};

static bool read_file(struct state *state, char **fields, const struct place *place,
                      struct error *error) {
    struct revision file = {fields[1],
                            (unsigned)strtoul(fields[2], NULL, 10),
                            read_stamp(fields + 3),
                            fields[5],
                            fields[6],
                            .gpus = NO_VALUE};
    if (place->version == 1) {
        file.published = revision_upload_time(&file, place->package->source_stamp,
                                              file.stamp.modified_ns / NS_PER_SECOND);
    } else {
        file.published = strtoll(fields[7], NULL, 10);
        file.cuda_major = (unsigned)strtoul(fields[8], NULL, 10);
        file.gpus = fields[9];
        file.is_deleted = strcmp(fields[10], "deleted") == 0;
    }
    return VECTOR_PUSH(&state->pool, error, &place->package->revisions, file) &&
           (!file.number || table_put_text(&state->pool, &place->folder->given_names, file.name,
                                           place->package, error));
}

static bool read_package(struct state *state, char **fields, struct place *place,
                         struct error *error) {
    struct mirrored *package = place->package =
        state_package(state, place->folder, fields[1], error);
    if (!package)
        return false;
    *package = (struct mirrored){
        place->folder, fields[1], read_stamp(fields + 2),      fields[4], fields[5],
        fields[6],     fields[7], .requires_python = fields[8]};
    for (size_t i = 0; place->version > 1 && i < COUNT_OF(listings); i++) {
        if (strcmp(fields[9], listings[i]) == 0)
            package->listing = (enum listing)i;
    }
    return true;
}

static bool read_line(struct state *state, char **fields, size_t count, struct place *place,
                      struct error *error) {
    bool is_old = place->version == 1;
    if (count < 2 || !state_takes_name(fields[1]))
        return fail_damaged(error);
    if (count == 2 && strcmp(fields[0], "folder") == 0) {
        place->folder = state_folder(state, fields[1], error);
        place->package = NULL;
        return place->folder != NULL;
    }
    if (count == (is_old ? 7 : 11) && strcmp(fields[0], "file") == 0 && place->package)
        return read_file(state, fields, place, error);
    if (count == (is_old ? 9 : 10) && strcmp(fields[0], "package") == 0 && place->folder)
        return read_package(state, fields, place, error);
    return fail_damaged(error);
}

static bool parse(struct state *state, struct bytes text, struct error *error) {
    struct bytes rest = text;
    unsigned version;
    if (!text_take(&rest, MAGIC) || !text_take_number(&rest, &version))
        return fail_damaged(error);
    if (version > VERSION)
        return FAIL_WITH(error, FATBIN_ERROR_UNSUPPORTED, "upgrade fatpatch",
                         "its version %u is newer than this fatpatch", version);
    if (!text_take(&rest, "\n") || rest.size < LAST_LINE_SIZE)
        return fail_damaged(error);
    struct digest digest = digest_of(bytes_of(text.data, text.size - LAST_LINE_SIZE));
    rest.size -= LAST_LINE_SIZE;
    struct bytes last = bytes_from(text, text.size - LAST_LINE_SIZE);
    if (!text_take(&last, LAST_LINE) || !text_take(&last, digest_hex(&digest).text))
        return fail_damaged(error);

    struct place place = {.version = version};
    state->is_changed = version < VERSION;
    char *next = pool_copy(&state->pool, rest, error);
    while (next && *next) {
        char *fields[FIELD_LIMIT + 1];
        size_t count = 0;
        for (char end = '\t'; end == '\t' && count < COUNT_OF(fields); next += end != 0) {
            fields[count++] = next;
            next += strcspn(next, "\t\n");
            end = *next;
            *next = 0;
        }
        if (!read_line(state, fields, count, &place, error))
            return false;
    }
    return next != NULL;
}

bool state_read(struct state *state, const char *path, struct error *error) {
    struct mapping file;
    if (!file_map(path, &file, error))
        return false;
    bool is_read = parse(state, file.bytes, error) || FAIL_IN(error, "%s", path);
    file_unmap(&file);
    return is_read;
}

static void format_package(const struct mirrored *package, struct buffer *text) {
    buffer_format(text, "package\t%s\t%" PRIu64 "\t%" PRId64 "\t%s\t%s\t%s\t%s\t%s\t%s\n",
                  package->name, package->source_stamp.size, package->source_stamp.modified_ns,
                  package->reader, package->options, package->results, package->metadata_sha256,
                  package->requires_python, listings[package->listing]);
    FOR_EACH (file, &package->revisions)
        buffer_format(text,
                      "file\t%s\t%u\t%" PRIu64 "\t%" PRId64 "\t%s\t%s\t%" PRId64 "\t%u\t%s\t%s\n",
                      file->name, file->number, file->stamp.size, file->stamp.modified_ns,
                      file->sha256, file->md5, file->published, file->cuda_major, file->gpus,
                      file->is_deleted ? "deleted" : NO_VALUE);
}

void state_format(const struct state *state, struct buffer *text) {
    buffer_format(text, MAGIC "%d\n", VERSION);
    FOR_EACH (folder, &state->folders) {
        buffer_format(text, "folder\t%s\n", (*folder)->name);
        FOR_EACH (package, &(*folder)->packages) {
            if ((*package)->revisions.count)
                format_package(*package, text);
        }
    }
    struct digest digest = digest_of(buffer_bytes(text));
    buffer_format(text, LAST_LINE "%s\n", digest_hex(&digest).text);
}
