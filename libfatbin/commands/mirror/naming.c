#include "commands/mirror/naming.h"

#include "formats/packages.h"

/* Clients compare the digits as text, so they have one width. */
#define MARK "fatpatch%03u"
enum {
    LAST_REVISION = 999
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

const char *naming_project(struct pool *pool, const struct mirrored *package, struct error *error) {
    struct parts parts;
    return !split(pool, package, &parts, error) ? NULL
           : package->folder->is_conda          ? parts.conda.name
                                       : wheel_project_name(pool, parts.wheel.distribution, error);
}

size_t naming_place_of_mark(const char *build) {
    const char *last = strrchr(build, '_');
    return last ? (size_t)(last - build) : strlen(build);
}

static const char *revision_name(struct pool *pool, const struct mirrored *package, unsigned number,
                                 struct error *error) {
    struct parts parts;
    if (!split(pool, package, &parts, error))
        return NULL;
    if (package->folder->is_conda) {
        const struct conda_name *name = &parts.conda;
        size_t place = naming_place_of_mark(name->build);
        return pool_format(pool, error, "%s-%s-%.*s_" MARK "%s%s", name->name, name->version,
                           (int)place, name->build, number, name->build + place, name->extension);
    }
    parts.wheel.build =
        pool_format(pool, error, "%s" MARK, parts.wheel.build[0] ? parts.wheel.build : "0", number);
    return parts.wheel.build ? wheel_file_name(pool, &parts.wheel, error) : NULL;
}

bool naming_next_revision(struct mirror_directory *output, const struct mirrored *package,
                          struct revision *next, struct error *error) {
    struct pool *pool = &output->state.pool;
    size_t count = package->revisions.count;
    *next = (struct revision){.number = count ? package->revisions.items[count - 1].number : 0};
    while (next->number < LAST_REVISION) {
        next->name = revision_name(pool, package, ++next->number, error);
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
