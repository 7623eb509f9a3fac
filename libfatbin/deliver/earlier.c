#include "deliver/earlier.h"

#include "base/path.h"
#include "base/text.h"
#include "deliver/changes.h"
#include "deliver/store.h"
#include "formats/image/stores.h"
#include "formats/records/archive_records.h"
#include "rewrite/original.h"

enum earlier_state {
    OUTPUT_IS_CURRENT, /* It lacks nothing that the input has. */
    OUTPUT_IS_BEHIND,
    OUTPUT_IS_AHEAD, /* It has code that the new output would not. */
    OUTPUT_IS_FOREIGN,
};

struct comparison {
    enum earlier_state state; /* The worst of any part. */
    struct error *error;
};

static bool conclude(struct comparison *comparison, enum earlier_state state) {
    comparison->state = MAX(comparison->state, state);
    return true;
}

static bool has_all_additions(const struct record *record, const struct record *of) {
    FOR_EACH (addition, &of->additions) {
        if (!record_addition(record, addition->module_id, addition->arch))
            return false;
    }
    return true;
}

static bool runs_as_well(const struct plan *plan, const struct plan *as) {
    bool does = plan->modules.count == as->modules.count;
    for (size_t i = 0; does && i < plan->modules.count; i++) {
        for (size_t j = 0; j < plan->targets->count; j++)
            does &= plan->modules.items[i].verdicts[j].report.before <=
                    as->modules.items[i].verdicts[j].report.before;
    }
    return does;
}

/* A member's is known already. A file's content may have been let go. */
static bool digest_of_binary(const struct node *node, struct digest *digest, struct error *error) {
    struct task *task = gpu_file_of(node)->task;
    if (!task->binary.has_digest && task->content)
        task->binary.digest = digest_of(task->content->bytes);
    else if (!task->binary.has_digest && !file_digest(node->location, &task->binary.digest, error))
        return false;
    task->binary.has_digest = true;
    *digest = task->binary.digest;
    return true;
}

static bool is_asked_for(const struct session *session, unsigned gpu) {
    bool is = false;
    FOR_EACH (target, &session->tree.targets)
        is |= target->number == gpu;
    return is;
}

/* An image with a store is made anew from its input, so the run must ask for all that it has
 * and the input lacks. */
static bool compare_store(const struct node *node, const struct member *member,
                          struct comparison *comparison) {
    const struct session *session = session_of(node);
    const struct member *own = image_store_member(node, member->name);
    struct bytes content = member->content ? member->content->bytes : bytes_of_text("");
    const struct sidecar_cubin *cubins;
    size_t count = 0;
    bool fills_store = session->purpose.aim == AIM_ADD && node->image.stores.count;
    if ((own && own->check == member->check) || !pack_list_cubins(content, &cubins, &count))
        return true;
    for (size_t i = 0; i < count; i++) {
        if (image_store_serves_beside(node, member->name, cubins[i].gpu))
            continue;
        if (!fills_store || !is_asked_for(session, cubins[i].gpu))
            return conclude(comparison, OUTPUT_IS_AHEAD);
    }
    return conclude(comparison, OUTPUT_IS_BEHIND);
}

/* Whether the new output can be made from the earlier one, so that architectures add up. */
static bool can_carry_on(const struct node *node, const struct node *earlier,
                         enum original_state state) {
    const struct session *session = session_of(node);
    const struct task *own = gpu_file_of(node)->task;
    const struct task *other = gpu_file_of(earlier)->task;
    if (node_obstacle(node) || node->action == FATBIN_EXCLUDED)
        return false;
    if (session->purpose.aim == AIM_ADD)
        return (state == ORIGINAL_RECOVERABLE || own->binary.record.pruned) &&
               has_all_additions(&other->binary.record, &own->binary.record);
    return session_has_flag(session, FATBIN_SKIP_EXISTING) && !changes_are_due(earlier) &&
           runs_as_well(&other->plan, &own->plan);
}

