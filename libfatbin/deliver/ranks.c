#include "deliver/ranks.h"

#include "base/path.h"
#include "base/text.h"
#include "object/interface.h"

enum need {
    NEED_IMPORTED, /* It is among Python's packages. */
    NEED_OWN,
    NEED_NAMED,
    NEED_UNNAMED,
};

struct library {
    struct node *file;
    enum need need;
    bool was_searched;
    job_list jobs;    /* Those that are still to run. */
    uint64_t largest; /* Of their PTX. */
};

typedef VECTOR(struct library) library_list;

static bool add_job(struct pool *pool, struct library *library, struct job *job,
                    struct error *error) {
    if (!job || job->result.state != JOB_WAITING)
        return true;
    library->largest = MAX(library->largest, job->ptx.plain_size);
    return VECTOR_PUSH(pool, error, &library->jobs, job);
}

static bool add_jobs(struct pool *pool, struct library *library, const struct gpu_file *file,
                     struct error *error) {
    struct decisions cursor = {.file = file};
    for (struct decision decision; decisions_next(&cursor, &decision);) {
        if (!decision.route)
            continue;
        library->file->is_awaited |= !library->file->format && decision.outcome != FATBIN_CANNOT;
        if (!add_job(pool, library, decision.job, error))
            return false;
        FOR_EACH (member, &decision.job->inputs) {
            if (!add_job(pool, library, member->job, error))
                return false;
        }
    }
    return true;
}

static bool add_library(struct pool *pool, struct node *file, library_list *libraries,
                        struct error *error) {
    bool is_imported = strstr(file->location, "-packages/") != NULL;
    struct library library = {file, .need = is_imported ? NEED_IMPORTED : NEED_OWN};
    FOR_EACH_NODE (node, file) {
        for (const struct gpu_file *each = gpu_file_of(node); each; each = each->original) {
            library.need = each->key.is_nvidias ? NEED_UNNAMED : library.need;
            if (!add_jobs(pool, &library, each, error))
                return false;
        }
    }
    return VECTOR_PUSH(pool, error, libraries, library);
}

/* "cudnn" of libcudnn_ops_infer.so.8 and of cudnn64_8.dll: one library opens its other parts. */
static struct bytes stem_of(const struct library *library) {
    const char *name = path_name(library->file->location);
    name += text_starts_with(name, "lib") ? strlen("lib") : 0;
    return bytes_of(name, strcspn(name, "._-0123456789"));
}

/* A framework may add the rest of the name as it runs. */
static bool has_name(struct bytes data, struct bytes stem) {
    for (size_t at = 0; (at = bytes_find(data, at, stem)) < data.size; at++) {
        struct bytes rest = bytes_from(data, at + stem.size);
        if (rest.size && (!rest.data[0] || text_take(&rest, ".so") || text_take(&rest, "64_")))
            return true;
    }
    return false;
}

static bool names(const struct object *object, const struct needs *needs, struct bytes stem) {
    FOR_EACH (name, &needs->libraries) {
        if (has_name(bytes_of(*name, strlen(*name) + 1), stem))
            return true;
    }
    FOR_EACH (section, &object->sections) {
        if (section->role == SECTION_DATA && !section->is_for_unwinding &&
            has_name(section->bytes, stem))
            return true;
    }
    return false;
}

/* Only the order depends on it, so a file that cannot be read names nothing. */
static void search(struct library *user, struct library *first, size_t count) {
    struct pool pool = {0};
    struct mapping content = {0};
    struct object object = {0};
    const struct object_options options = {0};
    struct needs needs = {0};
    struct error ignored;
    bool is_open = user->file->is_object && file_map(user->file->location, &content, &ignored) &&
                   object_open(&object, content.bytes, &options, &ignored) &&
                   object_read_needs(&object, &pool, &needs, &ignored);
    for (struct library *each = first; is_open && each < first + count; each++) {
        if (each->need == NEED_UNNAMED && each->jobs.count && stem_of(each).size &&
            names(&object, &needs, stem_of(each)))
            each->need = NEED_NAMED;
    }
    object_close(&object);
    file_unmap(&content);
    pool_free(&pool);
}

static void find_named(struct library *first, size_t count) {
    for (bool goes_on = true; goes_on;) {
        bool has_unnamed = false;
        struct library *next = NULL;
        for (struct library *each = first; each < first + count; each++) {
            has_unnamed |= each->need == NEED_UNNAMED && each->jobs.count;
            next = !next && each->need != NEED_UNNAMED && !each->was_searched ? each : next;
        }
        goes_on = has_unnamed && next;
        if (goes_on) {
            next->was_searched = true;
            search(next, first, count);
        }
    }
}

/* A long job that started late would leave the other cores idle at the end. */
static int compare_turns(const void *first, const void *second) {
    const struct library *a = first;
    const struct library *b = second;
    if (a->need != b->need)
        return COMPARE(a->need, b->need);
    if (a->largest != b->largest)
        return COMPARE(b->largest, a->largest);
    return strcmp(a->file->location, b->file->location);
}

static bool list_libraries(struct pool *pool, struct session *session, library_list *libraries,
                           struct error *error) {
    FOR_EACH (opened, &session->window.inputs) {
        struct input *input = &(*opened)->input;
        size_t first = libraries->count;
        if (input->action || !node_is_directory(&input->root) || !input_is_in_place(input))
            continue;
        FOR_EACH (file, &input->root.children) {
            if (!add_library(pool, *file, libraries, error))
                return false;
        }
        if (libraries->count > first)
            find_named(libraries->items + first, libraries->count - first);
    }
    return true;
}

bool ranks_assign(struct session *session, struct error *error) {
    struct pool pool = {0};
    library_list libraries = {0};
    /* Nothing can take effect early in these runs, so the longest jobs go first. */
    if (!session_writes_for_real(session) || session_has_flag(session, FATBIN_STRICT))
        return true;
    bool listed = list_libraries(&pool, session, &libraries, error);
    session->batch.links_early = libraries.count > 1;
    VECTOR_SORT(&libraries, compare_turns);
    /* Equal files share their jobs, which so end up with the earliest rank. */
    for (size_t i = libraries.count; i--;) {
        FOR_EACH (job, &libraries.items[i].jobs)
            (*job)->rank = (unsigned)i;
    }
    pool_free(&pool);
    return listed;
}
