#include "formats/image/stores.h"

#include "base/path.h"
#include "base/system.h"
#include "base/text.h"
#include "formats/image/preloads.h"
#include "formats/records/archive_records.h"
#include "formats/records/installation.h"
#include "formats/records/provenance.h"
#include "sidecar/activation.h"
#include "sidecar/entries.h"
#include "sidecar/packs.h"
#include "sidecar/preload.h"

#define PRELOAD_DIRECTORY "etc"
#define PRELOAD PRELOAD_DIRECTORY "/ld.so.preload"
/* The glibc of Nix reads this in its place. */
#define NIX_PRELOAD PRELOAD_DIRECTORY "/ld-nix.so.preload"

/* An image may hold more packs than a process may map. */
#define COPIED_SIZE (256 * KIB)

/* A path in a store. Layers need not list their directories, so it may have no member. */
struct place {
    size_t member; /* One more than its index, or 0. */
    string_list children;
    size_t staying; /* Of those. */
    bool is_gone;
    struct place *parent;
};

struct image_store {
    struct node *file_system;
    struct table places;
};

size_t image_store_length(const char *name) {
    for (const char *at = name; (at = strstr(at, SIDECAR_DIRECTORY)); at++) {
        const char *end = at + strlen(SIDECAR_DIRECTORY);
        if ((at == name || at[-1] == '/') && (!*end || *end == '/'))
            return (size_t)(end - name);
    }
    return 0;
}

bool image_store_owns(const char *name) {
    return image_store_length(name) || strcmp(name, PRELOAD) == 0 ||
           strcmp(name, NIX_PRELOAD) == 0 || strcmp(name, PROVENANCE_NAME) == 0 ||
           activation_owns(name);
}

static struct node *file_system_of(const struct sidecar *store) {
    return ((const struct image_store *)store->state)->file_system;
}

static struct place *find_place(const struct sidecar *store, const char *name) {
    return table_get_text(&((const struct image_store *)store->state)->places, name);
}

static struct member *find_member(const struct sidecar *store, const char *name) {
    if (image_store_length(name) != strlen(store->path) || !text_starts_with(name, store->path))
        return archive_find_member(file_system_of(store), name);
    const struct place *place = find_place(store, name);
    return place && place->member ? &file_system_of(store)->members.items[place->member - 1] : NULL;
}

const struct member *image_store_member(const struct node *file_system, const char *name) {
    FOR_EACH (store, &file_system->image.stores) {
        if (find_place(*store, name))
            return find_member(*store, name);
    }
    return NULL;
}

static void set_fate(const struct sidecar *store, const struct place *place,
                     enum member_fate fate) {
    if (place->member)
        file_system_of(store)->members.items[place->member - 1].fate = fate;
}

/* Makes the places from the store down to this one, or brings them back. */
static struct place *make_place(struct sidecar *store, const char *name, struct error *error) {
    struct image_store *state = store->state;
    struct place *place = NULL;
    for (size_t end = strlen(store->path);; end += 1 + strcspn(name + end + 1, "/")) {
        struct place *parent = place;
        place = table_get(&state->places, bytes_of(name, end));
        if (!place) {
            const char *kept = pool_copy(store->pool, bytes_of(name, end), error);
            place = POOL_NEW(store->pool, struct place, 1, error);
            if (!place || !table_put_text(store->pool, &state->places, kept, place, error) ||
                (parent && !VECTOR_PUSH(store->pool, error, &parent->children, kept)))
                return NULL;
            *place = (struct place){.is_gone = true, .parent = parent};
        }
        if (place->is_gone && parent)
            parent->staying++;
        if (place->is_gone && place->member)
            set_fate(store, place,
                     state->file_system->members.items[place->member - 1].is_added ? MEMBER_CHANGES
                                                                                   : MEMBER_STAYS);
        place->is_gone = false;
        if (!name[end])
            return place;
    }
}

static struct member *add_member(struct sidecar *store, struct member member, struct error *error) {
    member_list *members = &file_system_of(store)->members;
    member.name = member.stated_name = pool_copy(store->pool, bytes_of_text(member.name), error);
    member.is_added = true;
    member.fate = MEMBER_CHANGES;
    if (!member.name || !VECTOR_PUSH(store->pool, error, members, member))
        return NULL;
    struct place *place = find_place(store, member.name);
    if (place)
        place->member = members->count;
    return &members->items[members->count - 1];
}

