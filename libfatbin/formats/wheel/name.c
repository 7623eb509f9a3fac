/* A wheel's name, and the header fields that repeat it. */
#include "base/path.h"
#include "base/text.h"
#include "formats/wheel/wheel.h"
#include "formats/wheel_variant.h"

#include <stdlib.h>

#define BUILD_TAG_WORD "fatpatch"
#define LABEL_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789_."

/* Takes the next line of the header, without its end. False at the blank line that ends it. */
static bool take_header_line(struct bytes *text, struct bytes *line) {
    *line = bytes_of(text->data, bytes_find(*text, 0, bytes_of_text("\n")));
    struct bytes rest = bytes_from(*text, line->size + 1);
    line->size -= line->size && line->data[line->size - 1] == '\r';
    if (line->size)
        *text = rest;
    return line->size != 0;
}

static bool is_field(struct bytes line, const char *field, struct bytes *value) {
    size_t length = strlen(field);
    if (line.size <= length || line.data[length] != ':')
        return false;
    for (size_t i = 0; i < length; i++) {
        if (to_lower(line.data[i]) != to_lower(field[i]))
            return false;
    }
    line = bytes_from(line, length + 1);
    *value = bytes_of(line.data, 0);
    text_take_word(&line, WHITE_SPACE, value);
    return true;
}

static bool take_field(struct bytes *text, const char *field, struct bytes *value) {
    struct bytes line;
    while (take_header_line(text, &line)) {
        if (is_field(line, field, value))
            return true;
    }
    return false;
}

const char *wheel_field_text(struct pool *pool, struct bytes text, const char *field,
                             struct error *error) {
    struct buffer joined = {.pool = pool, .error = error};
    struct bytes line;
    struct bytes word;
    bool is_found = false;
    while (!is_found && take_header_line(&text, &line))
        is_found = is_field(line, field, &word);
    if (!is_found)
        return "";
    line = bytes_from(line, strlen(field) + 1);
    do {
        while (text_take_word(&line, WHITE_SPACE, &word)) {
            buffer_format(&joined, "%s", joined.content.count ? " " : "");
            buffer_append(&joined, word);
        }
    } while (take_header_line(&text, &line) && is_one_of(line.data[0], " \t"));
    return joined.failed ? NULL : buffer_text(&joined);
}

/* Sets a field of such a text, adding it if it is missing. An empty value removes it. */
static bool set_field(struct pool *pool, struct bytes *text, const char *field, const char *value,
                      struct error *error) {
    const char *line_end = text_contains(*text, "\r\n") ? "\r\n" : "\n";
    struct buffer result = {.pool = pool, .error = error};
    struct bytes rest = *text;
    struct bytes line;
    struct bytes old_value;
    bool set = false;
    while (!set && take_header_line(&rest, &line)) {
        set = is_field(line, field, &old_value);
        if (!set) {
            buffer_append(&result, line);
            buffer_format(&result, "%s", line_end);
        }
    }
    if (value[0])
        buffer_format(&result, "%s: %s%s", field, value, line_end);
    buffer_append(&result, rest);
    *text = buffer_bytes(&result);
    return !result.failed;
}

static bool is_variant(const struct wheel *wheel) {
    FOR_EACH (member, &wheel->zip.members) {
        if (variant_has_name(bytes_of_text(member->name)))
            return true;
    }
    return false;
}

/* A build tag starts with a digit, and a Python tag never does. */
bool wheel_split_name(char *text, struct wheel_name *name) {
    size_t dashes = 0;
    for (const char *next = text; *next; next++)
        dashes += *next == '-';
    if (!text_ends_with(text, ".whl") || dashes < 4 || dashes > 6)
        return false;
    text[strlen(text) - strlen(".whl")] = 0;
    bool has_build = dashes > 4 && is_digit(strchr(strchr(text, '-') + 1, '-')[1]);
    size_t label_count = dashes - 4 - has_build;
    const char **parts[] = {&name->distribution, &name->version, &name->build};
    name->build = name->label = "";
    for (size_t i = 0; i < (has_build ? 3 : 2); i++) {
        *parts[i] = text;
        text += strcspn(text, "-");
        *text++ = 0;
    }
    name->tags = text;
    if (!label_count || !text_is_made_of(text, "_.-"))
        return text_is_made_of(text, "_.-");
    text = strrchr(text, '-');
    *text++ = 0;
    name->label = text;
    return label_count == 1 && text[0] && !text[strspn(text, LABEL_CHARACTERS)];
}

