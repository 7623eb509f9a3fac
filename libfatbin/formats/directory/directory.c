/* A directory: an installed environment, or any other. Each of its files is replaced by rename, so
 * a package cache that is hard-linked to it stays as it was. */
#include "base/monitor.h"
#include "base/parallel.h"
#include "base/path.h"
#include "base/scratch.h"
#include "base/text.h"
#include "formats/formats.h"
#include "formats/records/base_environment.h"
#include "formats/records/editable.h"
#include "formats/records/installation.h"
#include "formats/records/python_record.h"
#include "sidecar/sidecar.h"
#include "tree/ownership.h"

/* Many directories are listed at once, so that other threads have files to glance at while one
 * library is read. */
enum {
    ENTRIES_PER_BATCH = 32768,
    LISTINGS_AT_ONCE = 512,
};

struct place {
    const char *path; /* With no link in it, but perhaps at its end. */
    const char *name; /* Set only outside the tree, where a link or an editable install leads. */
};

typedef VECTOR(struct place) place_list;

struct entry_on_disk {
    struct place place;
    enum file_kind kind;       /* A regular file or a link. */
    bool is_ordinary;          /* It was read, and neither is nor holds GPU code. */
    struct file_info searched; /* Set if it was found to have no loose code. */
};

struct listing {
    struct pool pool;
    struct place directory;
    directory_entry_list entries;
    struct error failure;
    bool is_listed;
};

struct walk {
    struct node *root;
    struct input *input;
    struct pool *pool;
    bool in_environment;
    struct file_info output_info;
    place_list directories; /* In the order of their visit. */
    size_t listed_count;
    place_list links;    /* Followed last, once it is known which directories are passed over. */
    place_list archives; /* Kept back until it is known whether a record may list them. */
    struct table passed_over;
    struct table reached; /* The root, and what was reached outside it. */
    VECTOR(struct entry_on_disk) batch;
    struct pool batch_pool;
    struct listing *listings;
};

static const char *name_of(const struct walk *walk, struct place place) {
    return place.name ? place.name : path_beneath(walk->root->location, place.path);
}

static bool keep_place(struct walk *walk, struct place *place, struct error *error) {
    place->path = pool_copy(walk->pool, bytes_of_text(place->path), error);
    return place->path &&
           (!place->name ||
            (place->name = pool_copy(walk->pool, bytes_of_text(place->name), error)));
}

static bool push_place(struct walk *walk, place_list *list, struct place place,
                       struct error *error) {
    return keep_place(walk, &place, error) && VECTOR_PUSH(walk->pool, error, list, place);
}

static struct node node_for(const struct walk *walk, struct place place) {
    const char *name = name_of(walk, place);
    return (struct node){
        walk->input,
        walk->root,
        name,
        place.path,
        .is_on_disk = true,
        .excluded = walk->root->excluded || tree_excludes(walk->input->tree, place.path) ||
                    tree_excludes(walk->input->tree, name),
        .obstacle = {place.name != NULL, FATBIN_REASON_OUTSIDE, place.path},
    };
}

static bool add_note(struct walk *walk, struct place place, const char *text, struct error *error) {
    struct node node = node_for(walk, place);
    return node_add_note(&node, text, error);
}

/* Makes an input of its own of it. `failure` may be NULL. */
static bool add_found(struct walk *walk, struct place place, bool is_directory,
                      const struct error *failure, struct error *error) {
    const struct source *own = &walk->input->source;
    const char *name = name_of(walk, place);
    struct error *kept = failure ? POOL_NEW(walk->pool, struct error, 1, error) : NULL;
    struct source found = {place.name ? pool_copy(walk->pool, bytes_of_text(place.path), error)
                                      : path_join(walk->pool, own->path, name, error),
                           own->path,
                           NULL,
                           walk->root->excluded,
                           walk->root->obstacle,
                           kept};
    if (kept)
        *kept = *failure;
    if (own->output_dir &&
        (!(found.output_dir = path_join(walk->pool, own->output_dir, name, error)) ||
         (!is_directory && !(found.output_dir = path_parent(walk->pool, found.output_dir, error)))))
        return false;
    return found.path && (kept || !failure) &&
           VECTOR_PUSH(walk->pool, error, &walk->input->found, found);
}

/* A file fails on its own, and the rest of the tree goes on. */
static bool add_failure(struct walk *walk, struct place place, const struct error *failure,
                        struct error *error) {
    if (failure->status == FATBIN_ERROR_CANCELLED)
        *error = *failure;
    return failure->status != FATBIN_ERROR_CANCELLED &&
           add_found(walk, place, false, failure, error);
}