static bool compare_binaries(struct node *node, const struct node *earlier,
                             struct comparison *comparison) {
    const struct session *session = session_of(node);
    const struct record *own = &gpu_file_of(node)->task->binary.record;
    const struct record *other = &gpu_file_of(earlier)->task->binary.record;
    enum original_state state;
    struct digest digest;
    struct digest origin = other->original_digest;
    if (!digest_of_binary(node, &digest, comparison->error) ||
        !original_check(&gpu_file_of(earlier)->task->binary, &state, comparison->error) ||
        (state == ORIGINAL_ITSELF && !digest_of_binary(earlier, &origin, comparison->error)))
        return false;
    /* A member may be an earlier copy of the input's. A file of its own is the user's original. */
    bool may_be_original = earlier->parent || session->tree.restores;
    if (state == ORIGINAL_CHANGED || state == ORIGINAL_PATCH_CHANGED ||
        (state == ORIGINAL_ITSELF && !may_be_original) ||
        !(digest_is(origin, digest_bytes(&digest)) ||
          digest_is(origin, digest_bytes(&own->original_digest))))
        return conclude(comparison, OUTPUT_IS_FOREIGN);

    if (session->purpose.aim == AIM_ADD && gpu_file_of(node)->uses_store) {
        FOR_EACH (addition, &other->additions) {
            if (!record_addition(own, addition->module_id, addition->arch) &&
                !is_asked_for(session, addition->arch.number))
                return conclude(comparison, OUTPUT_IS_AHEAD);
        }
        return conclude(comparison, OUTPUT_IS_BEHIND);
    }
    if (!can_carry_on(node, earlier, state))
        return conclude(comparison,
                        has_all_additions(own, other) ? OUTPUT_IS_BEHIND : OUTPUT_IS_AHEAD);
    gpu_file_inherit(gpu_file_of(node), gpu_file_of(earlier));
    return true;
}

/* Passes over the metadata, and adds up what tells its content. */
static const struct member *next_member(const struct node *node, size_t *index,
                                        uint64_t *metadata) {
    while (*index < node->members.count) {
        const struct member *member = &node->members.items[(*index)++];
        if (node->format->is_file_system &&
            (image_store_owns(member->name) ||
             (member->is_directory && strcmp(member->name, "etc") == 0)))
            continue;
        if (!node->format->is_metadata || !node->format->is_metadata(node, member->name))
            return member;
        *metadata += member->check;
    }
    return NULL;
}

/* A local version renames a wheel's members. */
static bool is_in_same_place(const struct node *node, const struct member *own,
                             const struct member *other) {
    bool may_be_renamed =
        format_is_package(node->format) && node->input->tree->options.local_version;
    return own->attributes == other->attributes &&
           (may_be_renamed || strcmp(own->name, other->name) == 0) &&
           strcmp(own->target ? own->target : "", other->target ? other->target : "") == 0;
}

/* Someone has signed or attested it since, and a new output would lose that. */
static bool is_signed(const struct node *earlier) {
    return earlier->obstacle.present && earlier->obstacle.reason == FATBIN_REASON_SIGNED_ARCHIVE;
}

/* A rebuild keeps the order of the members. */
/* NOLINTNEXTLINE(misc-no-recursion): LIMIT_DEPTH bounds it. */
static bool compare(struct node *node, const struct node *earlier, struct comparison *comparison) {
    if (node->format != earlier->format || !node->binary != !earlier->binary)
        return conclude(comparison, OUTPUT_IS_FOREIGN);
    if (!node->format)
        return !gpu_file_of(node)->task || compare_binaries(node, earlier, comparison);
    uint64_t metadata[2] = {0};
    bool has_changes = false;
    FOR_EACH (member, &earlier->members) {
        if (node->format->is_file_system && image_store_length(member->name))
            compare_store(node, member, comparison);
    }
    if (node->format->is_file_system && store_changes_image(node))
        conclude(comparison, OUTPUT_IS_BEHIND);
    for (size_t own_index = 0, other_index = 0; comparison->state != OUTPUT_IS_FOREIGN;) {
        const struct member *own = next_member(node, &own_index, &metadata[0]);
        const struct member *other = next_member(earlier, &other_index, &metadata[1]);
        if (!own && !other)
            break;
        if (!own || !other || !is_in_same_place(node, own, other))
            return conclude(comparison, OUTPUT_IS_FOREIGN);
        if (own->size == other->size && own->check == other->check)
            continue;
        has_changes = true;
        if (!own->node || !other->node || is_signed(other->node))
            return conclude(comparison, OUTPUT_IS_FOREIGN);
        if (!compare(own->node, other->node, comparison))
            return false;
    }
    /* Our changes explain some differences in the records, but may hide the user's. */
    return metadata[0] == metadata[1] || format_is_package(node->format) ||
           conclude(comparison, has_changes ? OUTPUT_IS_BEHIND : OUTPUT_IS_FOREIGN);
}

