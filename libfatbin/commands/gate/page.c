#include "commands/gate/page.h"

#include "base/markup.h"
#include "base/path.h"
#include "base/system.h"
#include "base/text.h"
#include "base/utf8.h"
#include "commands/gate/baseline.h"
#include "commands/gate/page_assets.h"
#include "report/grades.h"
#include "report/report.h"
#include "report/totals.h"

static const char *const classes[] = {
    [FATBIN_GRADE_NO_CODE] = "none",  [FATBIN_GRADE_NATIVE] = "native",
    [FATBIN_GRADE_LACKING] = "other", [FATBIN_GRADE_UNKNOWN] = "other",
    [FATBIN_GRADE_JIT] = "jit",       [FATBIN_GRADE_CANNOT_RUN] = "cannot",
    [FATBIN_GRADE_FAULTY] = "cannot",
};

/* A package, or one file of a tree or an image, or what else is to be said of an input. */
struct row {
    const struct page_input *input;
    size_t first_file;
    size_t file_count;
    bool is_whole; /* It speaks for the input, with its error and its findings. */
    code_list stored;
};

struct page {
    struct buffer text;
    const arch_list *gpus;
    VECTOR(struct row) rows;
    code_list stored; /* Of all rows. */
};

static bool add_row(struct page *page, struct row row, struct error *error) {
    struct pool *pool = page->text.pool;
    for (size_t i = 0; row.input->profiles && i < row.file_count; i++) {
        FOR_EACH (code, &row.input->profiles[row.first_file + i].stored) {
            if (!code_add(pool, &row.stored, *code, error) ||
                !code_add(pool, &page->stored, *code, error))
                return false;
        }
    }
    return VECTOR_PUSH(pool, error, &page->rows, row);
}

static bool add_rows(struct page *page, const struct page_input *input, struct error *error) {
    const struct fatbin_input *report = input->report;
    size_t count = report->error ? 0 : report->file_count;
    if (input->is_package || (count == 1 && strcmp(report->path, report->files[0]->path) == 0))
        return add_row(page, (struct row){input, 0, count, .is_whole = true}, error);
    for (size_t i = 0; i < count; i++) {
        if (!add_row(page, (struct row){input, i, .file_count = 1}, error))
            return false;
    }
    return !(report->error || report->incomplete || report->finding_count) ||
           add_row(page, (struct row){input, .is_whole = true}, error);
}

static void add_totals(struct fatbin_totals *sum, const struct row *row, size_t target) {
    for (size_t i = 0; i < row->file_count; i++)
        totals_add(sum, row->input->report->files[row->first_file + i]->totals[target]);
}

static void add_verdict(struct buffer *text, const struct fatbin_totals *totals, bool is_in_doubt) {
    enum fatbin_grade grade = grade_with_doubt(totals->grade, is_in_doubt);
    /* The script sorts by this number, which must stay below 2^53. */
    uint64_t key = ((uint64_t)grade << 48) + totals->jit_ptx_size;
    buffer_format(text, "<td class=\"%s\" data-key=\"%" PRIu64 "\">%s", classes[grade], key,
                  grade_words[grade].cell);
    if (totals->cannot_run)
        buffer_format(text, "<small>modules: %zu of %zu</small>", totals->cannot_run,
                      totals->served + totals->empty + totals->variants + totals->left);
    bool is_long = totals->jit_seconds >= 90;
    if (totals->needs_jit)
        buffer_format(text, "<small>%s of PTX, roughly %.0f %s</small>",
                      size_text(totals->jit_ptx_size).text,
                      MAX(totals->jit_seconds / (is_long ? 60 : 1), 1), is_long ? "min" : "s");
    buffer_format(text, "</td>");
}

static void add_size(struct buffer *text, uint64_t size) {
    buffer_format(text, "<td class=\"size\" data-key=\"%" PRIu64 "\">%s</td>", size,
                  size ? size_text(size).text : "");
}