static bool add_unreadable(struct walk *walk, struct place place, struct error *failure,
                           struct error *error) {
    if (!keep_place(walk, &place, error))
        return false;
    struct node node = node_for(walk, place);
    if (file_may_be_read(place.path) && !node.excluded)
        return add_failure(walk, place, failure, error);
    error_set_remedy(failure, "check the permissions, or pass it over with --exclude");
    return node_add_unexamined(&node, failure, error);
}

/* In an environment what is installed runs, and not the package that it came in. */
static bool add_child(struct walk *walk, const struct entry_on_disk *entry, struct blob *content,
                      const struct format *format, struct error *error) {
    struct place place = entry->place;
    if (!keep_place(walk, &place, error)) {
        blob_release(&content);
        return false;
    }
    struct node model = node_for(walk, place);
    struct named *named = table_get_text(&walk->input->tree->named, place.path);
    struct node *child;
    struct error failure;
    model.content = content;
    model.info = content->mapping.info;
    model.lacks_loose_code = file_is_unchanged(entry->searched, model.info);
    model.excluded |=
        walk->in_environment && format_is_package(format) && !compression_of(content->bytes);
    if (!walk_child(walk->root, model, &child, &failure))
        return add_failure(walk, place, &failure, error);
    bool is_package = child && walk->in_environment && format_is_package(child->format);
    if (child && named && !is_package)
        named->met_in_a_tree = true;
    if (!is_package)
        return true;
    node_release(child);
    walk->root->children.count--;
    return node_add_note(child, "a package that is not installed, which was left alone", error);
}

static bool visit_file(struct walk *walk, const struct entry_on_disk *entry, bool is_kept_back,
                       struct error *error) {
    struct place place = entry->place;
    struct error failure;
    struct blob *content = blob_of_file(place.path, &failure);
    if (!content)
        return add_unreadable(walk, place, &failure, error);
    const struct format *format = walk_probe(walk->input->tree, place.path, content->bytes);
    if (!format || walk->in_environment || place.name || is_kept_back)
        return add_child(walk, entry, content, format, error);
    blob_release(&content);
    walk->input->holds_packages |= format_is_package(format);
    return format_is_package(format) ? add_found(walk, place, false, NULL, error)
                                     : push_place(walk, &walk->archives, place, error);
}

/* In a directory that may be listed but not entered, every file seems to be missing. */
static bool has_vanished(const char *path) {
    struct pool pool = {0};
    struct error ignored;
    const char *home = path_parent(&pool, path, &ignored);
    const char *inside = home ? path_join(&pool, home, ".", &ignored) : NULL;
    bool has = inside && file_link_info(path).kind == FILE_MISSING &&
               file_info(inside).kind == file_info(home).kind;
    pool_free(&pool);
    return has;
}

/* Reading a few bytes costs far less than mapping the file. A link's target mostly lies in the
 * tree, and is judged there. The search for loose code is done here, as any thread can do it. */
static bool is_ordinary(const struct tree *tree, struct entry_on_disk *entry) {
    const char *path = entry->place.path;
    uint8_t prefix[MEMBER_PREFIX_SIZE];
    size_t size = sizeof prefix;
    struct mapping content;
    struct error ignored;
    if (!file_read_start(path, prefix, &size))
        return has_vanished(path);
    if (!walk_may_want(tree, path, bytes_of(prefix, size)))
        return true;
    if (entry->kind == FILE_LINK || !file_map(path, &content, &ignored))
        return false;
    bool has_loose_code = tree->seeks_loose_code && loose_is_in(path, content.bytes);
    bool is_wanted = has_loose_code || walk_wants_itself(tree, path, content.bytes);
    if (!has_loose_code)
        entry->searched = content.info;
    file_unmap(&content);
    return !is_wanted;
}

static void glance(void *context, size_t index) {
    const struct walk *walk = context;
    struct entry_on_disk *entry = &walk->batch.items[index];
    enum file_kind kind =
        entry->kind == FILE_LINK ? file_info(entry->place.path).kind : entry->kind;
    entry->is_ordinary =
        kind == FILE_REGULAR ? is_ordinary(walk->input->tree, entry) : kind != FILE_DIRECTORY;
}

/* Python imports from these, so they are followed like links. */
static bool add_imported(struct walk *walk, const string_list *places, struct error *error) {
    FOR_EACH (place, places) {
        if (!VECTOR_PUSH(walk->pool, error, &walk->links, (struct place){*place, *place}))
            return false;
    }
    return true;
}

