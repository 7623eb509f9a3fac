/* What the doctor has learned of one input, and its means of learning more.
 *
 * A file that is missing or unreadable counts as empty. The first failure to allocate sticks, and
 * later calls give empty results, so that the checks need not test each one. */
#ifndef DOCTOR_SURVEY_H
#define DOCTOR_SURVEY_H

#include "base/path.h"
#include "decide/setting.h"
#include "doctor/catalog.h"
#include "doctor/facts.h"
#include "formats/formats.h"
#include "formats/image/view.h"
#include "report/finding.h"

/* An installed package, or the one that the input is. */
struct installed {
    const char *name; /* In lower case, with dashes. */
    const char *version;
    const char *record; /* The file that lists what it requires. */
    bool from_conda;
};

/* What a framework makes of its set of libraries. */
struct set_choice {
    bool is_known;
    const char *versions; /* Those of CUDA that it has a member for, as text. */
    bool is_overridden;   /* By its variable. */
    bool has_old;         /* It has members for old GPUs. */
    unsigned wanted;      /* The CUDA that it looks for; 0 for none. */
    unsigned cuda;        /* That of the member that it loads; 0 for none. */
};

struct framework {
    const struct description *description;
    const char *title;               /* "TensorFlow 2.7.0"; NULL if it is not there. */
    const char *directory;           /* Of its Python package; may be NULL. */
    const struct installed *package; /* May be NULL. */
    unsigned version;
    bool has_gpu_code;
    struct bytes build_file;
    enum loading loading;
    struct set_choice choice;

    /* What it was built with. */
    unsigned cuda;
    unsigned cuda_major; /* May be known where `cuda` is not. */
    unsigned cudnn_major;
    unsigned cudnn; /* With the minor version, which is harder to learn. */
    const char *cudnn_source;
    const char *toolkit;          /* The directory; may be NULL. */
    string_list opened_libraries; /* Those that it opens by name as it runs. */
};

struct library;
typedef VECTOR(struct library *) library_list;

/* A shared library, or any other file with GPU code. */
struct library {
    const char *path;
    const char *name;              /* As it is shown. */
    const struct node *binary;     /* NULL if it has no GPU code. */
    const char *package;           /* Its directory among Python's packages; or NULL. */
    const struct framework *owner; /* May be NULL. */
    bool nvidia;
    struct needs needs;
    library_list loaders; /* Those that import it. */
    size_t last_search;   /* The loader's mark. */
};

/* One of NVIDIA's libraries that something loads. */
struct need {
    const char *name;
    const char *user;                  /* A framework's title, or a file's name. */
    const struct framework *framework; /* May be NULL. */
    const char *package;               /* As a library's. */
    bool is_opened;                    /* By name, as the user runs. */
    bool is_optional;                  /* It may never be opened. */
    const char *path;                  /* Where the loader finds it; or NULL. */
    const char *stray;                 /* Else where it lies off the search path; or NULL. */
};

struct nvrtc_user {
    const char *name;  /* NULL for whatever may call an NVRTC that no library is seen to. */
    const char *nvrtc; /* The file. */
    enum nvrtc_use use;
    bool takes_ptx; /* And never a cubin. */
    bool adapts;    /* It asks which GPUs NVRTC knows. */
};

struct survey {
    struct pool pool;
    struct error *error;
    bool failed;
    struct input *input;
    const struct session *session;

    node_list binaries;
    const struct node
        *file_system; /* NULL unless it lies in an image. All paths are then in that. */
    const struct view *view;
    string_list variables; /* The image's or the hooks': "NAME=VALUE", the latest last. */
    setting_list settings; /* Those that the environment's hooks apply. */

