#include "formats/image/view.h"

#include "base/limits.h"
#include "base/path.h"
#include "base/text.h"

#include <stdio.h>

enum {
    PATH_LIMIT = 4096 /* The kernel's. */
};

static struct view_entry *add(struct view *view, const char *path, struct error *error) {
    struct view_entry *parent = &view->root;
    for (size_t end = 1; path[end - 1]; end++) {
        if (path[end] && path[end] != '/')
            continue;
        struct view_entry *entry = table_get(&view->by_path, bytes_of(path, end));
        if (!entry) {
            if (!(entry = POOL_NEW(view->pool, struct view_entry, 1, error)))
                return NULL;
            *entry =
                (struct view_entry){pool_copy(view->pool, bytes_of(path, end), error), parent,
                                    .info = {FILE_DIRECTORY, .inode = view->by_path.count + 1}};
            if (!table_put_text(view->pool, &view->by_path, entry->path, entry, error) ||
                !VECTOR_PUSH(view->pool, error, &parent->children, entry->path))
                return NULL;
        }
        parent = entry;
    }
    return parent;
}

const struct view_entry *view_find(const struct view *view, const char *path, bool follows_last) {
    char texts[2][PATH_LIMIT];
    const struct view_entry *entry = path[0] == '/' ? &view->root : NULL;
    struct bytes rest = bytes_of_text(path);
    size_t links = 0;
    for (struct bytes name; entry && text_take_word(&rest, "/", &name);) {
        char child[PATH_LIMIT];
        snprintf(child, sizeof child, "%s/%.*s", entry == &view->root ? "" : entry->path,
                 (int)name.size, name.data);
        entry = text_is(name, ".")    ? entry
                : text_is(name, "..") ? entry->parent
                                      : table_get_text(&view->by_path, child);
        if (!entry || entry->info.kind != FILE_LINK || (!follows_last && !rest.size))
            continue;
        char *text = texts[links % 2];
        const char *link = entry->member->link;
        if (++links > LIMIT_LINKS ||
            snprintf(text, PATH_LIMIT, "%s/%.*s", link, (int)rest.size, rest.data) >= PATH_LIMIT)
            return NULL;
        rest = bytes_of_text(text);
        entry = link[0] == '/' ? &view->root : entry->parent;
    }
    return entry;
}

static bool expand_part(const struct view *view, const char *directory, const char *part,
                        string_list *paths, struct error *error) {
    const struct view_entry *entry = view_find(view, directory, true);
    bool is_literal = !strpbrk(part, "*?[");
    for (size_t i = 0; entry && i < (is_literal ? 1 : entry->children.count); i++) {
        const char *name = is_literal ? part : path_name(entry->children.items[i]);
        if (!is_literal && !name_matches(name, part))
            continue;
        const char *path = path_join(view->pool, directory, name, error);
        if (!path || (view_find(view, path, false) && !VECTOR_PUSH(view->pool, error, paths, path)))
            return false;
    }
    return true;
}

static const struct view *view_of(const struct file_system *system) {
    return (const struct view *)system;
}

static bool expand(const struct file_system *system, struct pool *pool, const char *directory,
                   const char *glob, string_list *paths, struct error *error) {
    (void)pool;
    const struct view *view = view_of(system);
    string_list found = {&directory, 1, 1};
    struct bytes rest = bytes_of_text(glob);
    bool expanded = true;
    for (struct bytes word; expanded && text_take_word(&rest, "/", &word);) {
        const char *part = pool_copy(view->pool, word, error);
        string_list next = {0};
        expanded = part != NULL;
        FOR_EACH (path, &found)
            expanded = expanded && expand_part(view, *path, part, &next, error);
        found = next;
    }
    FOR_EACH (path, &found)
        expanded = expanded && VECTOR_PUSH(view->pool, error, paths, *path);
    return expanded;
}

static struct file_info info(const struct file_system *system, const char *path, bool follows) {
    const struct view_entry *entry = view_find(view_of(system), path, follows);
    return entry ? entry->info : (struct file_info){0};
}

static const char *resolve(const struct file_system *system, struct pool *pool, const char *path) {
    (void)pool;
    const struct view_entry *entry = view_find(view_of(system), path, true);
    return entry ? entry->path : NULL;
}

static bool list(const struct file_system *system, struct pool *pool, const char *directory,
                 string_list *paths) {
    (void)pool;
    const struct view_entry *entry = view_find(view_of(system), directory, true);
    if (entry)
        *paths = entry->children;
    return entry != NULL;
}

static bool map(const struct file_system *system, const char *path, struct mapping *file) {
    const struct view_entry *entry = view_find(view_of(system), path, true);
    if (!entry || !entry->member || !entry->member->content)
        return false;
    *file = (struct mapping){entry->member->content->bytes, entry->info};
    return true;
}

/* The member keeps its content. */
static void unmap(struct mapping *file) {
    (void)file;
}

/* A hard link comes after the name that has its content. */
bool view_open(struct view *view, struct pool *pool, const struct node *file_system,
               struct error *error) {
    *view = (struct view){{info, resolve, list, expand, map, unmap},
                          {"/", &view->root, .info.kind = FILE_DIRECTORY},
                          .pool = pool};
    FOR_EACH (member, &file_system->members) {
        char path[PATH_LIMIT];
        if (snprintf(path, sizeof path, "/%s", member->name) >= PATH_LIMIT)
            continue;
        struct view_entry *entry = add(view, path, error);
        if (!entry)
            return false;
        snprintf(path, sizeof path, "/%s", member->stated_target ? member->stated_target : "");
        const struct view_entry *first = table_get_text(&view->by_path, path);
        entry->member = first ? first->member : member;
        entry->info = first ? first->info
                            : (struct file_info){member->is_file        ? FILE_REGULAR
                                                 : member->is_directory ? FILE_DIRECTORY
                                                 : member->link         ? FILE_LINK
                                                                        : FILE_OTHER,
                                                 .size = member->size, .inode = entry->info.inode};
    }
    return true;
}
