#include "tree/format.h"

#include "base/limits.h"
#include "base/path.h"
#include "base/text.h"
#include "fatbin/cubin.h"
#include "object/embedded.h"
#include "object/interface.h"
#include "tree/loose_nodes.h"
#include "tree/ownership.h"

bool walk_may_want(const struct tree *tree, const char *location, struct bytes prefix) {
    for (const struct format *const *format = tree->formats; *format; format++) {
        if ((*format)->bids && (*format)->bids(prefix))
            return true;
    }
    return object_may_recognise(prefix) ||
           (tree->seeks_loose_code && loose_file_starts(location, prefix));
}

const struct format *walk_probe(const struct tree *tree, const char *location,
                                struct bytes content) {
    for (const struct format *const *each = tree->formats; *each; each++) {
        const struct format *format = *each;
        bool may_fit = content.data ? format->bids && format->bids(content) : format->is_directory;
        if (may_fit && format->probe(tree, location, content))
            return format;
    }
    return NULL;
}

/* NULL for an object that carries no archive. */
static const struct format *probe_object(const struct tree *tree, const char *location,
                                         struct bytes content) {
    for (const struct format *const *each = tree->formats; *each; each++) {
        if ((*each)->is_in_object && (*each)->probe(tree, location, content))
            return *each;
    }
    return NULL;
}

bool walk_wants_itself(const struct tree *tree, const char *location, struct bytes content) {
    struct error ignored;
    if (!object_recognises(content))
        return walk_probe(tree, location, content) != NULL;
    return object_glance(content, &ignored) != OBJECT_WITHOUT_FATBINS ||
           probe_object(tree, location, content);
}

bool walk_wants(const struct tree *tree, const char *location, struct bytes content) {
    return walk_wants_itself(tree, location, content) ||
           (tree->seeks_loose_code && loose_is_in(location, content));
}

/* An image's layer is known to its manifest by the hash that is, or goes with, its name. */
static bool is_layer(const char *location) {
    const char *name = path_name(location);
    return strspn(name, "0123456789abcdef") == (size_t)2 * DIGEST_SIZE ||
           strcmp(name, "layer.tar") == 0;
}

/* A release's archive has its signature or its hash beside it. */
static bool find_signature_or_hash(struct node *node, struct error *error) {
    static const char *const own[] = {".asc",    ".sig",  ".sha256", ".sha256sum",
                                      ".sha512", ".sha1", ".md5"};
    static const char *const shared[] = {"SHA256SUMS", "SHA512SUMS",     "SHA1SUMS",
                                         "MD5SUMS",    "sha256sums.txt", "checksums.txt"};
    struct pool *pool = &node->input->pool;
    const char *name = path_name(node->location);
    for (size_t i = tree_has_flag(node->input->tree, FATBIN_DROP_SIGNATURE) ? 2 : 0;
         i < COUNT_OF(own) + COUNT_OF(shared) && !node->obstacle.present; i++) {
        bool is_own = i < COUNT_OF(own);
        const char *path =
            pool_format(pool, error, "%.*s%s%s", (int)(name - node->location), node->location,
                        is_own ? name : "", is_own ? own[i] : shared[i - COUNT_OF(own)]);
        struct mapping list;
        if (!path)
            return false;
        if (file_info(path).kind != FILE_REGULAR || !file_map(path, &list, error))
            continue;
        if (is_own || text_contains(list.bytes, name))
            node->obstacle = (struct obstacle){
                true, i < 2 ? FATBIN_REASON_SIGNED_ARCHIVE : FATBIN_REASON_INDEXED, path};
        file_unmap(&list);
    }
    return true;
}

static bool visit_archive(struct node *node, struct error *error) {
    unsigned depth = 0;
    for (const struct node *each = node; each && !node_is_directory(each); each = each->parent)
        depth++;
    node->budget =
        depth > 1 ? node->parent->budget : POOL_NEW(&node->input->pool, struct budget, 1, error);
    if (!node->budget)
        return false;
    node->budget->is_spent |= depth > LIMIT_DEPTH;
    if (is_layer(node->location) && !format_is_package(node->format) && !node->obstacle.present)
        node->obstacle = (struct obstacle){true, FATBIN_REASON_INDEXED, "an image's manifest"};
    ownership_find_obstacle(node);
    bool visited = within_limit(depth, LIMIT_DEPTH, "levels of archives in archives", error) &&
                   node->format->visit(node, error);
    node->input->member_count += node->members.count;
    bool would_be_replaced = node->is_on_disk && !node->input->source.output_dir &&
                             !node->input->is_earlier_output &&
                             (node->parent || !format_is_package(node->format));
    return visited &&
           (!would_be_replaced || !node->children.count || find_signature_or_hash(node, error));
}

