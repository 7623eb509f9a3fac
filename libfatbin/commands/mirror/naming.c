#include "commands/mirror/naming.h"

#include "formats/packages.h"

#include <stdio.h>

/* Clients compare the digits as text, so they have one width. */
#define MARK "fatpatch%03u"
enum {
    LAST_REVISION = 999,
    MARK_LENGTH = sizeof "_fatpatch001" - 1,
    HASH_LENGTH = 7,
};

struct parts {
    struct wheel_name wheel;
    struct conda_name conda;
};

static bool split(struct pool *pool, const struct mirrored *package, struct parts *parts,
                  struct error *error) {
    char *text = pool_copy(pool, bytes_of_text(package->name), error);
    return text && ((package->folder->is_conda ? conda_split_name(text, &parts->conda)
                                               : wheel_split_name(text, &parts->wheel)) ||
                    FAIL_DAMAGED(error, "%s is no package's name", package->name));
}

bool naming_describe(struct pool *pool, struct mirrored *package, struct error *error) {
    struct parts parts;
    if (!split(pool, package, &parts, error))
        return false;
    if (package->folder->is_conda) {
        package->project = parts.conda.name;
        return true;
    }
    package->variant_of = parts.wheel.label[0] ? parts.wheel.version : NULL;
    package->project = wheel_project_name(pool, parts.wheel.distribution, error);
    return package->project != NULL;
}

size_t naming_place_of_mark(const char *build) {
    const char *last = strrchr(build, '_');
    return last ? (size_t)(last - build) : strlen(build);
}

/* A revision's build string is the head, the hash, the mark and the tail. Only one that would be
 * too long has a hash, which stands for what lay between the head and the tail. */
struct marking {
    int head_length;
    int tail_start;
    char hash[sizeof "_h" + HASH_LENGTH];
};

static struct marking marking_of(const char *build) {
    int length = (int)strlen(build);
    int place = (int)naming_place_of_mark(build);
    struct marking marking = {place, place, ""};
    if (length + MARK_LENGTH <= CONDA_BUILD_LIMIT)
        return marking;
    struct digest digest = digest_of(bytes_of_text(build));
    int room = CONDA_BUILD_LIMIT - MARK_LENGTH - (int)(sizeof marking.hash - 1);
    snprintf(marking.hash, sizeof marking.hash, "_h%.*s", HASH_LENGTH, digest_hex(&digest).text);
    marking.tail_start = MAX(place, length - room / 2);
    marking.head_length = room - (length - marking.tail_start);
    return marking;
}

/* libmamba takes neither an alternative nor a class of characters here. */
const char *naming_pattern(struct pool *pool, const char *build, struct error *error) {
    struct marking marking = marking_of(build);
    struct buffer text = {.pool = pool, .error = error};
    buffer_format(&text, "^%.*s", marking.head_length, build);
    if (marking.hash[0])
        buffer_format(&text, "(%.*s)?(%s)?", marking.tail_start - marking.head_length,
                      build + marking.head_length, marking.hash);
    buffer_format(&text, "(_fatpatch...)?%s$", build + marking.tail_start);
    FOR_EACH (character, &text.content)
        *character = *character == '+' ? '.' : *character;
    return text.failed ? NULL : buffer_text(&text);
}

static const char *revision_name(struct pool *pool, const struct mirrored *package, unsigned number,
                                 const char *label, struct error *error) {
    struct parts parts;
    if (!split(pool, package, &parts, error))
        return NULL;
    if (package->folder->is_conda) {
        const struct conda_name *name = &parts.conda;
        struct marking marking = marking_of(name->build);
        return pool_format(pool, error, "%s-%s-%.*s%s_" MARK "%s%s", name->name, name->version,
                           marking.head_length, name->build, marking.hash, number,
                           name->build + marking.tail_start, name->extension);
    }
    parts.wheel.label = label;
    parts.wheel.build =
        pool_format(pool, error, "%s" MARK, parts.wheel.build[0] ? parts.wheel.build : "0", number);
    return parts.wheel.build ? wheel_file_name(pool, &parts.wheel, error) : NULL;
}

bool naming_next_revision(struct mirror_directory *output, const struct mirrored *package,
                          const char *label, struct revision *next, struct error *error) {
    struct pool *pool = &output->state.pool;
    size_t count = package->revisions.count;
    *next = (struct revision){.number = count ? package->revisions.items[count - 1].number : 0};
    while (next->number < LAST_REVISION) {
        next->name = revision_name(pool, package, ++next->number, label, error);
        const char *path =
            next->name ? mirror_path(pool, output, package->folder, next->name, error) : NULL;
        if (!path)
            return false;
        if (!table_get_text(&package->folder->given_names, next->name) &&
            !table_get_text(&package->folder->by_name, next->name) &&
            file_link_info(path).kind == FILE_MISSING)
            return table_put_text(pool, &package->folder->given_names, next->name, package, error);
    }
    return FAIL_WITH(error, FATBIN_ERROR_UNSUPPORTED, "make a new mirror in another directory",
                     "it has had %d revisions, which is fatpatch's limit", LAST_REVISION);
}
