#include "package/archive/tar.h"

#include "base/monitor.h"
#include "base/path.h"

#include <archive.h>
#include <archive_entry.h>
#include <stdio.h>

enum {
    BLOCK_SIZE = 256 * 1024,
    /* Each zstd worker holds about 50 MB. The output is the same for any number from one up. */
    ZSTD_THREAD_LIMIT = 4,
};

/* conda's own 19 is ten times slower, and most of a CUDA library is compressed already. */
#define ZSTD_LEVEL "9"

static bool fail_reading(struct archive *archive, struct error *error) {
    const char *cause = archive_error_string(archive);
    return FAIL_DAMAGED(error, "its tar data is invalid or truncated (%s)",
                        cause ? cause : "no cause given");
}

static bool visit_entry(struct pool *pool, struct tar_member *member, string_list *names,
                        struct member_count *count, struct error *error) {
    const char *stated = archive_entry_pathname(member->entry);
    const char *target = archive_entry_hardlink(member->entry);
    if (!stated)
        return FAIL_DAMAGED(error, "a member has no name");
    if (!member_check_name(stated, error) || (target && !member_check_name(target, error)))
        return false;
    char *name = pool_copy(pool, bytes_of_text(stated), error);
    if (!name)
        return false;
    member->name = path_simplify(name);
    const char *symbolic = archive_entry_symlink(member->entry);
    char *linked = target     ? pool_copy(pool, bytes_of_text(target), error)
                   : symbolic ? pool_format(pool, error, "%s/../%s", name, symbolic)
                              : NULL;
    if ((target || symbolic) && !linked)
        return false;
    member->target = linked ? path_simplify(linked) : NULL;
    member->is_file = !target && archive_entry_filetype(member->entry) == AE_IFREG;
    member->size = (uint64_t)MAX(archive_entry_size(member->entry), 0);
    size_t name_size = strlen(stated) + strlen(target ? target : symbolic ? symbolic : "");
    return member_count_add(count, name_size, member->size, error) &&
           (!(member->is_file || member->target) || VECTOR_PUSH(pool, error, names, member->name));
}

bool tar_visit(struct bytes stored, tar_visitor visit, void *context,
               const struct fatbin_callbacks *monitor, struct error *error) {
    struct tar_member member = {.archive = archive_read_new()};
    if (!member.archive)
        return FAIL_NO_MEMORY(error);
    /* A warning from these means that libarchive would run an outside program. */
    bool sound = (archive_read_support_filter_bzip2(member.archive) == ARCHIVE_OK &&
                  archive_read_support_filter_zstd(member.archive) == ARCHIVE_OK &&
                  archive_read_support_format_tar(member.archive) == ARCHIVE_OK) ||
                 FAIL(error, FATBIN_ERROR_UNSUPPORTED, "this libarchive lacks bzip2 or zstd");
    sound = sound &&
            (archive_read_open_memory(member.archive, stored.data, stored.size) == ARCHIVE_OK ||
             fail_reading(member.archive, error));
    /* libarchive would undo any number of layers. Its last filter is the reader itself. */
    sound = sound && (archive_filter_count(member.archive) <= 2 ||
                      FAIL(error, FATBIN_ERROR_UNSUPPORTED,
                           "it is compressed twice over, which no installer reads; repack it"));
    struct pool pool = {0};
    struct member_count count = {0};
    string_list names = {0};
    /* A warning here is a name that the locale cannot show, which is passed on as it is. */
    for (int status; sound && (status = archive_read_next_header(member.archive, &member.entry)) !=
                                  ARCHIVE_EOF;)
        sound = (status == ARCHIVE_OK || status == ARCHIVE_WARN ||
                 fail_reading(member.archive, error)) &&
                monitor_continue(monitor, error) &&
                visit_entry(&pool, &member, &names, &count, error) &&
                visit(context, &member, error);
    sound = sound && member_check_distinct(&names, error);
    pool_free(&pool);
    archive_read_free(member.archive);
    return sound;
}

static bool read_blocks(const struct tar_member *member,
                        bool (*take)(void *context, struct bytes block, struct error *error),
                        void *context, struct error *error) {
    struct pool pool = {0};
    size_t room = MIN(member->size, BLOCK_SIZE) + 1;
    uint8_t *block = pool_alloc(&pool, room, 1, error);
    bool sound = block != NULL;
    for (la_ssize_t got; sound && (got = archive_read_data(member->archive, block, room)) != 0;)
        sound = got > 0 ? take(context, bytes_of(block, (size_t)got), error)
                        : fail_reading(member->archive, error);
    pool_free(&pool);
    return sound;
}

static bool give_to_sink(void *context, struct bytes block, struct error *error) {
    return member_sink_add(context, block, error);
}

bool tar_extract(const struct tar_member *member, struct member_sink *sink, struct digest *digest,
                 struct mapping *binary, struct error *error) {
    sink->stated_size = member->size;
    bool sound = read_blocks(member, give_to_sink, sink, error);
    return member_sink_finish(sink, sound, digest, binary, error) ||
           FAIL_IN(error, "the member %s", member->name);
}

struct copy {
    const struct tar_rewrite *rewrite;
    struct archive *writer;
    struct draft *draft;
    struct error *error;
    bool draft_failed;
    bool *applied; /* For each change. */
    size_t member_count;
};

static la_ssize_t write_to_draft(struct archive *writer, void *context, const void *data,
                                 size_t size) {
    (void)writer;
    struct copy *copy = context;
    copy->draft_failed =
        copy->draft_failed || !draft_append(copy->draft, bytes_of(data, size), copy->error);
    return copy->draft_failed ? -1 : (la_ssize_t)size;
}

