#include "commands/mirror/pins.h"

#include "base/path.h"
#include "base/text.h"
#include "commands/mirror/naming.h"
#include "formats/conda_spec.h"
#include "formats/packages.h"

struct build {
    const char *version;
    const char *original;
    const char *patched; /* The newest; NULL if there is none. */
};

typedef VECTOR(struct build) build_list;

static bool split_copy(struct pool *pool, const char *file_name, struct conda_name *name,
                       struct error *error) {
    char *text = pool_copy(pool, bytes_of_text(file_name), error);
    return text && (conda_split_name(text, name) ||
                    FAIL_DAMAGED(error, "%s is no package's name", file_name));
}

/* The first round finds the names that have a patched build, and the second all builds of those. */
static bool add_build(struct pins *pins, const struct mirrored *package, int round,
                      struct error *error) {
    const struct revision *newest =
        package->listing == LISTING_OFFERED ? newest_revision(package) : NULL;
    build_list *builds = table_get_text(&pins->builds, package->project);
    if (!newest || (round ? !builds : builds || !newest->number))
        return true;
    if (!round)
        return (builds = POOL_NEW(pins->pool, build_list, 1, error)) &&
               table_put_text(pins->pool, &pins->builds, package->project, builds, error);
    struct conda_name original;
    struct conda_name patched;
    return split_copy(pins->pool, package->name, &original, error) &&
           split_copy(pins->pool, newest->name, &patched, error) &&
           VECTOR_PUSH(pins->pool, error, builds,
                       (struct build){original.version, original.build,
                                      newest->number ? patched.build : NULL});
}

bool pins_start(struct pins *pins, const struct state *state, const struct folder *folder,
                struct error *error) {
    for (int round = 0; round < 2; round++) {
        FOR_EACH (each, &state->folders) {
            bool is_near = *each == folder || strcmp((*each)->name, "noarch") == 0;
            if (!(*each)->is_conda || (!is_near && strcmp(folder->name, "noarch") != 0))
                continue;
            FOR_EACH (package, &(*each)->packages) {
                if (!add_build(pins, *package, round, error))
                    return false;
            }
        }
    }
    return true;
}

/* Puts a star where the mark is in the build string. */
static const char *add_star(struct pool *pool, const char *glob, const char *build,
                            struct error *error) {
    size_t place = naming_place_of_mark(build);
    const char *head = pool_copy(pool, bytes_of(build, place), error);
    char *start = head ? pool_copy(pool, bytes_of_text(glob), error) : NULL;
    for (size_t length = strlen(glob) + 1; start && length--;) {
        start[length] = 0;
        if (name_matches(head, start) && name_matches(build + place, glob + length))
            return pool_format(pool, error, "%s*%s", start, glob + length);
    }
    return start ? glob : NULL;
}

/* To conda, 1.0 and 1.0.0 are one version. */
static bool may_have_version(const struct build *build, const char *version) {
    size_t common = MIN(strlen(version), strlen(build->version));
    const char *rest = version[common] ? version + common : build->version + common;
    return !text_is_made_of(version, "_.+!") ||
           (strncmp(version, build->version, common) == 0 &&
            (!rest[0] || (rest[0] == '.' && !rest[strspn(rest, ".0")])));
}

/* The pin must go on matching the original and each revision, since a machine's driver decides
 * between them. Where a star would let another build in, or a long name has lost its middle, a pin
 * that names one build becomes a regular expression. */
static const char *widen_glob(struct pool *pool, const build_list *builds, const char *version,
                              const char *glob, struct error *error) {
    const char *wide = glob;
    bool fits = true;
    FOR_EACH (build, builds) {
        if (!build->patched || !may_have_version(build, version) ||
            !name_matches(build->original, glob))
            continue;
        if (!name_matches(build->patched, wide) &&
            !(wide = add_star(pool, wide, build->original, error)))
            return NULL;
        fits &= name_matches(build->patched, wide);
    }
    FOR_EACH (build, builds) {
        fits &= !may_have_version(build, version) || !name_matches(build->original, wide) ||
                name_matches(build->original, glob);
    }
    if (fits)
        return wide;
    return strchr(glob, '*') ? glob : naming_pattern(pool, glob, error);
}

static const char *widen(struct pool *pool, const build_list *builds, const char *specification,
                         struct error *error) {
    struct conda_spec spec = conda_spec_split(specification);
    text_take(&spec.version, "==");
    const char *glob = pool_copy(pool, spec.build, error);
    const char *version =
        glob ? pool_copy(pool, spec.version.size ? spec.version : bytes_of_text("*"), error) : NULL;
    if (!version)
        return NULL;
    if (!glob[0] || !text_is_made_of(glob, "_.+*"))
        return specification;
    const char *wide = widen_glob(pool, builds, version, glob, error);
    return wide ? conda_spec_replace(pool, &spec, spec.build, wide, error) : NULL;
}

const char *pins_widen(void *context, const char *specification, struct error *error) {
    struct pins *pins = context;
    const build_list *builds = table_get(&pins->builds, conda_spec_split(specification).name);
    if (!builds)
        return specification;
    const char *wide = table_get(&pins->widened, bytes_of_text(specification));
    if (wide)
        return wide;
    const char *key = pool_copy(pins->pool, bytes_of_text(specification), error);
    wide = key ? widen(pins->pool, builds, key, error) : NULL;
    return wide && table_put_text(pins->pool, &pins->widened, key, wide, error) ? wide : NULL;
}