    const char *root; /* NULL unless it is a directory. */
    bool is_environment;
    bool windows;
    bool is_local; /* Its variables are known: it is in an image, or for the system that we run on.
                    */
    bool conda;
    bool sees_search_paths;   /* Those that the environment's programs will have. */
    bool sees_all_packages;   /* Python takes none from elsewhere. */
    bool root_is_site;        /* Python's packages lie in the root itself. */
    string_list sites;        /* The directories of Python's packages; "" for a wheel. */
    string_list program_path; /* PATH once the environment is active, as far as it is seen. */
    VECTOR(struct installed) packages;
    unsigned driver;
    const char *driver_source;

    VECTOR(struct framework) frameworks; /* One for each row of the catalog. */
    library_list libraries;
    struct library *python; /* May be NULL. */
    size_t search_count;
    string_list places; /* Where libraries get installed; those of the environment first. */
    size_t own_place_count;
    VECTOR(struct need) needs;
    struct table known_needs;
    VECTOR(struct nvrtc_user) nvrtc_users;
};

/* For the result of a call that allocates. Returns it. */
bool survey_check(struct survey *survey, bool succeeded);
/* The text, or "" for the NULL of a failed allocation. */
const char *survey_keep(struct survey *survey, const char *text);

#define SURVEY_FORMAT(survey, ...)                                                                 \
    survey_keep(survey, pool_format(&(survey)->pool, (survey)->error, __VA_ARGS__))
#define SURVEY_PUSH(survey, vector, ...)                                                           \
    survey_check(survey, VECTOR_PUSH(&(survey)->pool, (survey)->error, vector, __VA_ARGS__))

const char *survey_copy(struct survey *survey, struct bytes text);
/* A directory of "" is the root of a wheel. */
const char *survey_join(struct survey *survey, const char *directory, const char *name);
const char *survey_parent(struct survey *survey, const char *path);
/* These are as those of base/, but in the image if there is one. */
struct file_info survey_info(const struct survey *survey, const char *path);
struct file_info survey_link_info(const struct survey *survey, const char *path);
const char *survey_resolve(struct survey *survey, const char *path); /* NULL if it is not there. */
bool survey_list(const struct survey *survey, struct pool *pool, const char *directory,
                 string_list *entries);
bool survey_map(const struct survey *survey, const char *path, struct mapping *file);
void survey_unmap(const struct survey *survey, struct mapping *file);
const char *survey_variable(const struct survey *survey, const char *name);
const char *survey_system_root(const struct survey *survey);
const char *survey_system_library(struct survey *survey, const char *name);
/* Where we see a path such as C:/Windows, be it through WSL; NULL if it starts with no drive. */
const char *survey_windows_path(struct survey *survey, const char *path);

const char *survey_location(struct survey *survey, const struct node *binary);
bool survey_is_environment(struct survey *survey, const char *directory);
/* Adds the matches of each glob, with `:` between them, under a directory that may be NULL. */
void survey_expand(struct survey *survey, const char *directory, const char *globs,
                   string_list *paths);
/* Adds the directories that a variable such as PATH lists. */
void survey_add_variable(struct survey *survey, const char *name, string_list *directories);
/* The regular file of that name in the first directory that has one; or NULL. */
const char *survey_find(struct survey *survey, const string_list *directories, const char *name);
/* A text file, on disk or in the package. */
struct bytes survey_read(struct survey *survey, const char *path);

/* By any of the globs, which have spaces between them; NULL if there is none. */
const struct installed *survey_package(const struct survey *survey, const char *names,
                                       bool from_conda);
/* "torch" for a file in torch/ or torch.libs/ among Python's packages; else NULL. */
const char *survey_package_directory(struct survey *survey, const char *path);
/* Whether the file lies where NVIDIA's wheels put theirs. */
bool survey_is_from_wheel(const char *path);
/* From the root, if the path lies under it. */
const char *survey_shown(const struct survey *survey, const char *path);

/* `gpu` may be NULL. A fault is taken to make the program fail. */
struct finding survey_finding(struct survey *survey, const char *name, bool is_fault,
                              const struct arch *gpu);
void survey_report(struct survey *survey, struct finding *finding);

#endif
