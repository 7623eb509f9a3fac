#include "formats/image/layers.h"

#include "archive/tar.h"
#include "base/limits.h"
#include "base/text.h"
#include "formats/image/file_system.h"
#include "formats/records/provenance.h"

#define OPAQUE ".wh..wh..opq"

/* A name in the merged view. Hard links share their file. */
struct place {
    struct place *parent;
    const char *path;
    struct table children;
    struct member *entry; /* NULL for a directory that no layer lists. */
    struct member *file;  /* What holds its content, if it has any. */
    size_t layer;         /* That has the entry, from 0. */
    bool is_hidden;
};

typedef VECTOR(struct place *) place_list;

struct merging {
    struct node *node;
    struct pool pool;
    struct error *error;
    struct place root;
    place_list places;
    VECTOR(member_list) layers;
    size_t first_replaced;     /* The layers from this one on are to be replaced. */
    place_list places_beneath; /* What could be seen before those. */
};

static bool is_symbolic_link(const struct place *place) {
    return place->entry && place->entry->target && !place->entry->stated_target;
}

static bool is_directory(const struct place *place) {
    return place && (!place->entry || place->entry->is_directory);
}

static struct place *find_child(const struct place *directory, struct bytes name) {
    struct place *child = table_get(&directory->children, name);
    return child && !child->is_hidden ? child : NULL;
}

/* It hides what had that name. */
static struct place *add_child(struct merging *merging, struct place *directory,
                               struct bytes name) {
    struct pool *pool = &merging->pool;
    struct error *error = merging->error;
    struct place *old = find_child(directory, name);
    struct place *child = POOL_NEW(pool, struct place, 1, error);
    const char *path = pool_format(pool, error, "%s%s%.*s", directory->path,
                                   directory->parent ? "/" : "", (int)name.size, name.data);
    struct budget *budget = merging->node->budget;
    if (!child || !path ||
        !budget_spend(budget, &budget->name_size, strlen(path), LIMIT_METADATA_SIZE,
                      "bytes of names", error))
        return NULL;
    if (old)
        old->is_hidden = true;
    *child = (struct place){directory, .path = path};
    return table_put(pool, &directory->children,
                     bytes_of(path + strlen(path) - name.size, name.size), child, error) &&
                   VECTOR_PUSH(pool, error, &merging->places, child)
               ? child
               : NULL;
}

static struct place *find_step(struct place *place, struct bytes name) {
    if (text_is(name, ".."))
        return place->parent ? place->parent : place;
    return text_is(name, ".") ? place : find_child(place, name);
}

/* The directory of that name, made if need be. Links are followed inside the image, as they would
 * be in a container. */
static struct place *enter(struct merging *merging, struct bytes path) {
    struct place *place = &merging->root;
    struct bytes name;
    for (size_t links = 0; place && text_take_word(&path, "/", &name);) {
        struct place *child = find_step(place, name);
        if (!child || !is_symbolic_link(child)) {
            place = is_directory(child) ? child : add_child(merging, place, name);
            continue;
        }
        const char *link = child->entry->link;
        if (!within_limit(++links, LIMIT_LINKS, "links in one path", merging->error))
            return NULL;
        const char *rest =
            pool_format(&merging->pool, merging->error, "%s/%.*s", link, (int)path.size, path.data);
        if (!rest)
            return NULL;
        path = bytes_of_text(rest);
        place = link[0] == '/' ? &merging->root : place;
    }
    return place;
}

/* Gives the directory, and sets the last part. */
static struct place *enter_parent(struct merging *merging, const char *path, struct bytes *name) {
    size_t end = strlen(path);
    while (end && path[end - 1] == '/')
        end--;
    size_t start = end;
    while (start && path[start - 1] != '/')
        start--;
    *name = bytes_of(path + start, end - start);
    return enter(merging, bytes_of(path, start));
}

static bool stays_inside(const char *name, struct error *error) {
    struct bytes rest = bytes_of_text(name ? name : "");
    for (struct bytes part; text_take_word(&rest, "/", &part);) {
        if (text_is(part, ".."))
            return FAIL_DAMAGED(error, "the path %.200s leaves the image's root", name);
    }
    return true;
}