static bool make_parents(struct sidecar *store, const char *name, struct error *error) {
    size_t length = image_store_length(name);
    if (length && !make_place(store, name, error))
        return false;
    for (const char *slash = length ? name + length : strrchr(name, '/'); slash;
         slash = strchr(slash + 1, '/')) {
        char *directory = pool_copy(store->pool, bytes_of(name, (size_t)(slash - name)), error);
        const struct member *old = directory ? find_member(store, directory) : NULL;
        if (old && !old->is_directory)
            return FAIL_WITH(error, FATBIN_ERROR_UNSUPPORTED, "name a store with --sidecar-dir",
                             "its /%s is not a directory", directory);
        if (!directory ||
            (!old && !add_member(store, (struct member){directory, .is_directory = true}, error)))
            return false;
        pool_release(store->pool, directory);
    }
    return true;
}

static struct bytes content_of(const struct member *member) {
    bool is_there = member && member->content && member->fate != MEMBER_GOES;
    return is_there ? member->content->bytes : bytes_of_text("");
}

static bool pack_serves(const struct member *pack, unsigned gpu) {
    const struct sidecar_cubin *cubins;
    size_t count;
    bool serves = false;
    if (!pack || !pack->content || !pack_list_cubins(pack->content->bytes, &cubins, &count))
        return false;
    for (size_t i = 0; i < count; i++)
        serves |= cubins[i].gpu == gpu;
    return serves;
}

bool image_store_serves_beside(const struct node *file_system, const char *name, unsigned gpu) {
    size_t start = (size_t)(path_name(name) - name);
    bool serves = false;
    FOR_EACH (store, &file_system->image.stores) {
        const struct image_store *state = (*store)->state;
        const struct place *directory = table_get(&state->places, bytes_of(name, start - !!start));
        for (size_t i = 0; directory && i < directory->children.count; i++)
            serves |= pack_serves(find_member(*store, directory->children.items[i]), gpu);
    }
    return serves;
}

/* It takes the content over, which may be the NULL of a failure. */
static bool put(struct sidecar *store, const char *name, struct blob *content,
                struct error *error) {
    struct member *member = NULL;
    if (name && content && make_parents(store, name, error)) {
        member = find_member(store, name);
        member = member ? member : add_member(store, (struct member){name, .is_file = true}, error);
    }
    if (!member || (!member->is_added && !member->content)) {
        blob_release(&content);
        return member &&
               FAIL_WITH(error, FATBIN_ERROR_UNSUPPORTED, "name a store with --sidecar-dir",
                         "its /%s is not a plain file", name);
    }
    if (member->content && member->fate != MEMBER_GOES &&
        bytes_equal(member->content->bytes, content->bytes)) {
        blob_release(&content);
        return true;
    }
    blob_release(&member->content);
    member->content = content;
    member_change(member, content->bytes, digest_of(content->bytes));
    return true;
}

static bool list(const struct sidecar *store, struct pool *pool, const char *directory,
                 string_list *paths, struct error *error) {
    const struct place *place = find_place(store, directory);
    for (size_t i = 0; place && i < place->children.count; i++) {
        const char *child = place->children.items[i];
        if (!find_place(store, child)->is_gone && !VECTOR_PUSH(pool, error, paths, child))
            return false;
    }
    VECTOR_SORT(paths, compare_strings);
    return true;
}

static bool read(const struct sidecar *store, const char *path, struct blob **content,
                 struct error *error) {
    (void)error;
    const struct member *member = find_member(store, path);
    bool is_there = member && member->content && member->fate != MEMBER_GOES;
    *content = is_there ? blob_hold(member->content) : NULL;
    return true;
}

static struct draft *begin(struct sidecar *store, struct error *error) {
    (void)store;
    return draft_create(system_temporary_directory(), error);
}

static bool publish(struct sidecar *store, struct draft *draft, struct new_file file,
                    struct error *error) {
    struct blob *content = blob_of_draft(draft, error);
    if (content && content->bytes.size <= COPIED_SIZE) {
        struct blob *mapped = content;
        content = blob_copy(mapped->bytes, error);
        blob_release(&mapped);
    }
    return put(store, file.path, content, error);
}

/* A directory that was empty before is someone else's, and keeps those around it. */
static bool remove_file(struct sidecar *store, const char *path, struct error *error) {
    (void)error;
    struct place *place = find_place(store, path);
    while (place && !place->is_gone && !place->staying) {
        place->is_gone = true;
        set_fate(store, place, MEMBER_GOES);
        place = place->parent;
        if (place)
            place->staying--;
    }
    return true;
}

static struct sidecar *add_store(struct node *file_system, struct bytes path, struct error *error) {
    static const struct sidecar_files files = {list, read, begin, publish, remove_file};
    struct pool *pool = &file_system->input->pool;
    struct sidecar *store = POOL_NEW(pool, struct sidecar, 1, error);
    struct image_store *state = POOL_NEW(pool, struct image_store, 1, error);
    if (!store || !state)
        return NULL;
    state->file_system = file_system;
    *store = (struct sidecar){
        pool_copy(pool, path, error),
        pool_copy(pool, bytes_of(path.data, path.size - strlen(SIDECAR_DIRECTORY)), error),
        pool,
        &files,
        state,
        .is_in_image = true,
        .is_of_root = true,
        .may_be_written = true};
    if (!store->path || !store->root)
        return NULL;
    return VECTOR_PUSH(pool, error, &file_system->image.stores, store) ? store : NULL;
}