/* In a wheel that is no variant, what looks like a label is a misspelt name. */
static bool split_name_for(const struct wheel *wheel, char *text, struct wheel_name *name) {
    return wheel_split_name(text, name) && (!name->label[0] || is_variant(wheel));
}

/* One dotted set of the Tag fields' first, second or third parts. */
static void append_tag_set(struct buffer *tags, struct bytes wheel_text, int position) {
    size_t start = tags->content.count;
    struct bytes tag;
    while (take_field(&wheel_text, "Tag", &tag)) {
        struct bytes part = {0};
        for (int i = 0; i <= position; i++)
            text_take_word(&tag, "-", &part);
        struct bytes known = bytes_from(buffer_bytes(tags), start);
        struct bytes earlier;
        bool repeated = false;
        while (text_take_word(&known, ".", &earlier))
            repeated |= bytes_equal(earlier, part);
        if (!repeated && part.size)
            buffer_format(tags, "%s%.*s", tags->content.count > start ? "." : "",
                          TEXT_ARGUMENT(part));
    }
}

/* For a wheel that was saved under another name. */
static bool name_from_content(struct pool *pool, struct wheel *wheel, struct error *error) {
    struct buffer text = {.pool = pool, .error = error};
    struct bytes rest = wheel->wheel_text;
    struct bytes build;
    buffer_format(&text, "%s", wheel->stem);
    if (take_field(&rest, "Build", &build))
        buffer_format(&text, "-%.*s", TEXT_ARGUMENT(build));
    for (int position = 0; position < 3; position++) {
        buffer_format(&text, "-");
        append_tag_set(&text, wheel->wheel_text, position);
    }
    if (is_variant(wheel)) {
        json_t *variant = variant_read(wheel->zip.file, NULL, error);
        if (!variant)
            return false;
        buffer_format(&text, "-%s", variant_label(variant));
        json_decref(variant);
    }
    buffer_format(&text, ".whl");
    return !text.failed &&
           ((text_is_made_of(buffer_text(&text), "_.+!-") &&
             split_name_for(wheel, (char *)text.content.items, &wheel->name)) ||
            FAIL_DAMAGED(error, "neither its file name nor its WHEEL file gives a wheel's name"));
}

static bool add_local_version(struct pool *pool, struct wheel *wheel, const char *label,
                              struct error *error) {
    struct bytes rest = wheel->metadata_text;
    struct bytes stated;
    if (!take_field(&rest, "Version", &stated))
        return FAIL_DAMAGED(error, "its METADATA has no version");
    const char *joint = text_contains(stated, "+") ? "." : "+";
    const char *version = pool_format(pool, error, "%.*s%s%s", TEXT_ARGUMENT(stated), joint, label);
    wheel->new_name.version = pool_format(pool, error, "%s%s%s", wheel->name.version, joint, label);
    wheel->new_stem = pool_format(pool, error, "%s%s%s", wheel->stem, joint, label);
    return version && wheel->new_name.version && wheel->new_stem &&
           set_field(pool, &wheel->metadata_text, "Version", version, error);
}

/* The specification has a tool stop at a major version that it does not know. */
static bool check_version(struct bytes wheel_text, struct error *error) {
    struct bytes version;
    unsigned major;
    return !take_field(&wheel_text, "Wheel-Version", &version) ||
           !text_take_number(&version, &major) || major <= 1 ||
           FAIL_WITH(error, FATBIN_ERROR_UNSUPPORTED, "upgrade fatpatch",
                     "its Wheel-Version is newer than this fatpatch");
}

