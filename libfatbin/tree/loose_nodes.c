#include "tree/loose_nodes.h"

#include "base/limits.h"
#include "fatbin/cubin.h"
#include "fatbin/ptx.h"

enum {
    LINUX_HOST = 0x10,
    WINDOWS_HOST = 0x40,
    UNKNOWN_COMPRESSION = 0x4000,
};

struct gathering {
    struct node *file;
    struct blob *content;
    struct group {
        struct pool pool;
        struct buffer fatbins;
        loose_place_list places;
    } groups[LOOSE_BINARY];
};

static struct entry entry_for(const struct loose_find *find, uint64_t host) {
    struct entry entry = {.flags = ENTRY_64_BIT | host, .plain_size = find->content.size};
    struct ptx_header header = {0};
    struct cubin cubin = {0};
    struct error ignored;
    if (find->kind == LOOSE_CUBIN) {
        cubin_parse(find->content, &cubin, &ignored);
        entry = cubin_entry(&cubin, (struct arch){cubin.gpu, cubin_suffix(find->content, &cubin)},
                            find->content, &entry);
        entry.flags &= ~(uint64_t)ENTRY_COMPRESSION_MASK;
        return entry;
    }
    ptx_parse_header(find->content, &header);
    entry.kind = ENTRY_PTX;
    entry.arch = header.target;
    entry.major_version = header.version / 100;
    entry.minor_version = header.version % 100;
    entry.flags |= find->is_unreadable ? UNKNOWN_COMPRESSION : 0;
    entry.payload.size = ++entry.plain_size;
    return entry;
}

static bool add_module(struct gathering *gathering, const struct loose_find *find,
                       struct error *error) {
    struct group *group = &gathering->groups[find->kind];
    struct buffer *fatbins = &group->fatbins;
    size_t start = fatbins->content.count;
    if (!within_limit(group->places.count + 1, LIMIT_MODULES, "modules", error) ||
        !within_limit(find->content.size, LIMIT_ENTRY_SIZE - 1, "bytes in one entry", error) ||
        !within_limit(start + find->content.size, LIMIT_LOOSE_SIZE, "bytes of code outside fatbins",
                      error) ||
        !VECTOR_PUSH(&gathering->file->input->pool, error, &group->places, find->place))
        return false;
    bool is_for_windows = bytes_start_with(gathering->content->bytes, bytes_of_text("MZ"));
    struct entry entry = entry_for(find, is_for_windows ? WINDOWS_HOST : LINUX_HOST);
    buffer_append(fatbins, bytes_of((uint8_t[FATBIN_HEADER_SIZE]){0}, FATBIN_HEADER_SIZE));
    entry_build_header(fatbins, &entry);
    buffer_append(fatbins, find->content);
    if (find->kind == LOOSE_PTX)
        buffer_integer(fatbins, 0, 1);
    buffer_pad(fatbins, FATBIN_ALIGNMENT);
    if (!fatbins->failed)
        fatbin_build_header(fatbins->content.items + start,
                            fatbins->content.count - start - FATBIN_HEADER_SIZE);
    return !fatbins->failed;
}

/* Takes the content over. The child is kept only if it has GPU code. */
/* NOLINTBEGIN(misc-no-recursion): LIMIT_DEPTH bounds it. */
static bool add_child(struct node *file, struct node model, struct error *error) {
    struct pool *pool = &file->input->pool;
    struct node *node = model.content && model.name ? POOL_NEW(pool, struct node, 1, error) : NULL;
    if (!node) {
        blob_release(&model.content);
        return false;
    }
    *node = model;
    node->input = file->input;
    node->parent = file;
    node->place = file->children.count;
    node->location = file->location;
    node->is_on_disk = file->is_on_disk;
    node->info = file->info;
    node->size = node->content->bytes.size;
    node->excluded = file->excluded || tree_excludes(file->input->tree, node->name);
    node->is_loose = true;
    bool taken = loose_take_file(node, true, error);
    bool is_kept = taken && (node->children.count || node->has_modules);
    if (is_kept && VECTOR_PUSH(pool, error, &file->children, node))
        return true;
    node_release(node);
    return taken ? !is_kept : error_is_the_inputs(error) && node_add_unexamined(node, error, error);
}

static bool add_binary(const struct gathering *gathering, const struct loose_find *find,
                       struct error *error) {
    struct node *file = gathering->file;
    unsigned depth = 1;
    for (const struct node *each = file; each->is_loose; each = each->parent)
        depth++;
    return within_limit(depth, LIMIT_DEPTH, "levels of binaries in binaries", error) &&
           within_limit(file->children.count + 1, LIMIT_GPU_MEMBERS, "embedded binaries", error) &&
           add_child(file,
                     (struct node){
                         .name = pool_format(&file->input->pool, error, "%s@%#" PRIx64, file->name,
                                             find->place.span.start),
                         .content = find->place.compression
                                        ? blob_copy(find->content, error)
                                        : blob_slice(gathering->content, find->content, error),
                         .obstacle = {true, FATBIN_REASON_EMBEDDED, NULL},
                         .loose_kind = LOOSE_BINARY,
                     },
                     error);
}

static bool add_find(void *context, const struct loose_find *find, struct error *error) {
    return find->kind == LOOSE_BINARY ? add_binary(context, find, error)
                                      : add_module(context, find, error);
}

static bool add_group(struct gathering *gathering, enum loose_kind kind, struct error *error) {
    struct group *group = &gathering->groups[kind];
    struct blob *content = blob_copy(bytes_of_text(""), error);
    if (content) {
        content->bytes = buffer_bytes(&group->fatbins);
        pool_merge(&content->pool, &group->pool);
    }
    return add_child(gathering->file,
                     (struct node){
                         .name = gathering->file->name,
                         .content = content,
                         .obstacle = {kind == LOOSE_PTX, FATBIN_REASON_PTX_TEXT, NULL},
                         .loose_kind = kind,
                         .host = gathering->content->bytes,
                         .loose_places = group->places,
                     },
                     error);
}

/* What was found before a fault in the file is still reported. */
static bool gather(struct node *file, struct blob *content, struct error *error) {
    struct gathering gathering = {file, .content = content};
    for (enum loose_kind kind = 0; kind < LOOSE_BINARY; kind++)
        gathering.groups[kind].fatbins =
            (struct buffer){.pool = &gathering.groups[kind].pool, .error = error};
    struct node *outermost = file;
    while (outermost->is_loose)
        outermost = outermost->parent;
    bool gathered = loose_visit(file->location, content->bytes, &outermost->loose_size, add_find,
                                &gathering, error) ||
                    (error_is_the_inputs(error) && (file->parent || file->binary) &&
                     node_add_unexamined(file, error, error));
    for (enum loose_kind kind = 0; kind < LOOSE_BINARY; kind++) {
        gathered = gathered &&
                   (!gathering.groups[kind].places.count || add_group(&gathering, kind, error));
        pool_free(&gathering.groups[kind].pool);
    }
    return gathered;
}

bool loose_take_file(struct node *file, bool is_binary, struct error *error) {
    const struct tree *tree = file->input->tree;
    struct blob *content = blob_hold(file->content);
    bool taken =
        (!is_binary || tree->handler->take(file, error)) &&
        (!tree->seeks_loose_code || file->lacks_loose_code || gather(file, content, error));
    blob_release(&content);
    blob_release(&file->content);
    return taken;
}
/* NOLINTEND(misc-no-recursion) */