static bool is_made_from(const struct package *package, const struct node *node) {
    if (!package->made_from || !package->made_from_sha256)
        return package->made_from != NULL;
    struct digest digest = digest_of(node->content->bytes);
    return strcmp(package->made_from_sha256, digest_hex(&digest).text) == 0;
}

/* An equal package in its own directory is no copy of ours, but the original by its right name. */
static bool lies_beside(const struct node *node, const char *path) {
    struct error ignored;
    const char *home = path_parent(&node->input->pool, node->name, &ignored);
    const char *place = path_parent(&node->input->pool, path, &ignored);
    return !home || !place || file_is_same(file_info(home), file_info(place));
}

static bool walk_and_compare(struct node *node, struct node *earlier,
                             struct comparison *comparison) {
    struct blob *own = blob_of_file(node->location, comparison->error);
    if (!own)
        return false;
    bool is_copy = bytes_equal(own->bytes, earlier->content->bytes);
    blob_release(&own);
    if (is_copy && format_is_package(node->format) && lies_beside(node, earlier->name))
        return conclude(comparison, OUTPUT_IS_FOREIGN);
    if (is_copy || !earlier->content->bytes.size)
        return conclude(comparison, is_copy ? OUTPUT_IS_CURRENT : OUTPUT_IS_BEHIND);
    if (!walk_root(earlier, comparison->error))
        return error_is_the_inputs(comparison->error) && conclude(comparison, OUTPUT_IS_FOREIGN);
    return format_is_package(node->format) && !is_made_from(&earlier->package, node)
               ? conclude(comparison, OUTPUT_IS_FOREIGN)
               : compare(node, earlier, comparison);
}

bool earlier_take_over(struct node *node, const char *path, struct error *error) {
    if (file_info(path).kind != FILE_REGULAR)
        return true;
    struct input input = {.tree = node->input->tree, .is_earlier_output = true};
    struct comparison comparison = {.error = error};
    /* It has the node's location, by whose name NVIDIA's libraries and some formats are known. */
    input.root = (struct node){&input,         NULL, path,
                               node->location, true, .content = blob_of_file(path, error)};
    bool compared = input.root.content && walk_and_compare(node, &input.root, &comparison);
    node_release(&input.root);
    pool_free(&input.pool);
    node->has_earlier_output = compared && comparison.state != OUTPUT_IS_FOREIGN;
    /* A layer follows its source. */
    bool gives_way =
        comparison.state == OUTPUT_IS_FOREIGN ||
        (comparison.state == OUTPUT_IS_AHEAD && session_of(node)->policy.judges_request);
    if (gives_way && table_get_text(&node->input->layer_files, path))
        comparison.state = OUTPUT_IS_BEHIND;
    node->has_current_output = compared && comparison.state == OUTPUT_IS_CURRENT;
    const char *remedy = format_is_package(node->format)
                             ? "move or remove that, or choose another -o or --build-tag"
                             : "move or remove that, or choose another -o";
    return compared && (comparison.state < OUTPUT_IS_AHEAD ||
                        FAIL_WITH(error, FATBIN_ERROR_USAGE, remedy,
                                  "its output would replace %s, which %s", path,
                                  comparison.state == OUTPUT_IS_AHEAD
                                      ? "has code that an earlier run added"
                                      : "fatpatch did not make from this input as it is now"));
}
