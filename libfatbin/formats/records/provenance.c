#include "formats/records/provenance.h"

#include <stdio.h>

static bool list_gains(struct node *top, struct gains *gains, struct error *error) {
    node_list binaries = {0};
    if (!node_list_binaries(top, &binaries, error))
        return false;
    FOR_EACH (binary, &binaries) {
        if (!top->input->tree->handler->list_gains(*binary, gains, error))
            return false;
    }
    return true;
}

const char *provenance_targets(struct node *node, struct error *error) {
    struct pool *pool = &node->input->pool;
    struct gains gains = {0};
    arch_list targets = {0};
    bool listed = list_gains(node, &gains, error);
    FOR_EACH (target, &node->input->tree->targets)
        listed = listed && VECTOR_PUSH(pool, error, &targets, *target);
    FOR_EACH (gpu, &gains.inherited_gpus) {
        bool is_new = true;
        FOR_EACH (known, &targets)
            is_new &= known->number != gpu->number;
        listed = listed && (!is_new || VECTOR_PUSH(pool, error, &targets, *gpu));
    }
    return listed ? targets_text(pool, &targets, error) : NULL;
}

static void add_version(struct buffer *versions, struct ptxas_version version) {
    char text[40];
    snprintf(text, sizeof text, "%u.%u.%u", version.major, version.minor, version.patch);
    if (!strstr(buffer_text(versions), text))
        buffer_format(versions, "%s%s", versions->content.count ? "," : "", text);
}

const char *provenance_ptxas(struct node *node, struct error *error) {
    struct buffer versions = {.pool = &node->input->pool, .error = error};
    struct gains gains = {0};
    if (!list_gains(node, &gains, error))
        return NULL;
    FOR_EACH (version, &gains.compilers)
        add_version(&versions, *version);
    return versions.failed ? NULL : buffer_text(&versions);
}