bool wheel_own_name(struct node *node, struct wheel_name *name, struct error *error) {
    struct pool *pool = &node->input->pool;
    struct wheel *wheel = node->state;
    char *file_name = pool_copy(pool, bytes_of_text(path_name(node->name)), error);
    bool is_known = file_name && (split_name_for(wheel, file_name, &wheel->name) ||
                                  name_from_content(pool, wheel, error));
    *name = wheel->name;
    return is_known;
}

bool wheel_choose_name(struct node *node, struct error *error) {
    const struct fatbin_options *options = &node->input->tree->options;
    struct pool *pool = &node->input->pool;
    struct wheel *wheel = node->state;
    if (!check_version(wheel->wheel_text, error) || !wheel_own_name(node, &wheel->new_name, error))
        return false;
    wheel->new_stem = wheel->stem;

    if (node->parent || options->flags & FATBIN_KEEP_NAME)
        return true;
    const char *label = options->local_version;
    if (label && !add_local_version(pool, wheel, label, error))
        return false;
    if (label && !options->build_tag)
        return true;
    /* Installers compare the number first, so the next one wins over the original. */
    const char **build = &wheel->new_name.build;
    *build = options->build_tag
                 ? options->build_tag
                 : pool_format(pool, error, "%llu" BUILD_TAG_WORD, strtoull(*build, NULL, 10) + 1);
    return *build && set_field(pool, &wheel->wheel_text, "Build", *build, error);
}

const char *wheel_project_name(struct pool *pool, const char *distribution, struct error *error) {
    char *name = pool_copy(pool, bytes_of_text(distribution), error);
    size_t length = 0;
    for (; name && *distribution; distribution++) {
        if (!is_one_of(*distribution, "-_."))
            name[length++] = to_lower(*distribution);
        else if (!length || name[length - 1] != '-')
            name[length++] = '-';
    }
    if (name)
        name[length] = 0;
    return name;
}

bool wheel_take_name(struct node *node, const char *file_name, struct error *error) {
    struct pool *pool = &node->input->pool;
    struct wheel *wheel = node->state;
    struct wheel_name *own = &wheel->new_name;
    const char *tag = node->input->tree->options.build_tag;
    struct wheel_name given;
    char *text = pool_copy(pool, bytes_of_text(file_name), error);
    if (!text)
        return false;
    bool is_valid = split_name_for(wheel, text, &given);
    if (!is_valid)
        given = *own;
    own->build = tag ? tag : is_valid ? given.build : wheel->name.build;
    const char *fitting = wheel_file_name(pool, own, error);
    const char *project = wheel_project_name(pool, own->distribution, error);
    const char *given_project = wheel_project_name(pool, given.distribution, error);
    if (!fitting || !project || !given_project ||
        !set_field(pool, &wheel->wheel_text, "Build", own->build, error))
        return false;
    if (!is_valid)
        return node_add_note(node,
                             pool_format(pool, error,
                                         "installers take it only under a wheel's name, such as %s",
                                         fitting),
                             error);
    if (strcmp(project, given_project) == 0 && strcmp(own->version, given.version) == 0 &&
        strcmp(own->build, given.build) == 0 && strcmp(own->tags, given.tags) == 0 &&
        strcmp(own->label, given.label) == 0)
        return true;
    return FAIL(error, FATBIN_ERROR_USAGE, "%s is the name of another wheel", file_name) ||
           FAIL_ADVISING(error, "name it %s, or give a directory", fitting);
}

const char *wheel_file_name(struct pool *pool, const struct wheel_name *name, struct error *error) {
    return pool_format(pool, error, "%s-%s-%s%s%s%s%s.whl", name->distribution, name->version,
                       name->build, name->build[0] ? "-" : "", name->tags,
                       name->label[0] ? "-" : "", name->label);
}
