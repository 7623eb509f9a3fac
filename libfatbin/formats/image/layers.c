#include "formats/image/layers.h"

#include "archive/tar.h"
#include "base/limits.h"
#include "base/path.h"
#include "base/text.h"
#include "formats/image/file_system.h"
#include "formats/records/archive_records.h"

#define WHITEOUT ".wh."
#define OPAQUE ".wh..wh..opq"

/* A name in the merged view. Hard links share their file. */
struct place {
    struct place *parent;
    const char *path;
    struct table children;
    struct member *entry; /* NULL for a directory that no layer lists. */
    struct member *file;  /* What holds its content, if it has any. */
    bool is_hidden;
};

struct merging {
    struct node *node;
    struct pool pool;
    struct error *error;
    struct place root;
    VECTOR(struct place *) places;
    VECTOR(member_list) layers;
};

static bool is_symbolic_link(const struct place *place) {
    return place->entry && place->entry->target && !place->entry->stated_target;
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
            place = child && !child->file ? child : add_child(merging, place, name);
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
    if (member->stated_target) {
        const struct place *home = enter_parent(merging, member->target, &name);
        const struct place *first = home ? find_child(home, name) : NULL;
        if (!home)
            return false;
        file = first ? first->file : NULL;
    }
    struct place *directory = enter_parent(merging, member->name, &name);
    if (!directory || !name.size || text_is(name, ".") ||
        bytes_start_with(name, bytes_of_text(WHITEOUT)))
        return directory != NULL;
    struct place *place = find_child(directory, name);
    bool merges = member->is_directory && place && (!place->entry || place->entry->is_directory);
    if (!merges && !(place = add_child(merging, directory, name)))
        return false;
    place->entry = member;
    place->file = file;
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

static int compare_places(const void *a, const void *b) {
    return file_system_compare((*(struct place *const *)a)->path,
                               (*(struct place *const *)b)->path);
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
    return member_offer(unpacking, &member, merging->error);
}

static bool visit(struct node *node, struct error *error) {
    struct layers *layers = node->state;
    struct merging merging = {node, .error = error, .root.path = ""};
    struct unpacking unpacking = walk_members(node);
    bool visited = true;
    for (size_t i = 0; visited && i < layers->blobs.count; i++) {
        layers->compression = compression_of(layers->blobs.items[i]->bytes);
        visited =
            apply_layer(&merging, layers->blobs.items[i]) || FAIL_IN(error, "layer %zu", i + 1);
    }
    sort_items((void *)merging.places.items, merging.places.count, sizeof(struct place *),
               compare_places);
    FOR_EACH (place, &merging.places)
        visited = visited &&
                  (!(*place)->entry || !is_visible(*place) || offer(&merging, &unpacking, *place));
    FOR_EACH (layer, &merging.layers) {
        FOR_EACH (member, layer)
            blob_release(&member->content);
    }
    pool_free(&merging.pool);
    return visited;
}

static bool lay_out_whiteout(struct pool *pool, const char *name, bytes_list *parts,
                             struct error *error) {
    const char *last = path_name(name);
    struct member whiteout = {
        pool_format(pool, error, "%.*s" WHITEOUT "%s", (int)(last - name), name, last),
        .is_added = true, .new_content = bytes_of_text("")};
    return whiteout.name && tar_lay_out(pool, &whiteout, whiteout.name, -1, parts, error);
}

static bool lies_in_any(const struct table *directories, const char *name) {
    const char *last = path_name(name);
    return last > name && table_get(directories, bytes_of(name, (size_t)(last - name) - 1));
}

/* Directories are listed again, or a container would get them with other owners and modes. */
static bool lay_out(struct pool *pool, const struct node *node, bytes_list *parts,
                    struct error *error) {
    struct table needed = {0};
    struct table changed = {0};
    struct table gone = {0};
    bool laid_out = true;
    FOR_EACH (member, &node->members) {
        bool goes = member->fate == MEMBER_GOES;
        if (member->fate == MEMBER_STAYS && !table_get_text(&changed, member->stated_target))
            continue;
        if (member->fate != MEMBER_STAYS)
            laid_out = laid_out &&
                       table_put_text(pool, goes ? &gone : &changed, member->name, member, error);
        for (size_t end = 0; laid_out && member->name[end]; end++)
            laid_out = member->name[end] != '/' ||
                       table_put(pool, &needed, bytes_of(member->name, end), member, error);
    }
    FOR_EACH (member, &node->members) {
        const struct member *file = member->fate == MEMBER_CHANGES
                                        ? member
                                        : table_get_text(&changed, member->stated_target);
        if (member->fate == MEMBER_GOES)
            laid_out = laid_out && (lies_in_any(&gone, member->name) ||
                                    lay_out_whiteout(pool, member->name, parts, error));
        else if (file || table_get_text(&needed, member->name))
            laid_out = laid_out && tar_lay_out(pool, file ? file : member, member->name,
                                               node->input->tree->source_date, parts, error);
    }
    return laid_out && tar_lay_out_end(pool, parts, error);
}

static bool reads_back(const bytes_list *parts, struct draft *draft, struct error *error) {
    struct blob *written = blob_of_draft(draft, error);
    struct decoder *decoder =
        written ? decoder_open(compression_of(written->bytes), written->bytes, error) : NULL;
    bool is_same = decoder != NULL;
    struct bytes block = {0};
    FOR_EACH (part, parts) {
        for (size_t at = 0; is_same && at < part->size; at += block.size)
            is_same =
                decoder_take(decoder, MIN(part->size - at, DECODER_BLOCK_SIZE), &block, error) &&
                ((block.size && bytes_start_with(bytes_from(*part, at), block)) ||
                 FAIL_DAMAGED(error, "its new layer does not read back"));
    }
    is_same = is_same && decoder_take(decoder, 1, &block, error) &&
              (!block.size || FAIL_DAMAGED(error, "its new layer is too long"));
    decoder_close(decoder);
    blob_release(&written);
    return is_same || error_blame_output(error);
}

static bool rebuild(struct node *node, struct draft *draft, struct error *error) {
    const struct tree *tree = node->input->tree;
    struct layers *layers = node->state;
    struct pool pool = {0};
    bytes_list parts = {0};
    struct hasher hasher = hasher_start();
    /* The specification names no other compression. */
    if (layers->compression && layers->compression != COMPRESSION_ZSTD)
        layers->compression = COMPRESSION_GZIP;
    struct encoder *encoder =
        archive_records_update(node, &(struct recorded_files){.pool = &node->input->pool}, error) &&
                lay_out(&pool, node, &parts, error)
            ? encoder_open(layers->compression, draft, tree->options.jobs, tree->monitor, error)
            : NULL;
    bool rebuilt = encoder != NULL;
    FOR_EACH (part, &parts) {
        hasher_add(&hasher, *part);
        rebuilt = rebuilt && encoder_write(encoder, *part, error);
    }
    layers->diff_id = hasher_finish(&hasher);
    rebuilt = encoder_close(encoder, rebuilt, error) && reads_back(&parts, draft, error);
    pool_free(&pool);
    return rebuilt;
}

const struct format layers_format = {
    .name = "layers",
    .is_file_system = true,
    .visit = visit,
    .is_metadata = file_system_is_metadata,
    .rebuild = rebuild,
    .audit = archive_records_audit,
};