static struct sidecar *store_around(struct node *file_system, struct bytes path,
                                    struct error *error) {
    FOR_EACH (store, &file_system->image.stores) {
        if (text_is(path, (*store)->path))
            return *store;
    }
    return add_store(file_system, path, error);
}

/* Their members come first. */
static bool open_stores(struct node *file_system, struct error *error) {
    for (size_t i = 0; i < file_system->members.count; i++) {
        const char *name = file_system->members.items[i].name;
        struct bytes path = bytes_of(name, image_store_length(name));
        if (!path.size)
            break;
        struct sidecar *store = store_around(file_system, path, error);
        struct place *place = store ? make_place(store, name, error) : NULL;
        if (!place)
            return false;
        place->member = i + 1;
    }
    FOR_EACH (store, &file_system->image.stores) {
        if (!sidecar_open(*store, error) || !entries_read(*store, error))
            return false;
    }
    file_system->image.has_opened_stores = true;
    return true;
}

bool image_store_find(struct node *file_system, const char *name, bool makes,
                      struct sidecar **store, struct error *error) {
    *store = NULL;
    /* The rest of that store is still to come. */
    if (image_store_length(name))
        return true;
    if (!file_system->image.has_opened_stores && !open_stores(file_system, error))
        return false;
    FOR_EACH (each, &file_system->image.stores) {
        bool is_around = text_starts_with(name, (*each)->root) &&
                         ((*each)->is_used || image_store_has_library(*each));
        if (is_around && (!*store || strlen((*each)->root) > strlen((*store)->root)))
            *store = *each;
    }
    if (!*store && makes)
        *store = store_around(file_system, bytes_of_text(SIDECAR_DIRECTORY), error);
    return *store || !makes;
}

enum way {
    WAY_NONE, /* The store is an environment's own, or the image is not a root. */
    WAY_PYTHON,
    WAY_PRELOAD,
};

static enum way way_of(const struct sidecar *store) {
    const struct node *file_system = file_system_of(store);
    const struct member *etc = archive_find_member(file_system, PRELOAD_DIRECTORY);
    if (store->root[0])
        return WAY_NONE;
    for (const char *const *marker = environment_markers; *marker; marker++) {
        if (!file_system->image.is_container && archive_find_member(file_system, *marker))
            return WAY_PYTHON;
    }
    return file_system->image.is_container || etc ? WAY_PRELOAD : WAY_NONE;
}

static bool has_library_that(const struct sidecar *store, const char *system,
                             bool (*passes)(const char *path, struct bytes content)) {
    const struct place *place = find_place(store, store->path);
    for (size_t i = 0; place && i < place->children.count; i++) {
        const char *name = place->children.items[i];
        if (strstr(path_name(name), system) && passes(name, content_of(find_member(store, name))))
            return true;
    }
    return false;
}

bool image_store_has_library(const struct sidecar *store) {
    return has_library_that(store, ".so", activation_made);
}

bool image_store_needs_renewal(const struct sidecar *store) {
    const char *system = file_system_of(store)->image.system;
    return system && has_library_that(store, system, activation_is_outdated);
}

/* Of several, the last counts. */
static const char **find_variable(const struct node *file_system) {
    const char **found = NULL;
    FOR_EACH (variable, &file_system->image.variables)
        found = text_starts_with(*variable, PRELOAD_VARIABLE) ? variable : found;
    return found;
}

static bool list_names(const struct sidecar *store, const char *list) {
    return preloads_name(content_of(find_member(store, list)), store->path);
}

static bool variable_names(const struct sidecar *store) {
    const char **variable = find_variable(file_system_of(store));
    return variable &&
           preloads_name(bytes_of_text(*variable + strlen(PRELOAD_VARIABLE)), store->path);
}

static bool has_nix(const struct node *file_system) {
    FOR_EACH (member, &file_system->members) {
        if (text_starts_with(member->name, "nix/store/"))
            return true;
    }
    return false;
}

bool image_store_is_loaded(const struct sidecar *store) {
    enum way way = way_of(store);
    bool is_named = way == WAY_NONE || list_names(store, PRELOAD) || variable_names(store);
    FOR_EACH (member, &file_system_of(store)->members)
        is_named |= way == WAY_PYTHON && activation_owns(member->name);
    return is_named && image_store_has_library(store);
}

