#include "commands/gate/page.h"

#include "base/markup.h"
#include "base/text.h"
#include "commands/gate/page_advice.h"
#include "commands/gate/page_assets.h"
#include "report/grades.h"
#include "report/totals.h"

enum {
    COLOUR_COUNT = 6 /* The style sheet has these, and a grey for the other packages. */
};

static const char *const classes[] = {
    [FATBIN_GRADE_NO_CODE] = "none",  [FATBIN_GRADE_NATIVE] = "native",
    [FATBIN_GRADE_LACKING] = "other", [FATBIN_GRADE_UNKNOWN] = "other",
    [FATBIN_GRADE_JIT] = "jit",       [FATBIN_GRADE_CANNOT_RUN] = "cannot",
    [FATBIN_GRADE_FAULTY] = "cannot",
};

struct page {
    struct buffer text;
    const arch_list *gpus;
    const page_input_list *inputs;
    page_package_list packages;
    struct fatbin_totals *totals; /* For each GPU. */
    bool is_in_doubt;
    const struct page_package *coloured[COLOUR_COUNT]; /* Those with the most JIT; or NULL. */
};

static const char *plural(size_t count) {
    return count == 1 ? "" : "s";
}

static void add_up(struct page *page) {
    FOR_EACH (input, page->inputs) {
        for (size_t i = 0; !input->report->error && i < page->gpus->count; i++)
            totals_add(&page->totals[i], input->report->totals[i]);
    }
    FOR_EACH (each, &page->packages) {
        const struct page_package *package = *each;
        page->is_in_doubt |= package->is_in_doubt;
        for (size_t i = 0; i < COLOUR_COUNT && package && package->sum.jit_ptx_size; i++) {
            const struct page_package *rival = page->coloured[i];
            if (rival && rival->sum.jit_ptx_size >= package->sum.jit_ptx_size)
                continue;
            page->coloured[i] = package;
            package = rival;
        }
    }
}

static void add_jit(struct buffer *text, const struct fatbin_totals *totals) {
    bool is_long = totals->jit_seconds >= 90;
    buffer_format(text, "%s of PTX, roughly %.0f&nbsp;%s", size_text(totals->jit_ptx_size).text,
                  MAX(totals->jit_seconds / (is_long ? 60 : 1), 1), is_long ? "min" : "s");
}

/* No decimal point is printed, so the locale does not matter. */
static void add_segment(struct buffer *text, size_t colour, const char *name, uint64_t size,
                        uint64_t longest) {
    if (!size)
        return;
    buffer_format(text, "<i class=\"c%zu\" style=\"width: calc(%.0f%% / 100)", colour,
                  1e4 * (double)size / (double)longest);
    markup_add(text, "\" title=\"", name);
    buffer_format(text, ": %s\"></i>", size_text(size).text);
}

/* The bars of all GPUs have one scale. */
static void add_bar(struct page *page, size_t gpu) {
    struct buffer *text = &page->text;
    uint64_t rest = page->totals[gpu].jit_ptx_size;
    uint64_t longest = 0;
    for (size_t i = 0; i < page->gpus->count; i++)
        longest = MAX(longest, page->totals[i].jit_ptx_size);
    if (!rest) {
        buffer_format(text, page->is_in_doubt ? "none in what was examined" : "none");
        return;
    }
    buffer_format(text, "<div class=\"bar\">");
    for (size_t i = 0; i < COLOUR_COUNT && page->coloured[i]; i++) {
        uint64_t size = MIN(page->coloured[i]->totals[gpu].jit_ptx_size, rest);
        add_segment(text, i, page->coloured[i]->name, size, longest);
        rest -= size;
    }
    add_segment(text, COLOUR_COUNT, "others", rest, longest);
    buffer_format(text, "</div>");
    add_jit(text, &page->totals[gpu]);
}

static void add_legend(struct page *page) {
    struct buffer *text = &page->text;
    size_t count = 0;
    FOR_EACH (package, &page->packages)
        count += (*package)->sum.jit_ptx_size > 0;
    buffer_format(text, "<p class=\"legend\">");
    for (size_t i = 0; i < MIN(count, COLOUR_COUNT + 1); i++) {
        buffer_format(text, "<span><i class=\"c%zu\">", i);
        markup_add(text, "</i>", i < COLOUR_COUNT ? page->coloured[i]->name : "others");
        buffer_format(text, "</span> ");
    }
    buffer_format(text, "</p>\n");
}

