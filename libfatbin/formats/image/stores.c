#include "formats/image/stores.h"

#include "base/path.h"
#include "base/text.h"
#include "formats/records/archive_records.h"
#include "formats/records/installation.h"
#include "sidecar/activation.h"
#include "sidecar/preload.h"

#define PRELOAD_DIRECTORY "etc"
#define PRELOAD PRELOAD_DIRECTORY "/ld.so.preload"
#define PRELOAD_SEPARATORS ": \t\n"

size_t image_store_length(const char *name) {
    for (const char *at = name; (at = strstr(at, SIDECAR_DIRECTORY)); at++) {
        const char *end = at + strlen(SIDECAR_DIRECTORY);
        if ((at == name || at[-1] == '/') && (!*end || *end == '/'))
            return (size_t)(end - name);
    }
    return 0;
}

bool image_store_owns(const char *name) {
    return image_store_length(name) || strcmp(name, PRELOAD) == 0 || activation_owns(name);
}

static struct sidecar *add_store(struct node *file_system, struct bytes path, struct error *error) {
    struct pool *pool = &file_system->input->pool;
    struct sidecar *store = POOL_NEW(pool, struct sidecar, 1, error);
    if (store)
        *store = (struct sidecar){
            pool_copy(pool, path, error),
            pool_copy(pool, bytes_of(path.data, path.size - strlen(SIDECAR_DIRECTORY)), error),
            .is_in_image = true, .may_be_written = true};
    return store && store->path && store->root &&
                   VECTOR_PUSH(pool, error, &file_system->image.stores, store)
               ? store
               : NULL;
}

/* Their members come first, and together. */
static bool open_stores(struct node *file_system, struct error *error) {
    struct sidecar *store = NULL;
    FOR_EACH (member, &file_system->members) {
        struct bytes path = bytes_of(member->name, image_store_length(member->name));
        if (!path.size)
            break;
        if (!member->content)
            continue;
        if ((!store || !text_is(path, store->path)) &&
            !(store = add_store(file_system, path, error)))
            return false;
        if (member->name[path.size] && sidecar_is_entry_name(member->name + path.size + 1) &&
            !sidecar_add_entry(&file_system->input->pool, store, member->name,
                               (struct mapping){.bytes = member->content->bytes}, error))
            return false;
    }
    return file_system->image.has_opened_stores = true;
}

bool image_store_find(struct node *file_system, const char *name, bool makes,
                      struct sidecar **store, struct error *error) {
    *store = NULL;
    if (!file_system->image.has_opened_stores && !open_stores(file_system, error))
        return false;
    FOR_EACH (each, &file_system->image.stores) {
        if (text_starts_with(name, (*each)->root) &&
            (!*store || strlen((*each)->root) > strlen((*store)->root)))
            *store = *each;
    }
    return *store || !makes ||
           (*store = add_store(file_system, bytes_of_text(SIDECAR_DIRECTORY), error));
}

enum way {
    WAY_NONE, /* The store is an environment's own, or the image is not a root. */
    WAY_PYTHON,
    WAY_PRELOAD,
};

static enum way way_of(const struct node *file_system, const struct sidecar *store) {
    const struct member *etc = archive_find_member(file_system, PRELOAD_DIRECTORY);
    if (store->root[0])
        return WAY_NONE;
    for (const char *const *marker = environment_markers; *marker; marker++) {
        if (!file_system->image.is_container && archive_find_member(file_system, *marker))
            return WAY_PYTHON;
    }
    return file_system->image.is_container || etc ? WAY_PRELOAD : WAY_NONE;
}

static struct bytes content_of(const struct member *member) {
    return member && member->content ? member->content->bytes : bytes_of_text("");
}

/* Finds the word of /etc/ld.so.preload that names our library, also as earlier releases wrote it.
 */
static bool find_own_word(struct bytes text, struct bytes *word) {
    static const char *const names[] = {
        PRELOAD_PATH("$PLATFORM"),     PRELOAD_PATH("x86_64"),         PRELOAD_PATH("aarch64"),
        "/fatpatch-sidecar-x86_64.so", "/fatpatch-sidecar-aarch64.so",
    };
    for (struct bytes line; text_take_word(&text, "\n", &line);) {
        line.size = bytes_find(line, 0, bytes_of_text("#"));
        while (text_take_word(&line, PRELOAD_SEPARATORS, word)) {
            struct bytes rest = *word;
            if (!text_take(&rest, "/" SIDECAR_DIRECTORY))
                continue;
            for (size_t i = 0; i < COUNT_OF(names); i++) {
                if (text_is(rest, names[i]))
                    return true;
            }
        }
    }
    return false;
}

static bool lies_in(const struct member *member, const struct sidecar *store) {
    return text_is(bytes_of(member->name, image_store_length(member->name)), store->path);
}