static void quote_for_sh(struct buffer *line, const char *word) {
    buffer_format(line, "'");
    for (size_t length; *word; word += MAX(length, 1)) {
        uint32_t point;
        length = utf8_decode(word, &point);
        if (!length || point < ' ' || point == 0x7F || point == '\'')
            buffer_format(line, *word == '\'' ? "'\\%c'" : "'$'\\x%02x''", (unsigned char)*word);
        else
            buffer_append(line, bytes_of(word, length));
    }
    buffer_format(line, "'");
}

/* cmd expands these even between quotes. A path has no quote of its own, and takes either slash. */
static void quote_for_cmd(struct buffer *line, const char *word) {
    buffer_format(line, "\"");
    for (; *word; word++)
        buffer_format(line, is_one_of(*word, "%!") ? "\"^%c\"" : "%c", *word == '\\' ? '/' : *word);
    buffer_format(line, "\"");
}

static void add_step(struct buffer *text, const struct fatbin_step *step) {
    struct buffer line = {.pool = text->pool, .error = text->error};
    for (const char *const *word = step->arguments; *word; word++) {
        if (**word && text_is_made_of(*word, "_+-./:,"))
            buffer_format(&line, "%s", *word);
        else
            (system_is_windows ? quote_for_cmd : quote_for_sh)(&line, *word);
        buffer_format(&line, "%s", word[1] ? " " : "");
    }
    text->failed |= line.failed;
    markup_add(text, "<p><small>", step->purpose);
    markup_add(text, "</small><code>", buffer_text(&line));
    markup_add(text, "</code></p>", "");
}

static void add_remark(struct buffer *text, const char *cause, const char *remedy) {
    markup_add(text, "<p>", cause);
    markup_add(text, "<small>", remedy ? remedy : "");
    markup_add(text, "</small></p>", "");
}

/* Those that keep a module from being served. */
static reason_set reasons_of(const struct fatbin_file *file, size_t target) {
    reason_set reasons = 0;
    for (size_t i = 0; i < file->module_count; i++) {
        const struct fatbin_verdict *verdict = file->modules[i]->verdicts[target];
        if (verdict->outcome == FATBIN_CANNOT && reason_matters(verdict->reason))
            reasons |= reason_bit(verdict->reason);
    }
    return reasons;
}

static void add_reasons(struct buffer *text, const struct row *row, size_t target_count) {
    reason_set reasons = 0;
    bool has_nvidias = false;
    for (size_t i = 0; i < row->file_count; i++) {
        const struct fatbin_file *file = row->input->report->files[row->first_file + i];
        for (size_t target = 0; target < target_count; target++) {
            reasons |= reasons_of(file, target);
            has_nvidias |=
                file->nvidia && file->action == FATBIN_EXCLUDED && file->totals[target]->left;
        }
    }
    for (enum fatbin_reason reason = 0; fatbin_reason_info(reason); reason++) {
        const struct fatbin_reason_info *info = fatbin_reason_info(reason);
        if (reasons & reason_bit(reason))
            add_remark(text, info->explanation, info->remedy);
    }
    if (has_nvidias)
        add_remark(text, "NVIDIA's libraries are left alone",
                   "--include-nvidia serves them from a sidecar store once they are installed, if "
                   "your licence allows that; or install versions that were built for the GPU");
}

static void add_remarks_on_input(struct buffer *text, const struct fatbin_input *report) {
    if (report->error)
        add_remark(text, report->error_cause, report->error_remedy);
    for (size_t i = 0; i < report->unexamined_count; i++) {
        markup_add(text, "<p>not examined: ", report->unexamined[i]->path);
        markup_add(text, "</p>", "");
        add_remark(text, report->unexamined[i]->cause, report->unexamined[i]->remedy);
    }
    for (size_t i = 0; i < report->finding_count; i++) {
        const struct fatbin_finding *finding = report->findings[i];
        add_remark(text, finding->summary, finding->remedy);
        for (size_t j = 0; j < finding->evidence_count; j++) {
            markup_add(text, "<p><small>", finding->evidence[j]);
            markup_add(text, "</small></p>", "");
        }
    }
}

