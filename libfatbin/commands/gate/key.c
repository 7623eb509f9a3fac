#include "commands/gate/key.h"

#include "base/path.h"
#include "base/text.h"
#include "formats/formats.h"
#include "formats/packages.h"
#include "formats/wheel_variant.h"

#define DIGITS "0123456789"
#define HEX_DIGITS DIGITS "abcdef"

/* Of a conda build string's hash. auditwheel's has one more. */
enum {
    HASH_LENGTH = 7
};

static void add_text(struct buffer *key, struct bytes text) {
    for (size_t i = 0; i < text.size; i++) {
        uint8_t next = text.data[i];
        bool is_plain = next > ' ' && next < 0x7F && !is_one_of(next, "#%");
        buffer_format(key, is_plain ? "%c" : "%%%02x", is_plain ? to_lower(next) : next);
    }
}

static void add_word(struct buffer *key, struct bytes word) {
    buffer_format(key, " ");
    add_text(key, word.size ? word : bytes_of_text("-"));
}

/* manylinux_2_28_x86_64 becomes linux_x86_64, since a newer build image changes the rest. */
static void add_platform(struct buffer *key, struct bytes tags) {
    struct bytes platform = {0};
    struct bytes system = {0};
    unsigned number;
    text_take_word(&tags, ".", &platform);
    if (text_take(&platform, "manylinux"))
        system = bytes_of_text("linux_");
    else if (text_take(&platform, "musllinux"))
        system = bytes_of_text("musllinux_");
    while (system.size && (text_take(&platform, "_") || text_take_number(&platform, &number)))
        continue;
    add_word(key, system.size ? system : platform);
    add_text(key, system.size ? platform : system);
}

/* Of a local version, only what names a variant stays: +cu124 or +cpu, and not a commit. */
static bool add_wheel(struct buffer *key, struct node *root, struct error *error) {
    struct wheel_name name;
    const char *project = wheel_own_name(root, &name, error)
                              ? wheel_project_name(&root->input->pool, name.distribution, error)
                              : NULL;
    if (!project)
        return false;
    const char *platform = strrchr(name.tags, '-') + 1;
    buffer_format(key, "wheel");
    add_word(key, bytes_of_text(project));
    add_platform(key, bytes_of_text(platform));
    add_word(key, bytes_of(name.tags, (size_t)(platform - 1 - name.tags)));
    struct bytes local = bytes_of_text(name.version + strcspn(name.version, "+"));
    for (struct bytes part; text_take_word(&local, "+.", &part);) {
        if (bytes_start_with(part, bytes_of_text("cu")) || text_is(part, "cpu"))
            add_word(key, part);
    }
    if (name.label[0])
        add_word(key, variant_first_label(name.label));
    return true;
}

/* cuda126_py312h1a2b3c4_5 becomes cuda126_py312. */
static bool add_conda(struct buffer *key, struct node *root, struct error *error) {
    struct conda_name name;
    const char *subdir;
    if (!conda_own_name(root, &name, &subdir, error))
        return false;
    buffer_format(key, "conda");
    add_word(key, bytes_of_text(name.name));
    add_word(key, bytes_of_text(subdir));
    const char *joint = " ";
    struct bytes rest = bytes_of_text(name.build);
    for (struct bytes part; text_take_word(&rest, "_", &part);) {
        const char *text = (const char *)part.data;
        if (part.size > HASH_LENGTH && text[part.size - HASH_LENGTH - 1] == 'h' &&
            strspn(text + part.size - HASH_LENGTH, HEX_DIGITS) == HASH_LENGTH)
            part.size -= HASH_LENGTH + 1;
        if (strspn(text, DIGITS) >= part.size || text_starts_with(text, "fatpatch"))
            continue;
        buffer_format(key, "%s", joint);
        add_text(key, part);
        joint = "_";
    }
    return true;
}

/* libdemo.so.1.2 becomes libdemo.so, and demo-v1.2rc1-linux.zip becomes demo-linux.zip. */
static void add_unversioned(struct buffer *key, const char *name) {
    size_t first = name[0] ? 1 + strcspn(name + 1, "-.") : 0;
    add_word(key, bytes_of(name, first));
    for (name += first; *name;) {
        size_t length = 1 + strcspn(name + 1, "-.");
        bool is_version = is_digit(name[1 + (name[1] == 'v')]);
        bool is_hash = length > HASH_LENGTH && 1 + strspn(name + 1, HEX_DIGITS) == length;
        if (!is_version && !is_hash)
            add_text(key, bytes_of(name, length));
        name += length;
    }
}

const char *key_of_input(struct pool *pool, struct input *input, struct error *error) {
    struct node *root = &input->root;
    struct buffer key = {.pool = pool, .error = error};
    if (format_is_package(root->format)) {
        if (!(root->format == &wheel_format ? add_wheel : add_conda)(&key, root, error))
            return NULL;
    } else {
        buffer_format(&key, "%s",
                      node_is_directory(root) ? "directory"
                      : root->format          ? "archive"
                                              : "file");
        add_unversioned(&key, path_name(node_is_directory(root) ? root->location : root->name));
    }
    return key.failed ? NULL : buffer_text(&key);
}

/* A directory's name is often that of a checkout or a job. */
struct bytes key_family(const char *key) {
    size_t length = 0;
    for (int words = text_starts_with(key, "directory ") ? 1 : 3; words && key[length]; words--)
        length += 1 + strcspn(key + length + 1, " ");
    return bytes_of(key, length);
}