bool image_store_needs_renewal(const struct node *file_system, const struct sidecar *store) {
    const char *system = file_system->image.system;
    FOR_EACH (member, &file_system->members) {
        if (system && lies_in(member, store) && strstr(path_name(member->name), system) &&
            activation_is_outdated(member->name, content_of(member)))
            return true;
    }
    return false;
}

bool image_store_is_loaded(const struct node *file_system, const struct sidecar *store) {
    enum way way = way_of(file_system, store);
    bool has_library = false;
    struct bytes word;
    bool is_named = way == WAY_NONE ||
                    find_own_word(content_of(archive_find_member(file_system, PRELOAD)), &word);
    FOR_EACH (member, &file_system->members) {
        has_library |=
            text_starts_with(member->name, store->path) && text_ends_with(member->name, ".so");
        is_named |= way == WAY_PYTHON && activation_owns(member->name);
    }
    return has_library && is_named;
}

/* A layer need not list its directories. */
static bool make_directory(struct node *file_system, const char *name, struct error *error) {
    struct member *old = archive_find_member(file_system, name);
    if (old && !old->is_directory)
        return FAIL_WITH(error, FATBIN_ERROR_UNSUPPORTED, "name a store with --sidecar-dir",
                         "its /%s is not a directory", name);
    return old || VECTOR_PUSH(&file_system->input->pool, error, &file_system->members,
                              (struct member){name, name, .is_directory = true, .is_added = true,
                                              .fate = MEMBER_CHANGES});
}

static bool make_parents(struct node *file_system, const char *name, struct error *error) {
    size_t length = image_store_length(name);
    const char *slash = length ? name + length : strrchr(name, '/');
    for (; slash; slash = strchr(slash + 1, '/')) {
        const char *directory =
            pool_copy(&file_system->input->pool, bytes_of(name, (size_t)(slash - name)), error);
        if (!directory || !make_directory(file_system, directory, error))
            return false;
    }
    return true;
}

/* The content must last as long as the input. */
static struct member *put(struct node *file_system, const char *name, struct bytes content,
                          struct error *error) {
    struct pool *pool = &file_system->input->pool;
    if (!make_parents(file_system, name, error))
        return NULL;
    struct member *member = archive_find_member(file_system, name);
    if (member && !member->is_added && !member->content) {
        (void)FAIL_WITH(error, FATBIN_ERROR_UNSUPPORTED, "name a store with --sidecar-dir",
                        "its /%s is not a plain file", name);
        return NULL;
    }
    if (member && bytes_equal(content_of(member), content))
        return member;
    if (!member && !VECTOR_PUSH(pool, error, &file_system->members,
                                (struct member){name, name, .is_file = true, .is_added = true}))
        return NULL;
    member = member ? member : &file_system->members.items[file_system->members.count - 1];
    member_change(member, content, digest_of(content));
    return member;
}

bool image_store_add(struct node *file_system, const char *path, struct blob *content,
                     struct error *error) {
    struct member *member = content ? put(file_system, path, content->bytes, error) : NULL;
    if (member && member->new_content.data == content->bytes.data) {
        /* A damaged entry of that name is read no more. */
        blob_release(&member->content);
        member->content = blob_hold(content);
    }
    blob_release(&content);
    return member != NULL;
}

static bool has_file_named(const struct node *file_system, const char *glob) {
    FOR_EACH (member, &file_system->members) {
        if (member->fate != MEMBER_GOES && name_matches(path_name(member->name), glob))
            return true;
    }
    return false;
}

/* Only a 32-bit loader needs $PLATFORM, for which a sandbox such as gVisor may give no value. */
static const char *platform_of(const struct node *file_system) {
    if (has_file_named(file_system, "ld-linux.so.?") ||
        has_file_named(file_system, "ld-linux-armhf.so.3"))
        return "$PLATFORM";
    return file_system->image.system;
}

/* All that is not our own word stays as it is. */
static bool update_preload(struct node *file_system, bool is_named, struct error *error) {
    struct member *old = archive_find_member(file_system, PRELOAD);
    struct buffer text = {.pool = &file_system->input->pool, .error = error};
    struct bytes rest = content_of(old);
    struct bytes word;
    bool was_named = find_own_word(rest, &word);
    if (!was_named && !is_named)
        return true;
    size_t start = was_named ? (size_t)(word.data - rest.data) : rest.size;
    size_t end = was_named ? start + word.size : rest.size;
    bool starts_line = !start || rest.data[start - 1] == '\n';
    buffer_append(&text, bytes_of(rest.data, start));
    rest = bytes_of(rest.data + end, rest.size - end);
    if (!was_named && !starts_line)
        buffer_format(&text, "\n");
    if (is_named)
        buffer_format(&text, "/" SIDECAR_DIRECTORY PRELOAD_PATH("%s") "%s",
                      platform_of(file_system), was_named ? "" : "\n");
    else if (starts_line)
        text_take(&rest, "\n");
    buffer_append(&text, rest);
    if (text.failed)
        return false;
    if (text.content.count)
        return put(file_system, PRELOAD, buffer_bytes(&text), error) != NULL;
    if (old)
        old->fate = MEMBER_GOES;
    return true;
}