static void format_row(struct page *page, const struct row *row) {
    struct buffer *text = &page->text;
    const struct fatbin_input *report = row->input->report;
    const struct fatbin_file *file = row->is_whole ? NULL : report->files[row->first_file];
    bool is_in_doubt = row->is_whole && (report->error || report->incomplete);
    struct fatbin_totals all = {.served = row->file_count};
    for (size_t i = 0; i < page->gpus->count; i++)
        add_totals(&all, row, i);
    bool needs_attention = is_in_doubt || (row->is_whole && report->has_finding);
    buffer_format(text, "<tr data-grade=\"%s\">",
                  classes[grade_with_doubt(all.grade, needs_attention)]);
    markup_add(text, "<th scope=\"row\"><span>",
               file                         ? file->path
               : path_name(report->path)[0] ? path_name(report->path)
                                            : report->path);
    markup_add(text, "</span><small>", report->path);
    markup_add(text, "</small></th>", "");
    for (size_t i = 0; i < page->gpus->count; i++) {
        struct fatbin_totals totals = {0};
        add_totals(&totals, row, i);
        add_verdict(text, &totals, is_in_doubt);
    }
    markup_add(text, "<td class=\"cure\">", "");
    add_reasons(text, row, page->gpus->count);
    for (size_t i = 0; all.left && (!file || file->has_finding) && i < report->step_count; i++)
        add_step(text, report->steps[i]);
    if (row->is_whole)
        add_remarks_on_input(text, report);
    markup_add(text, "</td>", "");
    add_size(text, file ? file->size_before : row->input->size);
    FOR_EACH (column, &page->stored) {
        const struct code *code = code_find(&row->stored, column);
        add_size(text, code ? code->size : 0);
    }
    markup_add(text, "</tr>\n", "");
}

static void add_heading(struct buffer *text, const char *title) {
    markup_add(text, "<th scope=\"col\"><button>", title);
    markup_add(text, "</button></th>", "");
}

static void format_table(struct page *page) {
    struct buffer *text = &page->text;
    markup_add(text, "<table>\n<thead><tr>", "");
    add_heading(text, "Package or file");
    FOR_EACH (gpu, page->gpus)
        add_heading(text, arch_name(*gpu).text);
    add_heading(text, "What to do");
    add_heading(text, "Size");
    FOR_EACH (code, &page->stored)
        add_heading(text, code_name(code).text);
    markup_add(text, "</tr></thead>\n<tbody>\n", "");
    bool is_in_doubt = false;
    FOR_EACH (row, &page->rows) {
        format_row(page, row);
        is_in_doubt |= row->input->report->error || row->input->report->incomplete;
    }
    markup_add(text, "</tbody>\n<tfoot><tr><th scope=\"row\">All rows</th>", "");
    for (size_t i = 0; i < page->gpus->count; i++) {
        struct fatbin_totals totals = {0};
        FOR_EACH (row, &page->rows)
            add_totals(&totals, row, i);
        add_verdict(text, &totals, is_in_doubt);
    }
    markup_add(text, "<td></td><td></td>", "");
    FOR_EACH (code, &page->stored)
        add_size(text, code->size);
    markup_add(text, "</tr></tfoot>\n</table>\n", "");
}

bool page_format(struct pool *pool, const page_input_list *inputs, const struct session *session,
                 struct bytes *text, struct error *error) {
    struct page page = {{.pool = pool, .error = error}, .gpus = &session->tree.targets};
    FOR_EACH (input, inputs) {
        if (!add_rows(&page, input, error))
            return false;
    }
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
    buffer_format(&page.text, "%s</h1>\n%s", session->paths.count > 1 ? " and others" : "",
                  page_controls);
    format_table(&page);
    buffer_format(&page.text,
                  "<p><small>Made by fatpatch " FATBIN_VERSION
                  ". Sizes of SASS and PTX are as stored in the "
                  "fatbins.</small></p>\n<script>%s</script>\n</html>\n",
                  page_script);
    *text = buffer_bytes(&page.text);
    return !page.text.failed;
}
