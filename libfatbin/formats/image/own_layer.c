#include "formats/image/own_layer.h"

#include "archive/tar.h"
#include "base/path.h"
#include "formats/image/file_system.h"

/* What is to be written under one name. */
struct entry {
    const char *name;
    const struct member *member; /* Of a hard link, its first name's; NULL for a whiteout. */
};

struct listing {
    const struct own_layer *layer;
    const struct node *node;
    struct pool *pool;
    struct error *error;
    struct table members; /* Those that do not go. */
    struct table listed;
    VECTOR(struct entry) entries;
};

static const struct replaced_name *replaced(const struct listing *listing, const char *name) {
    return table_get_text(&listing->layer->replaced_names, name);
}

static bool differs_from_beneath(const struct listing *listing, const struct member *file) {
    const struct replaced_name *old = replaced(listing, file->name);
    bool changes = file->fate == MEMBER_CHANGES;
    if (!old || !old->is_beneath)
        return changes || old;
    return !digest_is(old->digest, digest_bytes(changes ? &file->new_digest : &file->digest));
}

/* Directories are listed again, or a container would get them with other owners and modes. */
static bool add_entry(struct listing *listing, const char *name, const struct member *member) {
    for (size_t end = 0; name[end]; end++) {
        const struct member *directory =
            name[end] == '/' ? table_get(&listing->members, bytes_of(name, end)) : NULL;
        if (!directory || table_get_text(&listing->listed, directory->name))
            continue;
        if (!table_put_text(listing->pool, &listing->listed, directory->name, directory,
                            listing->error) ||
            !VECTOR_PUSH(listing->pool, listing->error, &listing->entries,
                         (struct entry){directory->name, directory}))
            return false;
    }
    return VECTOR_PUSH(listing->pool, listing->error, &listing->entries,
                       (struct entry){name, member});
}

static bool list_files(struct listing *listing) {
    FOR_EACH (member, &listing->node->members) {
        const struct member *file = member->stated_target
                                        ? table_get_text(&listing->members, member->stated_target)
                                        : member;
        if (member->fate != MEMBER_GOES && file && file->is_file &&
            differs_from_beneath(listing, file) && !add_entry(listing, member->name, file))
            return false;
    }
    return true;
}

/* One whiteout does for a directory and all that is in it. */
static bool list_whiteouts(struct listing *listing) {
    string_list names = {0};
    struct table absent = {0};
    bool listed = true;
    FOR_EACH (member, &listing->node->members) {
        const struct replaced_name *old = replaced(listing, member->name);
        if (member->fate == MEMBER_GOES && (!old || old->is_beneath))
            listed = listed && VECTOR_PUSH(listing->pool, listing->error, &names, member->name);
    }
    FOR_EACH (name, &listing->layer->hidden) {
        if (!table_get_text(&listing->members, *name))
            listed = listed && VECTOR_PUSH(listing->pool, listing->error, &names, *name);
    }
    FOR_EACH (name, &names)
        listed = listed && table_put_text(listing->pool, &absent, *name, *name, listing->error);
    FOR_EACH (name, &names) {
        size_t start = (size_t)(path_name(*name) - *name);
        if (!start || !table_get(&absent, bytes_of(*name, start - 1)))
            listed = listed && add_entry(listing, *name, NULL);
    }
    return listed;
}

/* In the members' order, a file comes before its hard links. Added members are put into it, so that
 * several runs give the layer that one would. */
static int compare_entries(const void *a, const void *b) {
    return file_system_compare(((const struct entry *)a)->name, ((const struct entry *)b)->name);
}

static bool lay_out_entry(struct listing *listing, struct entry entry, bytes_list *parts) {
    struct pool *pool = listing->pool;
    if (!entry.member) {
        const char *last = path_name(entry.name);
        struct member whiteout = {pool_format(pool, listing->error, "%.*s" WHITEOUT "%s",
                                              (int)(last - entry.name), entry.name, last),
                                  .is_added = true, .new_content = bytes_of_text("")};
        return whiteout.name &&
               tar_lay_out(pool, &whiteout, whiteout.name, -1, parts, listing->error);
    }
    struct member member = *entry.member;
    bool is_carried_over = member.is_file && member.fate == MEMBER_STAYS;
    if (is_carried_over)
        member.new_content = member.content->bytes;
    return tar_lay_out(pool, &member, entry.name,
                       is_carried_over ? -1 : listing->node->input->tree->source_date, parts,
                       listing->error);
}

static bool lay_out(struct listing *listing, bytes_list *parts) {
    FOR_EACH (member, &listing->node->members) {
        if (member->fate != MEMBER_GOES &&
            !table_put_text(listing->pool, &listing->members, member->name, member, listing->error))
            return false;
    }
    if (!list_files(listing) || !list_whiteouts(listing))
        return false;
    VECTOR_SORT(&listing->entries, compare_entries);
    FOR_EACH (entry, &listing->entries) {
        if (!lay_out_entry(listing, *entry, parts))
            return false;
    }
    return tar_lay_out_end(listing->pool, parts, listing->error);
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

bool own_layer_write(struct own_layer *layer, const struct node *file_system, struct draft *draft,
                     struct error *error) {
    const struct tree *tree = file_system->input->tree;
    struct pool pool = {0};
    struct listing listing = {layer, file_system, &pool, .error = error};
    bytes_list parts = {0};
    struct hasher hasher = hasher_start();
    /* The specification names no other compression. */
    if (layer->compression && layer->compression != COMPRESSION_ZSTD)
        layer->compression = COMPRESSION_GZIP;
    struct encoder *encoder =
        lay_out(&listing, &parts)
            ? encoder_open(layer->compression, draft, tree->options.jobs, tree->monitor, error)
            : NULL;
    bool written = encoder != NULL;
    FOR_EACH (part, &parts) {
        hasher_add(&hasher, *part);
        written = written && encoder_write(encoder, *part, error);
    }
    layer->diff_id = hasher_finish(&hasher);
    layer->is_empty = !listing.entries.count;
    written = encoder_close(encoder, written, error) && reads_back(&parts, draft, error);
    pool_free(&pool);
    return written;
}