/* A program whose loader cannot find what a preloaded library needs does not start. */
static bool check_libdl(const struct node *file_system, struct error *error) {
    if (!has_file_named(file_system, "libc.so.6") || has_file_named(file_system, "libdl.so.2"))
        return true;
    return FAIL_WITH(error, FATBIN_ERROR_UNSUPPORTED, "add that file of glibc to the image",
                     "it has no libdl.so.2, which the sidecar library and the driver need");
}

static bool is_site_packages(const struct member *member) {
    const char *inner = strchr(member->name, '/');
    return member->is_directory && name_matches(member->name, "lib*/python*/site-packages") &&
           inner && strchr(inner + 1, '/') == strrchr(inner, '/');
}

static bool list_files(struct node *file_system, const struct sidecar *store, enum way way,
                       activation_list *files, struct error *error) {
    struct pool *pool = &file_system->input->pool;
    if (!activation_list_libraries(pool, store, file_system->image.system, files, error))
        return false;
    FOR_EACH (member, &file_system->members) {
        if (way == WAY_PYTHON && is_site_packages(member) &&
            !activation_list_site(pool, member->name, member->name, files, error))
            return false;
    }
    return true;
}

static bool activate(struct node *file_system, const struct sidecar *store, struct error *error) {
    static const char *const notes[] = {
        [WAY_NONE] = "once it is mounted, start programs with 'fatpatch run' and its store",
        [WAY_PYTHON] = "its Python now uses the sidecar store",
        [WAY_PRELOAD] = "its programs now use the sidecar store, through /" PRELOAD,
    };
    enum way way = way_of(file_system, store);
    activation_list files = {0};
    if (!list_files(file_system, store, way, &files, error))
        return false;
    FOR_EACH (file, &files) {
        struct bytes old = content_of(archive_find_member(file_system, file->path));
        if (old.size && !activation_made(file->path, old))
            return activation_refuse(file->path, error);
        if (!put(file_system, file->path, file->content, error))
            return false;
    }
    if (way == WAY_PRELOAD &&
        (!check_libdl(file_system, error) || !update_preload(file_system, true, error)))
        return false;
    return store->root[0] || node_add_note(file_system, notes[way], error);
}

/* An environment that lies deeper in the image has a store of its own. */
static bool is_in_site_of(const struct member *member, const struct sidecar *store) {
    if (!text_starts_with(member->name, store->root))
        return false;
    const char *inner = member->name + strlen(store->root);
    size_t depth = 0;
    for (const char *at = inner; *at; at++)
        depth += *at == '/';
    return name_matches(inner, "lib*/python*/site-packages/*") &&
           depth == (strstr(inner, "/__pycache__/") ? 4 : 3);
}

static bool is_dropped(const struct member *member, const struct sidecar *store, bool is_empty) {
    if (!member->content)
        return false;
    if (!lies_in(member, store))
        return is_empty && activation_owns(member->name) && is_in_site_of(member, store) &&
               activation_made(member->name, content_of(member));
    FOR_EACH (file, &store->files) {
        if (strcmp(member->name, file->path) == 0)
            return !file->users;
        if (sidecar_is_stamp_of(member->name, file->path))
            return !file->users && !member->size;
    }
    return is_empty && activation_made(member->name, content_of(member));
}

static bool lies_under(const struct member *member, const struct member *directory) {
    return text_starts_with(member->name, directory->name) &&
           member->name[strlen(directory->name)] == '/';
}

static bool loses_a_file(const struct node *file_system, const struct member *directory) {
    FOR_EACH (member, &file_system->members) {
        if (member->fate == MEMBER_GOES && lies_under(member, directory))
            return true;
    }
    return false;
}

/* A directory that was empty before is someone else's, and keeps those around it. */
static bool is_emptied(const struct node *file_system, const struct member *directory) {
    FOR_EACH (member, &file_system->members) {
        if (member->fate == MEMBER_GOES || !lies_under(member, directory))
            continue;
        if (!member->is_directory || !loses_a_file(file_system, member))
            return false;
    }
    return loses_a_file(file_system, directory);
}

bool image_store_finish(struct node *file_system, struct sidecar *store, struct error *error) {
    bool is_empty = !store->has_gained;
    FOR_EACH (file, &store->files)
        is_empty &= !file->users;
    FOR_EACH (member, &file_system->members) {
        if (member->fate == MEMBER_STAYS && is_dropped(member, store, is_empty))
            member->fate = MEMBER_GOES;
    }
    if (!is_empty)
        return activate(file_system, store, error);
    FOR_EACH (member, &file_system->members) {
        if (member->is_directory && lies_in(member, store) && is_emptied(file_system, member))
            member->fate = MEMBER_GOES;
    }
    return store->root[0] || update_preload(file_system, false, error);
}