static void add_counts(struct page *page) {
    size_t with_code = 0;
    size_t lacking = 0;
    size_t in_doubt = 0;
    size_t with_findings = 0;
    FOR_EACH (each, &page->packages) {
        const struct page_package *package = *each;
        with_code += package->files.count > 0;
        lacking += package->sum.grade > FATBIN_GRADE_NATIVE;
        in_doubt += package->is_in_doubt;
        with_findings += package->is_whole && package->input->report->finding_count;
    }
    struct buffer *text = &page->text;
    buffer_format(text, "<p id=\"counts\">Of %zu package%s with GPU code, %zu need%s attention.",
                  with_code, plural(with_code), lacking, lacking == 1 ? "s" : "");
    if (in_doubt)
        buffer_format(text, " <strong>%zu input%s could not be examined in full.</strong>",
                      in_doubt, plural(in_doubt));
    if (with_findings)
        buffer_format(text, " <strong>There are other findings on %zu input%s.</strong>",
                      with_findings, plural(with_findings));
    buffer_format(text, "</p>\n");
}

static void format_summary(struct page *page) {
    struct buffer *text = &page->text;
    add_counts(page);
    if (!page->gpus->count)
        return;
    buffer_format(text, "%s", page_summary_start);
    for (size_t i = 0; i < page->gpus->count; i++) {
        const struct fatbin_totals *totals = &page->totals[i];
        enum fatbin_grade grade = grade_with_doubt(totals->grade, page->is_in_doubt);
        buffer_format(text,
                      "<tr><th scope=\"row\">%s</th><td class=\"%s\">%s</td>"
                      "<td class=\"size\">%zu</td><td class=\"size\">%zu</td>"
                      "<td class=\"size\">%zu</td><td>",
                      arch_name(page->gpus->items[i]).text, classes[grade], grade_words[grade].cell,
                      totals->served, totals->needs_jit, totals->cannot_run);
        add_bar(page, i);
        buffer_format(text, "</td></tr>\n");
    }
    buffer_format(text, "</tbody>\n</table>\n");
    add_legend(page);
}

/* A package's own commands stay with it, since a channel may have thousands. */
static void format_steps(struct page *page) {
    const char *heading = "<h2>What to do</h2>\n";
    FOR_EACH (input, page->inputs) {
        if (page_input_is_whole(input) || !input->report->step_count)
            continue;
        buffer_format(&page->text, "%s", heading);
        page_add_steps(&page->text, input->report);
        heading = "\n";
    }
}

static void add_verdict(struct buffer *text, const struct fatbin_totals *totals, bool is_in_doubt) {
    enum fatbin_grade grade = grade_with_doubt(totals->grade, is_in_doubt);
    buffer_format(text, "<td class=\"%s\" data-key=\"%" PRIu64 "\">%s", classes[grade],
                  page_rank(totals, is_in_doubt), grade_words[grade].cell);
    if (totals->cannot_run)
        buffer_format(text, "<small>%zu of %zu modules</small>", totals->cannot_run,
                      totals->served + totals->empty + totals->variants + totals->left);
    if (totals->needs_jit) {
        buffer_format(text, "<small>");
        add_jit(text, totals);
        buffer_format(text, "</small>");
    }
    buffer_format(text, "</td>");
}

static void add_size(struct buffer *text, uint64_t size) {
    buffer_format(text, "<td class=\"size\" data-key=\"%" PRIu64 "\">%s</td>", size,
                  size ? size_text(size).text : "");
}

static void add_stored(struct buffer *text, const code_list *stored) {
    FOR_EACH (code, stored) {
        bool is_first = code == stored->items;
        if (is_first || code->is_ptx != code[-1].is_ptx)
            buffer_format(text, "%s%s for ", is_first ? "" : "; ", code->is_ptx ? "PTX" : "SASS");
        else
            buffer_format(text, ", ");
        buffer_format(text, "%s (%s)", arch_name(code->arch).text, size_text(code->size).text);
    }
}

static void format_file(struct page *page, const struct page_input *input, size_t place) {
    struct buffer *text = &page->text;
    const struct fatbin_file *file = input->report->files[place];
    struct fatbin_totals all = {0};
    for (size_t i = 0; i < page->gpus->count; i++)
        totals_add(&all, file->totals[i]);
    buffer_format(text, "<tr data-grade=\"%s\">", classes[all.grade]);
    markup_add(text, "<th scope=\"row\"><span>", file->path);
    buffer_format(text, "</span><small>%s%s", page_file_is_loose(file) ? "Loose code. " : "",
                  file->sets_status ? "" : "Not counted. ");
    if (input->profiles)
        add_stored(text, &input->profiles[place].stored);
    buffer_format(text, "</small></th>");
    for (size_t i = 0; i < page->gpus->count; i++)
        add_verdict(text, file->totals[i], false);
    add_size(text, file->size_before);
    buffer_format(text, "</tr>\n");
}