static bool add_editable_places(struct walk *walk, const char *path, struct error *error) {
    string_list places = {0};
    return editable_list_places(walk->pool, path, &places, error) &&
           add_imported(walk, &places, error);
}

static bool add_base_environment(struct walk *walk, struct error *error) {
    const char *venv = walk->root->location;
    string_list places = {0};
    bool is_used = false;
    if (walk->in_environment && !base_environment_find_if_used(venv, &is_used, error))
        return false;
    if (!is_used)
        return true;
    if (!base_environment_list_places(walk->pool, venv, &places, error)) {
        if (error->status != FATBIN_ERROR_UNSUPPORTED)
            return false;
        struct place settings = {path_join(walk->pool, venv, "pyvenv.cfg", error), NULL};
        if (!settings.path)
            return false;
        struct node node = node_for(walk, settings);
        if (!node_add_unexamined(&node, error, error))
            return false;
    }
    return add_imported(walk, &places, error);
}

static bool visit_entry(void *context, size_t index, struct error *error) {
    struct walk *walk = context;
    const struct entry_on_disk *entry = &walk->batch.items[index];
    struct place place = entry->place;
    if (!monitor_continue(walk->input->tree->monitor, error))
        return false;
    if (entry->kind == FILE_REGULAR && !place.name && python_record_has_name(place.path))
        return keep_place(walk, &place, error) &&
               VECTOR_PUSH(walk->pool, error, &walk->root->members,
                           (struct member){.name = place.path});
    if (entry->is_ordinary)
        return !editable_has_name(place.path) || file_info(place.path).kind != FILE_REGULAR ||
               add_editable_places(walk, place.path, error);
    return entry->kind == FILE_REGULAR ? visit_file(walk, entry, false, error)
                                       : push_place(walk, &walk->links, place, error);
}

static bool has_entry(const directory_entry_list *entries, const char *name) {
    /* All have the same directory before their name. */
    size_t start =
        entries->count ? (size_t)(path_name(entries->items->path) - entries->items->path) : 0;
    FOR_EACH (entry, entries) {
        if (path_equal(entry->path + start, name))
            return true;
    }
    return false;
}

/* conda's or uv's. They link environments to its files, and trust those to be as they were. */
static bool find_if_package_cache(struct walk *walk, struct pool *pool, const char *path,
                                  const directory_entry_list *entries, bool *is_cache,
                                  struct error *error) {
    bool has_name = path_equal(path_name(path), "pkgs");
    bool has_list = has_entry(entries, "urls.txt") || has_entry(entries, "urls");
    const char *inner = path_beneath(walk->root->location, path);
    string_list unpacked = {0};
    bool is_of_environment = walk->in_environment && inner && path_equal(inner, "pkgs");
    bool is_of_uv = has_entry(entries, "archive-v0") && has_entry(entries, "CACHEDIR.TAG");
    *is_cache = (has_name && has_list) || is_of_environment || is_of_uv;
    if (!*is_cache && (has_name || has_list) &&
        !path_expand(pool, path, "*/info/repodata_record.json", &unpacked, error))
        return false;
    *is_cache |= unpacked.count > 0;
    return true;
}

static bool pass_over(struct walk *walk, struct place place, const char *note,
                      struct error *error) {
    return table_put_text(walk->pool, &walk->passed_over, place.path, walk, error) &&
           add_note(walk, place, note, error);
}

static bool is_environment(const directory_entry_list *entries) {
    for (const char *const *marker = environment_markers; *marker; marker++) {
        if (has_entry(entries, *marker))
            return true;
    }
    return false;
}

