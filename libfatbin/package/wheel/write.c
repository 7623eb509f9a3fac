#include "base/path.h"
#include "package/archive/package.h"
#include "package/archive/zip_writer.h"
#include "package/python_record.h"
#include "package/wheel/wheel.h"

struct rewriter {
    struct input *input;
    const struct wheel *wheel;
    const struct run *run;
    struct pool pool;
    struct zip_writer zip;
    struct buffer record;
    /* Those members of .dist-info that are not copied. */
    const struct zip_member *wheel_file;
    const struct zip_member *metadata_file;
    const struct zip_member *record_file;
    const struct zip_member *signatures[2];
};

static const char *new_name_of(struct rewriter *rewriter, const char *name, struct error *error) {
    struct bytes rest = bytes_of_text(name);
    if (!text_take(&rest, rewriter->wheel->stem) ||
        (!bytes_start_with(rest, bytes_of_text(".dist-info/")) &&
         !bytes_start_with(rest, bytes_of_text(".data/"))))
        return name;
    return pool_format(&rewriter->pool, error, "%s%s", rewriter->wheel->new_stem,
                       (const char *)rest.data);
}

static bool add_content(struct rewriter *rewriter, struct zip_member model, struct bytes content,
                        struct error *error) {
    model.method = ZIP_DEFLATED;
    if (rewriter->run->source_date >= 0)
        model.modified = zip_time(rewriter->run->source_date);
    return zip_add(&rewriter->zip, model, content, error);
}

static bool add_recorded(struct rewriter *rewriter, struct zip_member model, struct bytes content,
                         struct digest digest, struct error *error) {
    python_record_append(&rewriter->record, model.name, &digest, content.size, "\n");
    return add_content(rewriter, model, content, error);
}

static bool add_member(struct rewriter *rewriter, const struct zip_member *old,
                       struct error *error) {
    const struct wheel *wheel = rewriter->wheel;
    if (old == rewriter->record_file || old == rewriter->signatures[0] ||
        old == rewriter->signatures[1])
        return true;
    struct zip_member member = *old;
    if (!(member.name = new_name_of(rewriter, old->name, error)))
        return false;
    const struct unit *unit = package_patched_unit(rewriter->input, old->name);
    if (unit)
        return add_recorded(rewriter, member, unit->subject->patched.bytes,
                            unit->subject->patched_digest, error);

    const struct digest *old_digest = &wheel->members[old - wheel->zip.members.items].digest;
    if (old == rewriter->wheel_file || old == rewriter->metadata_file) {
        struct bytes text = old == rewriter->wheel_file ? wheel->wheel_text : wheel->metadata_text;
        if (!digest_is(digest_of(text), digest_bytes(old_digest)))
            return add_recorded(rewriter, member, text, digest_of(text), error);
    }
    if (!text_ends_with(member.name, "/"))
        python_record_append(&rewriter->record, member.name, old_digest, member.size, "\n");
    return zip_copy(&rewriter->zip, member, error);
}

static bool add_sbom(struct rewriter *rewriter, struct error *error) {
    struct pool *pool = &rewriter->pool;
    const char *name = WHEEL_SBOM_STEM ".cdx.json";
    for (size_t number = 2; name && wheel_find(rewriter->wheel, name); number++)
        name = pool_format(pool, error, WHEEL_SBOM_STEM "-%zu.cdx.json", number);
    struct zip_member member = *rewriter->wheel_file;
    member.name =
        name ? pool_format(pool, error, "%s.dist-info/%s", rewriter->wheel->new_stem, name) : NULL;
    struct bytes text;
    return member.name && wheel_make_sbom(pool, rewriter->input, rewriter->run, &text, error) &&
           add_recorded(rewriter, member, text, digest_of(text), error);
}

static bool add_record(struct rewriter *rewriter, struct error *error) {
    struct zip_member member = *rewriter->record_file;
    if (!(member.name = new_name_of(rewriter, member.name, error)))
        return false;
    python_record_append(&rewriter->record, member.name, NULL, 0, "\n");
    return !rewriter->record.failed &&
           add_content(rewriter, member, buffer_bytes(&rewriter->record), error);
}

static bool fill(void *context, struct draft *draft, const char *directory, struct error *error) {
    (void)directory;
    struct rewriter *rewriter = context;
    const struct run *run = rewriter->run;
    rewriter->zip =
        (struct zip_writer){&rewriter->pool, draft, run->options.jobs, .monitor = run->monitor};
    rewriter->record = (struct buffer){.pool = &rewriter->pool, .error = error};
    FOR_EACH (member, &rewriter->wheel->zip.members) {
        if (!add_member(rewriter, member, error))
            return false;
    }
    return add_sbom(rewriter, error) && add_record(rewriter, error) &&
           zip_finish(&rewriter->zip, error);
}

/* A build tag does not make an installer replace the same version, so the commands force it. */
static bool add_steps(struct input *input, struct error *error) {
    const char *path = path_absolute(&input->pool, input->output, error);
    const char *const pip[] = {"pip", "install", "--force-reinstall", "--no-deps", path, NULL};
    const char *const uv[] = {"uv", "pip", "install", "--reinstall", "--no-deps", path, NULL};
    return path && input_add_step(input, "install it over the original", pip, error) &&
           input_add_step(input, "the same with uv", uv, error);
}

bool wheel_write(struct input *input, const struct run *run, struct error *error) {
    const struct wheel *wheel = input->state;
    struct rewriter rewriter = {
        .input = input,
        .wheel = wheel,
        .run = run,
        .wheel_file = wheel_find(wheel, "WHEEL"),
        .metadata_file = wheel_find(wheel, "METADATA"),
        .record_file = wheel_find(wheel, "RECORD"),
        .signatures = {wheel_find(wheel, "RECORD.jws"), wheel_find(wheel, "RECORD.p7s")},
    };
    bool written = package_write(input, fill, &rewriter, run, error);
    pool_free(&rewriter.pool);
    bool was_signed = rewriter.signatures[0] || rewriter.signatures[1];
    return written && add_steps(input, error) &&
           (!was_signed ||
            input_add_note(input, "the signature of its RECORD no longer holds, and was dropped",
                           error));
}
