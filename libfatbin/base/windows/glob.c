/* Patterns. Windows' own know no brackets, and match a file's short name as well. */
#include "base/path.h"
#include "base/text.h"
#include "base/windows/win32.h"

struct rules {
    bool fold;
    bool brackets;
};

/* `glob` starts behind the opening bracket. False if no bracket closes the set. */
static bool take_set(struct bytes *glob, uint32_t character, bool fold, bool *matches) {
    struct bytes rest = *glob;
    bool inverse = text_take(&rest, "!") || text_take(&rest, "^");
    bool found = false;
    while (rest.size) {
        uint32_t first = win32_take_character(&rest, fold);
        bool is_range = rest.size > 1 && rest.data[1] != ']' && text_take(&rest, "-");
        uint32_t last = is_range ? win32_take_character(&rest, fold) : first;
        found |= first <= character && character <= last;
        if (text_take(&rest, "]")) {
            *glob = rest;
            *matches = found != inverse;
            return true;
        }
    }
    return false;
}

static bool take_one(struct bytes *text, struct bytes *glob, struct rules rules) {
    uint32_t character = win32_take_character(text, rules.fold);
    uint32_t wanted = win32_take_character(glob, rules.fold);
    bool matches;
    if (wanted == '[' && rules.brackets && take_set(glob, character, rules.fold, &matches))
        return matches;
    return wanted == '?' || wanted == character;
}

static bool matches(struct bytes text, struct bytes glob, struct rules rules) {
    /* Where to go on if the last star must take more. */
    struct bytes text_at_star = {0};
    struct bytes glob_at_star = {0};
    while (text.size || glob.size) {
        if (text_take(&glob, "*")) {
            text_at_star = text;
            glob_at_star = glob;
        } else if (!text.size || !glob.size || !take_one(&text, &glob, rules)) {
            if (!text_at_star.size)
                return false;
            win32_take_character(&text_at_star, false);
            text = text_at_star;
            glob = glob_at_star;
        }
    }
    return true;
}

bool name_matches(const char *name, const char *glob) {
    return matches(bytes_of_text(name), bytes_of_text(glob), (struct rules){.brackets = true});
}

bool path_matches_whole(const char *path, const char *glob) {
    return matches(bytes_of_text(path), bytes_of_text(glob), (struct rules){true, true});
}

static bool add_matches(struct pool *pool, const char *directory, struct bytes part,
                        struct rules rules, string_list *found, struct error *error) {
    const char *name = pool_copy(pool, part, error);
    if (!name)
        return false;
    if (!strpbrk(name, rules.brackets ? "*?[" : "*?")) {
        const char *path = path_join(pool, directory, name, error);
        return path &&
               (file_link_info(path).kind == FILE_MISSING || VECTOR_PUSH(pool, error, found, path));
    }
    string_list entries = {0};
    if (!directory_list(pool, directory, &entries, error))
        return !win32_blames_machine();
    FOR_EACH (entry, &entries) {
        const char *its_name = path_name(*entry);
        if ((its_name[0] != '.' || name[0] == '.') &&
            matches(bytes_of_text(its_name), part, rules) &&
            !VECTOR_PUSH(pool, error, found, *entry))
            return false;
    }
    return true;
}

static bool expand(struct pool *pool, const char *directory, const char *glob, bool brackets,
                   string_list *paths, struct error *error) {
    string_list level = {.items = &directory, .count = 1};
    struct bytes rest = bytes_of_text(glob);
    for (struct bytes part; text_take_word(&rest, path_separators, &part);) {
        string_list next = {0};
        FOR_EACH (parent, &level) {
            if (!add_matches(pool, *parent, part, (struct rules){true, brackets}, &next, error))
                return false;
        }
        level = next;
    }
    VECTOR_SORT(&level, compare_strings);
    FOR_EACH (path, &level) {
        if (!VECTOR_PUSH(pool, error, paths, *path))
            return false;
    }
    return true;
}

bool path_expand(struct pool *pool, const char *directory, const char *glob, string_list *paths,
                 struct error *error) {
    return expand(pool, directory, glob, true, paths, error);
}

bool path_expand_argument(struct pool *pool, const char *argument, string_list *paths,
                          struct error *error) {
    size_t root = path_root_length(argument);
    size_t fixed = root + strcspn(argument + root, "*?");
    size_t before = paths->count;
    if (argument[fixed]) {
        while (fixed > root && !is_one_of(argument[fixed - 1], path_separators))
            fixed--;
        const char *directory = fixed ? pool_copy(pool, bytes_of(argument, fixed), error) : ".";
        if (!directory || !expand(pool, directory, argument + fixed, false, paths, error))
            return false;
        for (size_t i = before; !fixed && i < paths->count; i++)
            paths->items[i] += strlen("./");
    }
    return paths->count > before || VECTOR_PUSH(pool, error, paths, argument);
}