/* Sets *enters unless it is walked apart, or not at all. */
static bool judge_directory(struct walk *walk, struct pool *pool, struct place place,
                            const directory_entry_list *entries, bool *enters,
                            struct error *error) {
    bool is_root = place.path == walk->root->location;
    if (!is_root && ownership_is_repository(place.path)) {
        *enters = false;
        return pass_over(walk, place,
                         "a version control system's own directory, which was left alone", error);
    }
    /* A store's packs are no files of the input's, and may be many. */
    if (!is_root && path_equal(path_name(place.path), SIDECAR_DATA) &&
        has_entry(entries, path_name(SIDECAR_LOCK)) &&
        has_entry(entries, path_name(SIDECAR_STAMPS))) {
        *enters = false;
        return true;
    }
    bool is_cache;
    if (!find_if_package_cache(walk, pool, place.path, entries, &is_cache, error))
        return false;
    if (is_root && is_cache && !walk->input->source.output_dir)
        walk->root->obstacle = (struct obstacle){true, FATBIN_REASON_PACKAGE_CACHE, NULL};
    bool may_be_an_input = !walk->in_environment && !place.name;
    bool is_image = may_be_an_input && has_entry(entries, "oci-layout");
    *enters = is_root || !(is_cache || is_image || is_environment(entries));
    if (*enters)
        return true;
    if (!is_cache && may_be_an_input) {
        walk->input->holds_packages = true;
        return add_found(walk, place, true, NULL, error) &&
               VECTOR_PUSH(walk->pool, error, &walk->input->environments, place.path);
    }
    return pass_over(walk, place,
                     is_cache ? "a package cache, which was left alone, since its installer relies "
                                "on it as it is"
                              : "another environment, which was left alone",
                     error);
}

static bool add_entry(struct walk *walk, struct pool *pool, struct place place, enum file_kind kind,
                      struct error *error) {
    if (kind == FILE_REGULAR || kind == FILE_LINK)
        return VECTOR_PUSH(pool, error, &walk->batch, (struct entry_on_disk){place, .kind = kind});
    return kind != FILE_DIRECTORY || text_ends_with(place.path, "/" OWN_DIRECTORY) ||
           (walk->output_info.kind == FILE_DIRECTORY &&
            file_is_same(file_link_info(place.path), walk->output_info)) ||
           table_get_text(&walk->input->tree->named, place.path) ||
           push_place(walk, &walk->directories, place, error);
}

static void list_directory(void *context, size_t index) {
    struct listing *listing = &((struct walk *)context)->listings[index];
    listing->is_listed = directory_list_entries(&listing->pool, listing->directory.path,
                                                &listing->entries, &listing->failure);
}

static bool add_listing(void *context, size_t index, struct error *error) {
    struct walk *walk = context;
    struct pool *pool = &walk->batch_pool;
    struct listing *listing = &walk->listings[index];
    struct place directory = listing->directory;
    directory_entry_list entries = listing->entries;
    bool enters;
    if (!monitor_continue(walk->input->tree->monitor, error))
        return false;
    if (!listing->is_listed) {
        *error = listing->failure;
        return directory.path != walk->root->location && !file_may_be_read(directory.path) &&
               add_unreadable(walk, directory, &listing->failure, error);
    }
    if (!judge_directory(walk, pool, directory, &entries, &enters, error))
        return false;
    for (size_t i = 0; enters && i < entries.count; i++) {
        struct place place = {entries.items[i].path, NULL};
        /* A project that is installed as editable may hold the tree itself. */
        if (scratch_is_temporary_name(path_name(place.path)) ||
            (directory.name && (table_get_text(&walk->reached, place.path) ||
                                path_equal(place.path, walk->root->location))))
            continue;
        if ((directory.name &&
             !(place.name = path_join(pool, directory.name, path_name(place.path), error))) ||
            !add_entry(walk, pool, place, entries.items[i].kind, error))
            return false;
    }
    return true;
}

static bool list_next_directories(struct walk *walk, struct error *error) {
    size_t count = MIN(walk->directories.count - walk->listed_count, LISTINGS_AT_ONCE);
    walk->listings = POOL_NEW(&walk->batch_pool, struct listing, count, error);
    if (!walk->listings)
        return false;
    for (size_t i = 0; i < count; i++)
        walk->listings[i].directory = walk->directories.items[walk->listed_count++];
    bool listed = parallel_ahead(count, walk->input->tree->options.jobs, list_directory,
                                 add_listing, walk, error);
    for (size_t i = 0; i < count; i++)
        pool_merge(&walk->batch_pool, &walk->listings[i].pool);
    pool_release(&walk->batch_pool, walk->listings);
    return listed;
}

static bool visit_batch(struct walk *walk, struct error *error) {
    bool visited = true;
    memset(&walk->batch, 0, sizeof walk->batch);
    while (visited && walk->batch.count < ENTRIES_PER_BATCH &&
           walk->listed_count < walk->directories.count)
        visited = list_next_directories(walk, error);
    visited = visited && parallel_ahead(walk->batch.count, walk->input->tree->options.jobs, glance,
                                        visit_entry, walk, error);
    pool_free(&walk->batch_pool);
    return visited;
}