static bool fail_writing(const struct copy *copy, struct error *error) {
    const char *cause = archive_error_string(copy->writer);
    return !copy->draft_failed && FAIL(error, FATBIN_ERROR_SYSTEM, "cannot write its tar data (%s)",
                                       cause ? cause : "no cause given");
}

static bool write_data(void *context, struct bytes data, struct error *error) {
    struct copy *copy = context;
    for (size_t size; (size = MIN(data.size, BLOCK_SIZE)); data = bytes_from(data, size)) {
        if (!monitor_continue(copy->rewrite->monitor, error))
            return false;
        if (archive_write_data(copy->writer, data.data, size) != (la_ssize_t)size)
            return fail_writing(copy, error);
    }
    return true;
}

static bool write_header(struct copy *copy, struct archive_entry *entry, struct error *error) {
    copy->member_count++;
    return archive_write_header(copy->writer, entry) >= ARCHIVE_WARN || fail_writing(copy, error);
}

static bool write_change(struct copy *copy, struct archive_entry *entry,
                         const struct tar_change *change, struct error *error) {
    copy->applied[change - copy->rewrite->changes->items] = true;
    archive_entry_set_size(entry, (la_int64_t)change->content.size);
    if (copy->rewrite->modified >= 0)
        archive_entry_set_mtime(entry, copy->rewrite->modified, 0);
    return write_header(copy, entry, error) && write_data(copy, change->content, error);
}

static const struct tar_change *change_for(const struct copy *copy,
                                           const struct tar_member *member) {
    FOR_EACH (change, copy->rewrite->changes) {
        if (member->is_file && strcmp(change->name, member->name) == 0)
            return change;
    }
    return NULL;
}

static bool copy_member(void *context, const struct tar_member *member, struct error *error) {
    struct copy *copy = context;
    const struct tar_change *change = change_for(copy, member);
    if (change)
        return write_change(copy, member->entry, change, error);
    return write_header(copy, member->entry, error) &&
           (!member->is_file || read_blocks(member, write_data, copy, error));
}

static bool add_missing(struct copy *copy, struct error *error) {
    bool added = true;
    FOR_EACH (change, copy->rewrite->changes) {
        if (!added || copy->applied[change - copy->rewrite->changes->items])
            continue;
        struct archive_entry *entry = archive_entry_new();
        if (!entry)
            return FAIL_NO_MEMORY(error);
        archive_entry_set_pathname(entry, change->name);
        archive_entry_set_mode(entry, AE_IFREG | 0644);
        added = write_change(copy, entry, change, error);
        archive_entry_free(entry);
    }
    return added;
}

/* GNU's format holds names as bytes, so the output does not depend on the locale, as pax's would.
 */
static bool open_writer(struct copy *copy, struct error *error) {
    struct archive *writer = copy->writer;
    bool bzip2 = bytes_start_with(copy->rewrite->stored, bytes_of_text("BZh"));
    if (archive_write_set_format_gnutar(writer) != ARCHIVE_OK ||
        (bzip2 ? archive_write_add_filter_bzip2 : archive_write_add_filter_zstd)(writer) !=
            ARCHIVE_OK ||
        archive_write_set_bytes_in_last_block(writer, 1) != ARCHIVE_OK)
        return fail_writing(copy, error);
    if (!bzip2) {
        char threads[16];
        snprintf(threads, sizeof threads, "%u", MIN(copy->rewrite->threads, ZSTD_THREAD_LIMIT));
        archive_write_set_filter_option(writer, "zstd", "compression-level", ZSTD_LEVEL);
        /* Before 3.6, libarchive lacks this option and is only slower. */
        archive_write_set_filter_option(writer, "zstd", "threads", threads);
    }
    return archive_write_open(writer, copy, NULL, write_to_draft, NULL) == ARCHIVE_OK ||
           fail_writing(copy, error);
}

static bool check_member(void *context, const struct tar_member *member, struct error *error) {
    struct copy *copy = context;
    const struct tar_change *change = change_for(copy, member);
    struct digest digest;
    copy->member_count--;
    return !change || (tar_extract(member, &(struct member_sink){0}, &digest, NULL, error) &&
                       (digest_is(digest, digest_bytes(&change->digest)) ||
                        FAIL_DAMAGED(error, "the member %s differs", member->name)));
}

static bool reads_back(struct copy *copy, struct error *error) {
    struct mapping written;
    if (!draft_map(copy->draft, &written, error))
        return false;
    bool sound = tar_visit(written.bytes, check_member, copy, copy->rewrite->monitor, error) &&
                 (copy->member_count == 0 || FAIL_DAMAGED(error, "members are lost"));
    file_unmap(&written);
    return sound || error_blame_output(error);
}

bool tar_rewrite(const struct tar_rewrite *rewrite, struct draft *draft, struct error *error) {
    struct pool pool = {0};
    struct copy copy = {
        .rewrite = rewrite,
        .writer = archive_write_new(),
        .draft = draft,
        .error = error,
        .applied = POOL_NEW(&pool, bool, rewrite->changes->count, error),
    };
    bool written = copy.applied && (copy.writer || FAIL_NO_MEMORY(error)) &&
                   open_writer(&copy, error) &&
                   tar_visit(rewrite->stored, copy_member, &copy, rewrite->monitor, error) &&
                   add_missing(&copy, error) &&
                   (archive_write_close(copy.writer) == ARCHIVE_OK || fail_writing(&copy, error));
    /* Freeing would otherwise pad out the unfinished member, which may be gigabytes. */
    copy.draft_failed |= !written;
    archive_write_free(copy.writer);
    written = written && reads_back(&copy, error);
    pool_free(&pool);
    return written;
}
