#include "doctor/shared_libraries.h"

#include "base/text.h"
#include "doctor/frameworks.h"
#include "formats/records/installation.h"
#include "object/interface.h"
#include "tree/nvidia.h"

enum {
    NAME_LIMIT = 64
};

struct opened_file {
    struct mapping content;
    struct object object;
};

static bool open_file(const struct survey *survey, const char *path, struct opened_file *file) {
    static const struct object_options options = {.threads = 1};
    struct error ignored;
    if (!survey_map(survey, path, &file->content))
        return false;
    if (object_open(&file->object, file->content.bytes, &options, &ignored))
        return true;
    object_close(&file->object);
    survey_unmap(survey, &file->content);
    return false;
}

static void close_file(const struct survey *survey, struct opened_file *file) {
    object_close(&file->object);
    survey_unmap(survey, &file->content);
}

struct library *shared_library_read(struct survey *survey, const char *path) {
    struct library *library = POOL_NEW(&survey->pool, struct library, 1, survey->error);
    struct opened_file file;
    if (!survey_check(survey, library != NULL))
        return NULL;
    library->path = path;
    if (!open_file(survey, path, &file))
        return library;
    if (!survey_check(
            survey, object_read_needs(&file.object, &survey->pool, &library->needs, survey->error)))
        library->needs = (struct needs){0};
    close_file(survey, &file);
    return library;
}

static bool is_in_name(uint8_t character) {
    return is_letter(character) || is_digit(character) || is_one_of(character, "._-");
}

/* A message that holds the name is no use of it, so the name must be all of its string. */
static void add_names(struct survey *survey, struct bytes data, string_list *names) {
    struct bytes marker = bytes_of_text(survey->windows ? ".dll" : ".so");
    for (size_t at = 0; (at = bytes_find(data, at, marker)) < data.size;) {
        size_t start = at;
        while (start && at - start < NAME_LIMIT && is_in_name(data.data[start - 1]))
            start--;
        while (at < data.size && is_in_name(data.data[at]))
            at++;
        bool is_whole_string =
            (!start || !data.data[start - 1]) && at < data.size && !data.data[at];
        if (is_whole_string && at - start < NAME_LIMIT &&
            nvidia_owns((const char *)data.data + start))
            SURVEY_PUSH(survey, names,
                        survey_copy(survey, bytes_of(data.data + start, at - start)));
    }
}

struct constants shared_library_constants(struct survey *survey, const char *path,
                                          const char *message) {
    struct constants constants = {0};
    struct opened_file file;
    if (!open_file(survey, path, &file))
        return constants;
    FOR_EACH (section, &file.object.sections) {
        if (section->role != SECTION_DATA || section->writable)
            continue;
        add_names(survey, section->bytes, &constants.names);
        if (message && !constants.has_message)
            constants.has_message = text_contains(section->bytes, message);
    }
    close_file(survey, &file);
    return constants;
}

const char *shared_library_symbol(struct survey *survey, const char *path, const char *start) {
    struct mapping file;
    if (!survey_map(survey, path, &file))
        return NULL;
    struct bytes rest = bytes_from(file.bytes, bytes_find(file.bytes, 0, bytes_of_text(start)));
    size_t length = 0;
    while (length < MIN(rest.size, NAME_LIMIT) && is_in_name(rest.data[length]))
        length++;
    const char *name = length ? survey_copy(survey, bytes_of(rest.data, length)) : NULL;
    survey_unmap(survey, &file);
    return name;
}

static void add_library(struct survey *survey, const char *path, const struct node *binary) {
    const struct tree *tree = survey->input->tree;
    const char *name = binary ? binary->name : survey_shown(survey, path);
    if (binary ? binary->excluded : tree_excludes(tree, path) || tree_excludes(tree, name))
        return;
    struct library *library = shared_library_read(survey, path);
    if (!library)
        return;
    library->name = name;
    library->binary = binary;
    library->nvidia = nvidia_owns(path);
    library->package = survey_package_directory(survey, path);
    library->owner = frameworks_owner(survey, path);
    SURVEY_PUSH(survey, &survey->libraries, library);
}

/* Not so another environment, or conda's package cache. */
static bool belongs_here(struct survey *survey, const char *directory, const string_list *entries) {
    bool is_apart = survey->conda && path_equal(survey_shown(survey, directory), "pkgs");
    FOR_EACH (entry, entries) {
        is_apart |= strcmp(path_name(*entry), "CACHEDIR.TAG") == 0;
        for (const char *const *marker = environment_markers; *marker; marker++)
            is_apart |= strcmp(path_name(*entry), *marker) == 0;
    }
    return !is_apart || directory == survey->root;
}

static void list_directory(struct survey *survey, const char *directory, const struct table *known,
                           string_list *directories) {
    struct pool scratch = {0};
    string_list entries = {0};
    if (!survey_list(survey, &scratch, directory, &entries) ||
        !belongs_here(survey, directory, &entries))
        entries.count = 0;
    FOR_EACH (entry, &entries) {
        const char *name = path_name(*entry);
        enum file_kind kind = catalog_lists("*.py *.pyc *.h", name)
                                  ? FILE_MISSING
                                  : survey_link_info(survey, *entry).kind;
        if (kind == FILE_DIRECTORY)
            SURVEY_PUSH(survey, directories, survey_copy(survey, bytes_of_text(*entry)));
        else if (kind == FILE_REGULAR && !table_get(known, bytes_of_text(*entry)) &&
                 catalog_lists(survey->windows ? "*.dll *.DLL *.pyd" : "*.so *.so.*", name))
            add_library(survey, survey_copy(survey, bytes_of_text(*entry)), NULL);
    }
    pool_free(&scratch);
}

void shared_libraries_survey(struct survey *survey) {
    struct table known = {.of_paths = true};
    string_list directories = {0};
    if (!survey->root)
        return;
    FOR_EACH (binary, &survey->binaries) {
        const char *path = survey_location(survey, *binary);
        bool is_file =
            survey->view ? node_file_system(*binary) == survey->file_system : (*binary)->is_on_disk;
        if (!is_file || table_get_text(&known, path))
            continue;
        survey_check(survey, table_put_text(&survey->pool, &known, path, *binary, survey->error));
        add_library(survey, path, *binary);
    }
    SURVEY_PUSH(survey, &directories, survey->root);
    for (size_t i = 0; i < directories.count && !survey->failed; i++)
        list_directory(survey, directories.items[i], &known, &directories);
}