/* Whether the walk of another input may stop there. */
static bool may_be_passed_over(struct bytes directory) {
    struct pool pool = {0};
    struct error ignored;
    const char *path = pool_copy(&pool, directory, &ignored);
    const char *tag = path ? path_join(&pool, path, "CACHEDIR.TAG", &ignored) : NULL;
    const char *list = tag ? path_join(&pool, path, "urls.txt", &ignored) : NULL;
    bool may = !list || path_equal(path_name(path), "pkgs") ||
               file_info(tag).kind != FILE_MISSING || file_info(list).kind != FILE_MISSING ||
               installation_is_environment(path) || ownership_is_repository(path);
    pool_free(&pool);
    return may;
}

/* Whether this walk, or that of another input, comes to the path in any case. The nearest directory
 * around it decides. */
static bool is_covered(const struct walk *walk, const char *path) {
    size_t length = strlen(path);
    for (; length; length--) {
        struct bytes around = bytes_of(path, length);
        if (path[length] && path[length] != '/')
            continue;
        if (table_get(&walk->passed_over, around))
            return false;
        if (table_get(&walk->reached, around))
            return true;
        if (table_get(&walk->input->tree->named, around))
            break;
    }
    for (size_t end = length + 1; length && end < strlen(path); end++) {
        if (path[end] == '/' && may_be_passed_over(bytes_of(path, end)))
            return false;
    }
    return length > 0;
}

/* The root of an image has links to the system's own places, and Wine one to the root. */
static bool is_no_code(const char *target) {
    static const char *const places[] = {"/proc", "/proc/*",   "/sys", "/sys/*", "/dev", "/dev/shm",
                                         "/run",  "/run/lock", "/tmp", "/var",   "/etc"};
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        if (name_matches(target, places[i]))
            return true;
    }
    return !target[path_root_length(target)];
}

/* What a program loads through a link counts, wherever it lies. */
static bool follow(struct walk *walk, struct place link, struct error *error) {
    struct place target = {.name = name_of(walk, link)};
    if (!path_resolve_if_there(walk->pool, link.path, &target.path, error))
        return false;
    if (!target.path || is_covered(walk, target.path))
        return true;
    struct file_info info = file_info(target.path);
    bool is_editable = link.name == link.path;
    if (info.kind == FILE_DIRECTORY &&
        (is_no_code(target.path) || file_is_same(info, walk->output_info) ||
         (!is_editable && path_beneath(target.path, walk->root->location))))
        return true;
    return table_put_text(walk->pool, &walk->reached, target.path, walk, error) &&
           (info.kind == FILE_DIRECTORY
                ? VECTOR_PUSH(walk->pool, error, &walk->directories, target)
                : info.kind != FILE_REGULAR ||
                      visit_file(walk, &(struct entry_on_disk){.place = target}, false, error));
}

static bool visit(struct node *node, struct error *error) {
    struct input *input = node->input;
    struct walk walk = {node,
                        input,
                        &input->pool,
                        node->format == &environment_format,
                        .passed_over.of_paths = true,
                        .reached.of_paths = true};
    if (input->source.output_dir)
        walk.output_info = file_info(input->source.output_dir);
    bool walked =
        VECTOR_PUSH(walk.pool, error, &walk.directories, (struct place){node->location, NULL}) &&
        table_put_text(walk.pool, &walk.reached, node->location, &walk, error) &&
        add_base_environment(&walk, error);
    for (size_t followed = 0;
         walked && (walk.listed_count < walk.directories.count || followed < walk.links.count);) {
        walked = walk.listed_count < walk.directories.count
                     ? visit_batch(&walk, error)
                     : follow(&walk, walk.links.items[followed++], error);
    }
    FOR_EACH (archive, &walk.archives)
        walked = walked &&
                 (node->members.count
                      ? visit_file(&walk, &(struct entry_on_disk){.place = *archive}, true, error)
                      : add_found(&walk, *archive, false, NULL, error));
    return walked;
}

static bool probe_environment(const struct tree *tree, const char *location, struct bytes content) {
    (void)tree, (void)content;
    return installation_is_environment(location);
}

static bool probe_directory(const struct tree *tree, const char *location, struct bytes content) {
    (void)tree, (void)location, (void)content;
    return true;
}

const struct format environment_format = {
    .name = "environment",
    .is_directory = true,
    .probe = probe_environment,
    .visit = visit,
    .audit = installation_audit,
};

const struct format directory_format = {
    .name = "directory",
    .is_directory = true,
    .probe = probe_directory,
    .visit = visit,
    .audit = installation_audit,
};