bool image_store_is_fully_named(const struct sidecar *store) {
    const struct node *file_system = file_system_of(store);
    if (way_of(store) != WAY_PRELOAD || !image_store_has_library(store))
        return image_store_is_loaded(store);
    return list_names(store, PRELOAD) &&
           (!file_system->image.has_config || variable_names(store)) &&
           (!has_nix(file_system) || list_names(store, NIX_PRELOAD));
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

static bool update_list(struct sidecar *store, const char *list, const char *word,
                        struct error *error) {
    struct member *old = find_member(store, list);
    struct bytes text = content_of(old);
    if (!word && !list_names(store, list))
        return true;
    if (!preloads_edit_list(store->pool, &text, store->path, word, error))
        return false;
    if (text.size)
        return put(store, list, blob_copy(text, error), error);
    old->fate = MEMBER_GOES;
    return true;
}

static bool update_variable(struct sidecar *store, const char *word, struct error *error) {
    struct node *file_system = file_system_of(store);
    string_list *variables = &file_system->image.variables;
    if (!file_system->image.has_config || (!word && !variable_names(store)))
        return true;
    if (!find_variable(file_system) &&
        !VECTOR_PUSH(store->pool, error, variables, PRELOAD_VARIABLE))
        return false;
    const char **variable = find_variable(file_system);
    file_system->image.changes_variables = true;
    if (!preloads_edit_variable(store->pool, variable, store->path, word, error))
        return false;
    if (!*variable) {
        size_t later = --variables->count - (size_t)(variable - variables->items);
        memmove((void *)variable, (const void *)(variable + 1), later * sizeof *variable);
    }
    return true;
}

/* A scheduler such as HAMi mounts its own list over the image's, and a user may set the variable,
 * so both name the store. `word` is NULL to name it nowhere. */
static bool update_preloads(struct sidecar *store, const char *word, struct error *error) {
    if (!update_list(store, PRELOAD, word, error) || !update_variable(store, word, error))
        return false;
    return update_list(store, NIX_PRELOAD, has_nix(file_system_of(store)) ? word : NULL, error);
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

bool image_store_activate(struct sidecar *store, struct error *error) {
    struct node *file_system = file_system_of(store);
    enum way way = way_of(store);
    activation_list files = {0};
    if (!list_files(file_system, store, way, &files, error))
        return false;
    FOR_EACH (file, &files) {
        struct bytes old = content_of(find_member(store, file->path));
        if (old.size && !activation_made(file->path, old))
            return activation_refuse(file->path, error);
        if (!put(store, file->path, blob_copy(file->content, error), error))
            return false;
    }
    if (way != WAY_PRELOAD || !file_system->image.system)
        return true;
    const char *word = pool_format(store->pool, error, "/" SIDECAR_DIRECTORY PRELOAD_PATH("%s"),
                                   platform_of(file_system));
    return word && check_libdl(file_system, error) && update_preloads(store, word, error);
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

static bool deactivate(struct sidecar *store, struct error *error) {
    FOR_EACH (member, &file_system_of(store)->members) {
        if (!member->content || !activation_made(member->name, content_of(member)))
            continue;
        if (find_place(store, member->name))
            remove_file(store, member->name, error);
        else if (activation_owns(member->name) && is_in_site_of(member, store))
            member->fate = MEMBER_GOES;
    }
    /* On disk these outlast the store's other files. */
    const char *lock = path_join(store->pool, store->path, SIDECAR_LOCK, error);
    const char *stamps = path_join(store->pool, store->path, SIDECAR_STAMPS, error);
    return lock && stamps && remove_file(store, lock, error) && remove_file(store, stamps, error) &&
           update_preloads(store, NULL, error);
}

/* What this run added and then removed was never there. It lies behind all that has a node. */
static void forget_passing_members(struct node *file_system) {
    size_t count = 0;
    FOR_EACH (member, &file_system->members) {
        bool passes = member->is_added && member->fate == MEMBER_GOES;
        if (passes)
            blob_release(&member->content);
        else
            file_system->members.items[count++] = *member;
        FOR_EACH (store, &file_system->image.stores) {
            struct place *place = member->is_added ? find_place(*store, member->name) : NULL;
            if (place)
                place->member = passes ? 0 : count;
        }
    }
    file_system->members.count = count;
}

bool image_store_finish(struct sidecar *store, bool is_empty, struct error *error) {
    static const char *const notes[] = {
        [WAY_NONE] = "once it is mounted, start programs with 'fatpatch run' and its store",
        [WAY_PYTHON] = "its Python now uses the sidecar store",
        [WAY_PRELOAD] = "its programs now use the sidecar store, through /" PRELOAD,
    };
    if (!(is_empty ? deactivate(store, error) : image_store_activate(store, error)))
        return false;
    forget_passing_members(file_system_of(store));
    return is_empty || store->root[0] ||
           node_add_note(file_system_of(store), notes[way_of(store)], error);
}
