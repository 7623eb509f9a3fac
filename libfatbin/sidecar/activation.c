#include "sidecar/activation.h"

#include "base/path.h"
#include "base/table.h"
#include "base/text.h"
#include "sidecar/modulefile.h"
#include "sidecar/preload.h"

#define MODULE "_fatpatch_sidecar"
#define PATH_FILE "fatpatch-sidecar.pth"
/* From Python 3.15 on, this takes the place of the import in the other (PEP 829). */
#define START_FILE "fatpatch-sidecar.start"
#define PATH_FILE_TEXT "import " MODULE "; " MODULE ".start()\n"
#define OLD_PATH_FILE_TEXT "import " MODULE "\n"
#define START_FILE_TEXT MODULE ":start\n"
#define LIBRARY_MARK "fatpatch_sidecar_add_store_"

/* Importing ctypes itself would take several milliseconds of every start. */
#define MODULE_TEXT                                                                                \
    "\"\"\"Has this process use fatpatch's sidecar store. `fatpatch restore` removes it.\"\"\"\n"  \
    "def start():\n"                                                                               \
    "    try:\n"                                                                                   \
    "        import _ctypes, os\n"                                                                 \
    "        path = os.path.abspath(__file__ + \"%s/" SIDECAR_DIRECTORY "/fatpatch-sidecar\")\n"   \
    "        if os.name == \"nt\":\n"                                                              \
    "            _ctypes.LoadLibrary(path + \"-windows.dll\")\n"                                   \
    "        else:\n"                                                                              \
    "            _ctypes.dlopen(path + \"-\" + os.uname()[4] + \".so\", _ctypes.RTLD_GLOBAL)\n"    \
    "    except Exception:\n"                                                                      \
    "        pass\n"

static bool add_file(struct pool *pool, activation_list *files, const char *directory,
                     const char *name, struct activation_file file, struct error *error) {
    return (file.path = path_join(pool, directory, name, error)) &&
           VECTOR_PUSH(pool, error, files, file);
}

/* The path leads up from the module, so that the environment can be moved. */
bool activation_list_site(struct pool *pool, const char *site, const char *inner,
                          activation_list *files, struct error *error) {
    struct buffer up = {.pool = pool, .error = error};
    buffer_format(&up, "/../..");
    for (; *inner; inner++)
        buffer_format(&up, "%s", *inner == '/' ? "/.." : "");
    const char *text = up.failed ? NULL : pool_format(pool, error, MODULE_TEXT, buffer_text(&up));
    return text &&
           add_file(pool, files, site, MODULE ".py",
                    (struct activation_file){NULL, bytes_of_text(text), true}, error) &&
           add_file(pool, files, site, PATH_FILE,
                    (struct activation_file){NULL, bytes_of_text(PATH_FILE_TEXT), true}, error) &&
           add_file(pool, files, site, START_FILE,
                    (struct activation_file){NULL, bytes_of_text(START_FILE_TEXT), true}, error);
}

bool activation_owns(const char *path) {
    const char *name = path_name(path);
    return text_starts_with(name, MODULE ".") || strcmp(name, PATH_FILE) == 0 ||
           strcmp(name, START_FILE) == 0;
}

/* Every release has put the mark into the files of that name. */
static const struct {
    const char *name;
    const char *mark;
} marks[] = {
    {"fatpatch-sidecar-x86_64.so", LIBRARY_MARK},
    {"fatpatch-sidecar-aarch64.so", LIBRARY_MARK},
    {"fatpatch-sidecar-windows.dll", LIBRARY_MARK},
    {SIDECAR_PRELOAD_NAME, LIBRARY_MARK},
    {MODULEFILE_NAME, MODULEFILE_PURPOSE},
    {MODULEFILE_NAME ".lua", MODULEFILE_PURPOSE},
    {MODULE ".py", "/" SIDECAR_DIRECTORY "/fatpatch-sidecar"},
    {MODULE ".*.pyc", "/" SIDECAR_DIRECTORY "/fatpatch-sidecar"},
};

bool activation_made(const char *path, struct bytes content) {
    for (size_t i = 0; i < COUNT_OF(marks); i++) {
        if (name_matches(path_name(path), marks[i].name))
            return text_contains(content, marks[i].mark);
    }
    if (strcmp(path_name(path), PATH_FILE) == 0)
        return text_is(content, PATH_FILE_TEXT) || text_is(content, OLD_PATH_FILE_TEXT);
    return strcmp(path_name(path), START_FILE) == 0 && text_is(content, START_FILE_TEXT);
}

bool activation_is_outdated(const char *path, struct bytes content) {
    return activation_made(path, content) && text_contains(content, LIBRARY_MARK "1");
}

static bool test_file(const char *path, bool (*test)(const char *path, struct bytes content),
                      bool *passes, struct error *error) {
    struct mapping file;
    *passes = false;
    if (file_info(path).kind != FILE_REGULAR || !file_may_be_read(path))
        return true;
    /* Another run may have removed it. */
    if (!file_map(path, &file, error))
        return file_info(path).kind == FILE_MISSING;
    *passes = test(path, file.bytes);
    file_unmap(&file);
    return true;
}

bool activation_refuse(const char *path, struct error *error) {
    return FAIL_WITH(
        error, FATBIN_ERROR_USAGE, "move it away, or name another store with --sidecar-dir",
        "the sidecar store needs the name of %s, which is not a file that fatpatch made", path);
}

