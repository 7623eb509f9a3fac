#include "base/path.h"
#include "base/system.h"
#include "package/archive/package.h"
#include "package/archive/zip_writer.h"
#include "package/conda/conda.h"

struct rewriter {
    const struct input *input;
    const struct conda *conda;
    const struct run *run;
    struct pool pool;
    VECTOR(struct mapping) archives;
};

static bool rewrite_tar(const struct rewriter *rewriter, struct bytes stored,
                        const tar_change_list *changes, struct draft *draft, struct error *error) {
    const struct run *run = rewriter->run;
    struct tar_rewrite rewrite = {stored, changes, run->source_date, run->options.jobs,
                                  run->monitor};
    return tar_rewrite(&rewrite, draft, error);
}

static bool add_archive(struct rewriter *rewriter, struct zip_writer *zip, struct zip_member member,
                        const char *role, const tar_change_list *changes, struct error *error) {
    member.name =
        pool_format(&rewriter->pool, error, "%s-%s.tar.zst", role, rewriter->conda->new_stem);
    if (rewriter->run->source_date >= 0)
        member.modified = zip_time(rewriter->run->source_date);
    if (!member.name ||
        !VECTOR_PUSH(&rewriter->pool, error, &rewriter->archives, (struct mapping){0}))
        return false;
    /* It stays mapped until the zip has been read back. */
    struct mapping *archive = &rewriter->archives.items[rewriter->archives.count - 1];
    struct draft *scratch = draft_create(system_temporary_directory(), error);
    bool written = scratch && rewrite_tar(rewriter, member.stored, changes, scratch, error) &&
                   draft_map(scratch, archive, error);
    draft_close(scratch);
    return written && zip_add(zip, member, archive->bytes, error);
}

static bool fill(void *context, struct draft *draft, const char *directory, struct error *error) {
    (void)directory;
    struct rewriter *rewriter = context;
    const struct conda *conda = rewriter->conda;
    const struct run *run = rewriter->run;
    tar_change_list payload = {0};
    tar_change_list info = {0};
    if (!conda_list_changes(&rewriter->pool, rewriter->input, run, &payload,
                            conda->info_member ? &info : &payload, error))
        return false;
    if (!conda->info_member)
        return rewrite_tar(rewriter, rewriter->input->content.bytes, &payload, draft, error);

    struct zip_writer zip = {&rewriter->pool, draft, run->options.jobs, .monitor = run->monitor};
    FOR_EACH (member, &conda->zip.members) {
        bool added = member == conda->info_member
                         ? add_archive(rewriter, &zip, *member, "info", &info, error)
                     : member == conda->payload_member
                         ? add_archive(rewriter, &zip, *member, "pkg", &payload, error)
                         : zip_copy(&zip, *member, error);
        if (!added)
            return false;
    }
    return zip_finish(&zip, error);
}

/* A channel is the directory above the one that is named for the platform. */
static bool add_index_step(struct input *input, const char *directory, struct error *error) {
    const struct conda *conda = input->state;
    const char *channel = path_parent(&input->pool, directory, error);
    if (!channel)
        return false;
    if (strcmp(path_name(directory), conda->subdir) != 0)
        return input_add_note(
            input,
            pool_format(&input->pool, error,
                        "to serve it, put it in CHANNEL/%s and run: python -m conda_index CHANNEL",
                        conda->subdir),
            error);
    const char *const index[] = {"python", "-m", "conda_index", channel, NULL};
    return input_add_step(input, "index the channel", index, error);
}

/* To a solver the patched package is the installed one, so `update` and `--force-reinstall` keep
 * the original. Naming the file does replace it. */
static bool add_steps(struct input *input, struct error *error) {
    const struct conda *package = input->state;
    const char *path = path_resolve(&input->pool, input->output, error);
    const char *directory = path ? path_parent(&input->pool, path, error) : NULL;
    const char *const conda[] = {"conda", "install", "--yes", path, NULL};
    const char *const micromamba[] = {"micromamba", "install", "--yes", path, NULL};
    return directory &&
           (!package->in_subfolder ||
            input_add_note(input, "it has the original's name, so it went into a subfolder",
                           error)) &&
           add_index_step(input, directory, error) &&
           input_add_step(input, "install it over the original, in the active environment", conda,
                          error) &&
           input_add_step(input, "the same with micromamba", micromamba, error);
}

bool conda_write(struct input *input, const struct run *run, struct error *error) {
    struct rewriter rewriter = {.input = input, .conda = input->state, .run = run};
    bool written = package_write(input, fill, &rewriter, run, error);
    FOR_EACH (archive, &rewriter.archives)
        file_unmap(archive);
    pool_free(&rewriter.pool);
    return written && add_steps(input, error);
}