/* Excluding one is how a user gets past a large archive, or one that cannot be read. */
static bool visit(struct node *node, struct error *error) {
    if (!node->format->is_directory)
        return (node->excluded && !format_is_package(node->format)) || visit_archive(node, error);
    if (node->content)
        ownership_find_obstacle(node);
    return node->format->visit(node, error);
}

/* A cubin is an ELF file too, but holds no fatbin. */
static bool is_object(const struct tree *tree, struct bytes content) {
    return object_recognises(content) && !(tree->seeks_loose_code && cubin_starts(content));
}

static bool has_own_code(const struct node *node) {
    struct bytes own = embedded_without_overlay(node->content->bytes);
    struct error ignored;
    if (object_glance(node->content->bytes, &ignored) == OBJECT_UNREADABLE)
        return true;
    return object_glance(own, &ignored) == OBJECT_MAY_HOLD_FATBINS ||
           (node->input->tree->seeks_loose_code && loose_is_in(node->location, own));
}

/* Sets `is_object` or `format`. A program that carries an archive counts as that archive, unless it
 * has GPU code of its own, which a store could serve. */
static bool classify(struct node *node, struct error *error) {
    const struct tree *tree = node->input->tree;
    struct bytes content = node->content ? node->content->bytes : (struct bytes){0};
    node->is_object = is_object(tree, content);
    node->format = (node->is_object ? probe_object : walk_probe)(tree, node->location, content);
    if (!node->is_object || !node->format)
        return true;
    node->is_object = has_own_code(node);
    if (!node->is_object)
        return true;
    node->format = NULL;
    (void)FAIL_WITH(error, FATBIN_ERROR_UNSUPPORTED,
                    "unpack that and name the result, or pass the file over with --exclude",
                    "it carries an archive beside its own GPU code");
    return node_add_unexamined(node, error, error);
}

static bool take_file(struct node *node, bool is_binary, struct error *error) {
    ownership_find_obstacle(node);
    return loose_take_file(node, is_binary, error);
}

bool walk_root(struct node *root, struct error *error) {
    root->size = root->content ? root->content->bytes.size : 0;
    if (!classify(root, error))
        return false;
    if (root->format)
        return visit(root, error);
    if (root->is_object)
        return take_file(root, true, error);
    return take_file(root, false, error) &&
           (root->children.count || root->input->unexamined.count ||
            FAIL_WITH(error, FATBIN_ERROR_UNSUPPORTED, "check the path",
                      "not a library, an executable, a fatbin, a package or an archive"));
}

/* Sets *is_binary unless a failure means only that the node was not examined. */
static bool enter(struct node *node, bool *is_binary, struct error *error) {
    if (!classify(node, error))
        return false;
    if (node->format)
        return visit(node, error);
    if (!node->is_object)
        return take_file(node, false, error);
    enum object_glance glance = object_glance(node->content->bytes, error);
    *is_binary = glance == OBJECT_MAY_HOLD_FATBINS;
    return glance != OBJECT_UNREADABLE && take_file(node, *is_binary, error);
}

bool walk_child(struct node *parent, struct node model, struct node **kept, struct error *error) {
    struct input *input = parent->input;
    struct node *node = POOL_NEW(&input->pool, struct node, 1, error);
    *kept = NULL;
    if (!node) {
        blob_release(&model.content);
        return false;
    }
    *node = model;
    node->input = input;
    node->parent = parent;
    node->place = parent->children.count;
    node->size = node->content->bytes.size;
    node->excluded |= parent->excluded || tree_excludes(input->tree, node->location) ||
                      tree_excludes(input->tree, node->name);

    bool is_binary = false;
    bool entered = enter(node, &is_binary, error);
    bool has_code = node->children.count || node->has_modules;
    if (entered && has_code &&
        (entered = VECTOR_PUSH(&input->pool, error, &parent->children, node)))
        *kept = node;
    else
        node_release(node);
    if (entered)
        return true;
    bool ends_archive = parent->budget && parent->budget->is_spent;
    return error_is_the_inputs(error) && !ends_archive && (!is_binary || node->excluded) &&
           node_add_unexamined(node, error, error);
}

static bool is_metadata(const struct node *archive, const struct member *member) {
    return member->is_file && archive->format->is_metadata &&
           archive->format->is_metadata(archive, member->name);
}

static bool is_kept(const struct node *archive, const struct member *member) {
    const struct tree *tree = archive->input->tree;
    return member->is_file && archive->format->is_file_system &&
           tree->handler->keeps(tree, member->name);
}

static bool admits_member(void *context, const struct member *member, struct error *error) {
    return !is_metadata(context, member) ||
           within_limit(member->size, LIMIT_METADATA_SIZE, "bytes of metadata", error) ||
           FAIL_IN(error, "%s", member->name);
}