/* The style sheet shows the rows after the first while that is open, so that needs no script. */
static void format_package(struct page *page, const struct page_package *package) {
    struct buffer *text = &page->text;
    const struct fatbin_input *report = package->input->report;
    size_t file_count = package->files.count;
    enum fatbin_grade grade = MAX(package->sum.grade, file_count ? FATBIN_GRADE_NATIVE : 0);
    bool needs_attention = package->is_in_doubt || (package->is_whole && report->has_finding);
    bool is_uncounted = file_count && !package->is_in_doubt && !package->sum.grade;
    buffer_format(text, "<tbody data-grade=\"%s\"><tr><th scope=\"row\"><details%s><summary>",
                  classes[grade_with_doubt(grade, needs_attention)],
                  page->packages.count == 1 ? " open" : "");
    markup_add(text, "<span>", package->name);
    buffer_format(text, "</span><small>");
    if (file_count)
        buffer_format(text, "%zu file%s", file_count, plural(file_count));
    if (page->inputs->count > 1 && !package->is_whole)
        markup_add(text, " in ", report->path);
    if (package->is_whole && report->finding_count)
        buffer_format(text, "%s%zu finding%s", file_count ? ", " : "", report->finding_count,
                      plural(report->finding_count));
    buffer_format(text, "</small></summary></details></th>");
    for (size_t i = 0; i < page->gpus->count; i++) {
        if (is_uncounted)
            buffer_format(text, "<td class=\"none\" data-key=\"1\">not counted</td>");
        else
            add_verdict(text, &package->totals[i], package->is_in_doubt);
    }
    add_size(text, package->size);
    buffer_format(text, "</tr>\n<tr><td colspan=\"%zu\">", page->gpus->count + 2);
    page_add_advice(text, package, page->gpus->count);
    markup_add(text, "<p><small>", package->is_whole ? report->path : "");
    buffer_format(text, "</small><small>");
    if (file_count > 1)
        add_stored(text, &package->stored);
    buffer_format(text, "</small></p></td></tr>\n");
    FOR_EACH (place, &package->files)
        format_file(page, package->input, *place);
    buffer_format(text, "</tbody>\n");
}

static void add_heading(struct buffer *text, const char *title) {
    markup_add(text, "<th scope=\"col\"><button>", title);
    markup_add(text, "</button></th>", "");
}

static void format_packages(struct page *page) {
    struct buffer *text = &page->text;
    buffer_format(text, "%s<table id=\"packages\" style=\"--gpus: %zu\">\n<thead><tr>",
                  page_controls, page->gpus->count);
    add_heading(text, "Package");
    FOR_EACH (gpu, page->gpus)
        add_heading(text, arch_name(*gpu).text);
    add_heading(text, "Size");
    buffer_format(text, "</tr></thead>\n");
    FOR_EACH (package, &page->packages)
        format_package(page, *package);
    buffer_format(text, "</table>\n");
}

bool page_format(struct pool *pool, const page_input_list *inputs, const struct session *session,
                 struct bytes *text, struct error *error) {
    const arch_list *gpus = &session->tree.targets;
    struct page page = {{.pool = pool, .error = error},
                        gpus,
                        inputs,
                        .totals = POOL_NEW(pool, struct fatbin_totals, gpus->count + 1, error)};
    if (!page.totals || !page_list_packages(pool, inputs, gpus->count, &page.packages, error))
        return false;
    add_up(&page);
    /* The browser runs no script but the one with this hash. */
    struct digest digest = digest_of(bytes_of_text(page_script));
    char hash[2 * DIGEST_SIZE];
    text_put_base64(hash, digest_bytes(&digest), "+/");
    buffer_format(&page.text,
                  PAGE_MAGIC
                  "\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
                  "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
                  "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
                  "style-src 'unsafe-inline'; script-src 'sha256-%s='\">\n<style>%s</style>\n",
                  hash, page_style);
    markup_add(&page.text, "<title>GPU code in ", session->paths.items[0]);
    markup_add(&page.text, "</title>\n<h1>GPU code in ", session->paths.items[0]);
    buffer_format(&page.text, "%s</h1>\n", session->paths.count > 1 ? " and others" : "");
    format_summary(&page);
    format_steps(&page);
    format_packages(&page);
    buffer_format(&page.text,
                  "<p><small>Made by fatpatch " FATBIN_VERSION
                  ". Sizes of SASS and PTX are as stored in the "
                  "fatbins. A file that sets no exit status, such as an installed static library, "
                  "is not counted.</small></p>\n<script>%s</script>\n</html>\n",
                  page_script);
    *text = buffer_bytes(&page.text);
    return !page.text.failed;
}