static bool apply_whiteout(struct merging *merging, const struct member *member) {
    struct bytes name;
    if (!strstr(member->name, WHITEOUT))
        return true;
    struct place *directory = enter_parent(merging, member->name, &name);
    if (!directory)
        return false;
    if (text_is(name, OPAQUE))
        directory->children = (struct table){0};
    struct place *gone = text_take(&name, WHITEOUT) ? find_child(directory, name) : NULL;
    if (gone)
        gone->is_hidden = true;
    return true;
}

static bool apply_entry(struct merging *merging, struct member *member) {
    struct bytes name;
    struct member *file = member->is_file ? member : NULL;
    size_t layer = merging->layers.count - 1;
    bool could_be_ours = member->is_directory || member->content;
    if (member->stated_target) {
        const struct place *home = enter_parent(merging, member->target, &name);
        const struct place *first = home ? find_child(home, name) : NULL;
        if (!home)
            return false;
        file = first ? first->file : NULL;
        could_be_ours = file && first->layer == layer;
    }
    struct place *directory = enter_parent(merging, member->name, &name);
    if (!directory || !name.size || text_is(name, ".") ||
        bytes_start_with(name, bytes_of_text(WHITEOUT)))
        return directory != NULL;
    struct place *place = find_child(directory, name);
    bool merges = member->is_directory && is_directory(place);
    if (!merges && !(place = add_child(merging, directory, name)))
        return false;
    place->entry = member;
    place->file = file;
    place->layer = layer;
    /* Another tool may have put more into a layer of ours, which must then stay. */
    if (!could_be_ours)
        merging->first_replaced = MAX(merging->first_replaced, layer + 1);
    return true;
}

static bool count_member(void *context, struct member *member, struct error *error) {
    struct node *node = context;
    return stays_inside(member->stated_name, error) && stays_inside(member->stated_target, error) &&
           budget_spend(node->budget, &node->budget->kept_mappings,
                        member->content && member->content->mapping.bytes.size, LIMIT_GPU_MEMBERS,
                        "files with GPU code, archives or records", error);
}

/* A whiteout hides only what lies below, wherever it stands in its own layer. Its directory may
 * take the place of a link, which it must not follow. */
static bool apply_layer(struct merging *merging, struct blob *blob) {
    struct unpacking unpacking = walk_members(merging->node);
    if (!VECTOR_PUSH(&merging->pool, merging->error, &merging->layers, (member_list){0}))
        return false;
    member_list *members = unpacking.members = &merging->layers.items[merging->layers.count - 1];
    unpacking.take = count_member;
    unpacking.is_layer = true;
    bool applied = tar_unpack(blob, &unpacking, merging->error);
    FOR_EACH (member, members)
        applied = applied && (!member->is_directory || apply_entry(merging, member));
    FOR_EACH (member, members)
        applied = applied && apply_whiteout(merging, member);
    FOR_EACH (member, members)
        applied = applied && apply_entry(merging, member);
    return applied;
}

static bool is_visible(const struct place *place) {
    while (place->parent &&
           find_child(place->parent, bytes_of_text(place->path + strlen(place->parent->path) +
                                                   (place->parent->parent != NULL))) == place)
        place = place->parent;
    return !place->parent;
}

static bool list_visible(struct merging *merging, place_list *visible) {
    visible->count = 0;
    FOR_EACH (place, &merging->places) {
        if (is_visible(*place) && !VECTOR_PUSH(&merging->pool, merging->error, visible, *place))
            return false;
    }
    return true;
}

static int compare_places(const void *a, const void *b) {
    return file_system_compare((*(struct place *const *)a)->path,
                               (*(struct place *const *)b)->path);
}

static bool is_replaced(const struct merging *merging, const struct place *place) {
    return place->entry && place->layer >= merging->first_replaced;
}

static struct replaced_name *add_replaced_name(struct merging *merging, const struct place *place) {
    struct layers *layers = merging->node->state;
    struct pool *pool = &merging->node->input->pool;
    struct replaced_name *name = POOL_NEW(pool, struct replaced_name, 1, merging->error);
    if (!name)
        return NULL;
    name->name = pool_copy(pool, bytes_of_text(place->path), merging->error);
    return table_put_text(pool, &layers->own.replaced_names, name->name, name, merging->error)
               ? name
               : NULL;
}