static bool has_disk_images_name(const char *name) {
    static const char *const globs[] = {"*.iso", "*.img", "*.ext?", "*.erofs"};
    for (size_t i = 0; i < COUNT_OF(globs); i++) {
        if (name_matches(name, globs[i]))
            return true;
    }
    return false;
}

static bool wants_member(void *context, const struct member *member, struct bytes bytes,
                         bool is_whole) {
    const struct node *archive = context;
    const struct tree *tree = archive->input->tree;
    if (is_metadata(archive, member) || is_kept(archive, member))
        return true;
    if (is_whole)
        return walk_wants(tree, member->name, bytes);
    /* A disk image may start with zeros, but so do weights, which are too large to unpack for a
     * look. */
    if (bytes_are_zero(bytes) && !has_disk_images_name(member->name))
        return false;
    return walk_may_want(tree, member->name, bytes);
}

static bool take_member(void *context, struct member *member, struct error *error) {
    struct node *archive = context;
    struct input *input = archive->input;
    struct budget *budget = archive->budget;
    bool is_record = is_metadata(archive, member);
    if (is_record && !budget_spend(budget, &budget->metadata_size, member->size,
                                   LIMIT_ALL_METADATA_SIZE, "bytes of metadata", error))
        return FAIL_IN(error, "%s", member->name);
    if (!member->content && !(member->is_file && member->unreadable))
        return true;

    struct node model = {input, archive, member->name, member->name,
                         .member = archive->members.count - 1};
    if (archive->parent &&
        !(model.name = pool_format(&input->pool, error, "%s/%s", archive->name, member->name)))
        return false;
    if (member->unreadable) {
        model.excluded = archive->excluded || tree_excludes(input->tree, model.name);
        (void)FAIL_WITH(error, FATBIN_ERROR_UNSUPPORTED,
                        "unpack the archive and name that, or pass this over with --exclude", "%s",
                        member->unreadable);
        return node_add_unexamined(&model, error, error);
    }
    struct node *child = NULL;
    bool stays = is_record || is_kept(archive, member);
    bool is_walked =
        !stays || (!is_record && walk_wants(input->tree, member->name, member->content->bytes));
    model.content = is_walked ? blob_hold(member->content) : NULL;
    model.info = (struct file_info){
        .size = member->size, .modified_ns = (int64_t)((uint64_t)member->modified * 1000000000)};
    if (is_walked && !walk_child(archive, model, &child, error))
        return FAIL_IN(error, "%s", member->name);
    member->node = child;
    /* A rebuild needs the old content of whatever may change, for lists of checksums. */
    if (!stays && (!child || !input->tree->writes || child->action == FATBIN_EXCLUDED))
        blob_release(&member->content);
    if (child && !input->tree->writes)
        blob_release(&child->content);
    input->scratch_size += member->content && !member->content->parent ? member->size : 0;
    return budget_spend(budget, &budget->kept_members,
                        child || (stays && member->content && member->content->mapping.bytes.size),
                        LIMIT_GPU_MEMBERS, "members with GPU code or records", error);
}

struct unpacking walk_members(struct node *archive) {
    const struct tree *tree = archive->input->tree;
    return (struct unpacking){
        .pool = &archive->input->pool,
        .members = &archive->members,
        .budget = archive->budget,
        .hashes = tree->writes || tree->audits,
        .reads_all = tree->audits,
        .threads = tree->options.jobs,
        .monitor = tree->monitor,
        .context = archive,
        .admits = admits_member,
        .wants = wants_member,
        .take = take_member,
    };
}

/* The original lies beside it, or in or beside the channel that it is the "patched" part of. */
bool walk_passes_over(struct node *package, bool *passes_over, struct error *error) {
    struct input *input = package->input;
    const char *original = package->package.made_from;
    *passes_over = false;
    if (package->parent || !input->source.parent || !input->tree->writes || input->tree->restores ||
        !original)
        return true;
    const char *home = path_parent(&input->pool, package->location, error);
    if (!home)
        return false;
    const char *const places[][2] = {{".", "."}, {"../..", "."}, {"../..", path_name(home)}};
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        const char *path = pool_format(&input->pool, error, "%s/%s/%s/%s", home, places[i][0],
                                       places[i][1], original);
        if (!path)
            return false;
        *passes_over |=
            file_info(path).kind == FILE_REGULAR && !file_is_same(file_info(path), package->info);
    }
    if (!*passes_over)
        return true;
    input->action = FATBIN_EXCLUDED;
    return node_add_note(package, "fatpatch made it, so it is passed over unless you name it",
                         error);
}