/* An empty file holds nothing that could be lost. */
bool activation_check(const activation_list *files, struct error *error) {
    FOR_EACH (file, files) {
        struct file_info info = file_link_info(file->path);
        bool is_free = info.kind == FILE_MISSING || (info.kind == FILE_REGULAR && !info.size);
        if (!is_free && !test_file(file->path, activation_made, &is_free, error))
            return false;
        if (!is_free)
            return activation_refuse(file->path, error);
    }
    return true;
}

bool activation_list_libraries(struct pool *pool, const struct sidecar *sidecar, const char *system,
                               activation_list *files, struct error *error) {
    for (const struct sidecar_library *library = sidecar_libraries; library->name; library++) {
        if (system && !strstr(library->name, system))
            continue;
        /* The library itself comes last, so that a run that is killed is known by an old one. */
        struct activation_file file = {.content = library->content};
        if (!preload_list(pool, sidecar, library, files, error) ||
            !add_file(pool, files, sidecar->path, library->name, file, error))
            return false;
    }
    return true;
}

bool activation_find_sites(struct pool *pool, const char *root, site_list *sites,
                           struct error *error) {
    string_list paths = {0};
    struct table seen = {0};
    if (!path_expand(pool, root, "lib*/python*/site-packages", &paths, error) ||
        !path_expand(pool, root, "Lib/site-packages", &paths, error))
        return false;
    FOR_EACH (path, &paths) {
        struct site_packages site = {.inner = path_beneath(root, *path)};
        if (!path_resolve_if_there(pool, *path, &site.real_path, error))
            return false;
        if (!site.real_path || table_get_text(&seen, site.real_path))
            continue;
        if (!table_put_text(pool, &seen, site.real_path, sites, error) ||
            !VECTOR_PUSH(pool, error, sites, site))
            return false;
    }
    return true;
}

bool activation_list_files(struct pool *pool, const struct sidecar *sidecar, activation_list *files,
                           struct error *error) {
    site_list sites = {0};
    if (!activation_list_libraries(pool, sidecar, NULL, files, error))
        return false;
    if (!sidecar->is_of_root)
        return true;
    if (!activation_find_sites(pool, sidecar->root, &sites, error))
        return false;
    FOR_EACH (site, &sites) {
        if (!activation_list_site(pool, site->real_path, site->inner, files, error))
            return false;
    }
    return true;
}

static bool find_outdated_library(struct pool *pool, struct sidecar *sidecar, struct error *error) {
    for (const struct sidecar_library *library = sidecar_libraries; library->name; library++) {
        const char *path = path_join(pool, sidecar->path, library->name, error);
        bool is_outdated;
        if (!path || !test_file(path, activation_is_outdated, &is_outdated, error))
            return false;
        sidecar->needs_renewal |= is_outdated;
    }
    return true;
}

static bool find_missing_hook(struct pool *pool, struct sidecar *sidecar, struct error *error) {
    activation_list files = {0};
    if (!sidecar->is_of_root || !sidecar->is_used)
        return true;
    if (!activation_list_files(pool, sidecar, &files, error))
        return false;
    FOR_EACH (file, &files) {
        bool is_needed = file->is_for_python && !text_ends_with(file->path, START_FILE);
        sidecar->lacks_hook |= is_needed && file_info(file->path).kind != FILE_REGULAR;
    }
    return true;
}

bool activation_examine(struct sidecar *sidecar, struct error *error) {
    struct pool pool = {0};
    bool examined =
        find_outdated_library(&pool, sidecar, error) && find_missing_hook(&pool, sidecar, error);
    pool_free(&pool);
    return examined;
}

/* A later file needs the earlier ones. Another build may have written the libraries of more
 * systems.
 */
static bool list_removable(struct pool *pool, const struct sidecar *sidecar, string_list *paths,
                           struct error *error) {
    static const char *const globs[] = {MODULEFILE_DIRECTORY "/" MODULEFILE_NAME "*",
                                        SIDECAR_PRELOAD_DIRECTORY "/*/" SIDECAR_PRELOAD_NAME,
                                        "fatpatch-sidecar-*"};
    activation_list files = {0};
    if (!activation_list_files(pool, sidecar, &files, error))
        return false;
    while (files.count--) {
        const struct activation_file *file = &files.items[files.count];
        if (!file->is_for_python)
            continue;
        const char *site = path_parent(pool, file->path, error);
        if (!site || !VECTOR_PUSH(pool, error, paths, file->path) ||
            !path_expand(pool, site, "__pycache__/" MODULE ".*", paths, error))
            return false;
    }
    for (size_t i = 0; i < COUNT_OF(globs); i++) {
        if (!path_expand(pool, sidecar->path, globs[i], paths, error))
            return false;
    }
    return true;
}

/* The directories that it lay in go too, as far as they are the store's and are empty. */
static bool remove_file(struct pool *pool, const struct sidecar *sidecar, const char *path,
                        struct error *error) {
    if (!file_delete(path, error))
        return false;
    if (!text_starts_with(path, sidecar->path))
        return true;
    while ((path = path_parent(pool, path, error)) && strlen(path) > strlen(sidecar->path))
        directory_remove_if_empty(path);
    return path != NULL;
}

bool activation_remove(const struct sidecar *sidecar, struct error *error) {
    struct pool pool = {0};
    string_list paths = {0};
    bool removed = list_removable(&pool, sidecar, &paths, error);
    FOR_EACH (path, &paths) {
        bool is_ours;
        removed = removed && test_file(*path, activation_made, &is_ours, error) &&
                  (!is_ours || remove_file(&pool, sidecar, *path, error));
    }
    pool_free(&pool);
    return removed;
}