static bool list_replaced_names(struct merging *merging, const place_list *visible) {
    struct own_layer *own = &((struct layers *)merging->node->state)->own;
    own->replaced_count = merging->layers.count - merging->first_replaced;
    if (!own->replaced_count)
        return true;
    FOR_EACH (place, visible) {
        if (is_replaced(merging, *place) && !add_replaced_name(merging, *place))
            return false;
    }
    FOR_EACH (place, &merging->places_beneath) {
        struct replaced_name *name = table_get_text(&own->replaced_names, (*place)->path);
        if (!name && is_visible(*place))
            continue;
        if (!name &&
            !((name = add_replaced_name(merging, *place)) &&
              VECTOR_PUSH(&merging->node->input->pool, merging->error, &own->hidden, name->name)))
            return false;
        name->is_beneath = true;
        if ((*place)->file)
            name->digest = (*place)->file->digest;
    }
    return true;
}

/* A file's first name gets its content, and its other names become hard links to that. Until then
 * its `node` is NULL. */
static bool offer(struct merging *merging, const struct unpacking *unpacking,
                  const struct place *place) {
    struct member member = place->file ? *place->file : *place->entry;
    const char *first = place->file ? place->file->node : NULL;
    member.name = member.stated_name =
        pool_copy(unpacking->pool, bytes_of_text(place->path), merging->error);
    if (!member.name)
        return false;
    if (first) {
        member = (struct member){member.name, member.name, first, first,
                                 .attributes = member.attributes};
    } else if (place->file) {
        place->file->node = (void *)member.name;
        place->file->content = NULL;
    }
    /* The walk lets go of what will not change, but the new layer needs all that the old had. */
    struct blob *needed =
        member.content && is_replaced(merging, place) ? blob_hold(member.content) : NULL;
    bool offered = member_offer(unpacking, &member, merging->error);
    struct member *listed =
        offered ? &unpacking->members->items[unpacking->members->count - 1] : NULL;
    if (listed && !listed->content)
        listed->content = needed;
    else
        blob_release(&needed);
    return offered;
}

static bool apply_layers(struct merging *merging, struct layers *layers) {
    for (size_t i = 0; i < layers->blobs.count; i++) {
        layers->own.compression = compression_of(layers->blobs.items[i]->bytes);
        if (i == merging->first_replaced && !list_visible(merging, &merging->places_beneath))
            return false;
        if (!apply_layer(merging, layers->blobs.items[i]))
            return FAIL_IN(merging->error, "layer %zu", i + 1);
    }
    return true;
}

static bool visit(struct node *node, struct error *error) {
    struct layers *layers = node->state;
    size_t own_count = node->input->tree->writes ? layers->own_count : 0;
    struct merging merging = {node, .error = error, .root.path = "",
                              .first_replaced = layers->blobs.count - own_count};
    struct unpacking unpacking = walk_members(node);
    place_list visible = {0};
    bool visited = apply_layers(&merging, layers) && list_visible(&merging, &visible) &&
                   list_replaced_names(&merging, &visible);
    sort_items((void *)visible.items, visible.count, sizeof(struct place *), compare_places);
    FOR_EACH (place, &visible)
        visited = visited && (!(*place)->entry || offer(&merging, &unpacking, *place));
    FOR_EACH (layer, &merging.layers) {
        FOR_EACH (member, layer)
            blob_release(&member->content);
    }
    pool_free(&merging.pool);
    return visited;
}

static bool rebuild(struct node *node, struct draft *draft, struct error *error) {
    struct layers *layers = node->state;
    /* The image beneath a replaced layer is the one that its record was made from. */
    struct image_origin origin = {node->location, layers->config_digest,
                                  table_get_text(&layers->own.replaced_names, PROVENANCE_NAME) !=
                                      NULL};
    return file_system_update_records(node, origin, error) &&
           own_layer_write(&layers->own, node, draft, error);
}

const struct format layers_format = {
    .name = "layers",
    .is_file_system = true,
    .visit = visit,
    .is_metadata = file_system_is_metadata,
    .check_source = file_system_check_source,
    .rebuild = rebuild,
    .audit = file_system_audit,
};
