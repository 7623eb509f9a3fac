#include "tree/node.h"

#include "base/path.h"

bool tree_excludes(const struct tree *tree, const char *path) {
    for (const char *const *glob = tree->options.excludes; glob && *glob; glob++) {
        if (path_matches(path, *glob))
            return true;
    }
    return false;
}

const struct obstacle *node_obstacle(const struct node *node) {
    while (node && !node->obstacle.present)
        node = node->parent;
    return node ? &node->obstacle : NULL;
}

struct node *node_first(struct node *top) {
    while (top->children.count)
        top = top->children.items[0];
    return top;
}

struct node *node_next(const struct node *top, const struct node *node) {
    if (node == top)
        return NULL;
    struct node *parent = node->parent;
    return node->place + 1 < parent->children.count
               ? node_first(parent->children.items[node->place + 1])
               : parent;
}

/* A file comes before its loose code. */
/* NOLINTNEXTLINE(misc-no-recursion): LIMIT_DEPTH bounds it. */
bool node_list_binaries(struct node *node, node_list *binaries, struct error *error) {
    bool listed = !node->binary || VECTOR_PUSH(&node->input->pool, error, binaries, node);
    FOR_EACH (child, &node->children)
        listed = listed && node_list_binaries(*child, binaries, error);
    return listed;
}

void node_release(struct node *node) {
    FOR_EACH_NODE (each, node) {
        FOR_EACH (member, &each->members)
            blob_release(&member->content);
        blob_release(&each->content);
        blob_release(&each->result);
        if (each->binary)
            each->input->tree->handler->release(each);
    }
}

/* `text` may be the NULL of a failed allocation. */
bool node_add_note(const struct node *node, const char *text, struct error *error) {
    struct pool *pool = &node->input->pool;
    const char *note = text ? pool_format(pool, error, "%s%s%s", node->parent ? node->name : "",
                                          node->parent ? ": " : "", text)
                            : NULL;
    return note && VECTOR_PUSH(pool, error, &node->input->notes, note);
}

bool node_add_unexamined(const struct node *node, const struct error *why, struct error *error) {
    struct pool *pool = &node->input->pool;
    struct error_message message = error_message(why);
    struct error kept = *why;
    if (node->excluded)
        return node_add_note(node, message.text, error);
    struct fatbin_unexamined unexamined = {
        node->name, node_parent_name(node), pool_copy(pool, bytes_of_text(kept.cause), error),
        kept.remedy[0] ? pool_copy(pool, bytes_of_text(kept.remedy), error)
                       : "fetch it again, or pass it over with --exclude"};
    return unexamined.cause && unexamined.remedy &&
           VECTOR_PUSH(pool, error, &node->input->unexamined, unexamined) &&
           node_add_note(node,
                         pool_format(pool, error, "not examined: %s; %s", unexamined.cause,
                                     unexamined.remedy),
                         error);
}

bool input_add_step(struct input *input, const char *purpose, const char *const *arguments,
                    struct error *error) {
    size_t count = 0;
    while (arguments[count])
        count++;
    const char **copy = POOL_NEW(&input->pool, const char *, count + 1, error);
    if (copy)
        memcpy(copy, arguments, count * sizeof *copy);
    return copy && VECTOR_PUSH(&input->pool, error, &input->steps,
                               (struct fatbin_step){purpose, copy, false});
}
