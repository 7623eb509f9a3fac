/* Whether fatbins, cubins, patches and the hashes of packages are sound. */
#include "commands/loop.h"
#include "report/faulty.h"

#include "base/parallel.h"
#include "commands/inventory.h"
#include "commands/loading.h"
#include "deliver/patch.h"
#include "fatbin/cubin.h"
#include "fatbin/payload.h"
#include "fatbin/ptx.h"
#include "fatbin/selection.h"
#include "report/finding.h"
#include "report/store_contents.h"
#include "report/store_findings.h"
#include "rewrite/original.h"

#include <stdio.h>

#define REINSTALL                                                                                  \
    "Install the file again. If fatpatch added the entry, restore the file, empty the cache and "  \
    "patch again."

enum flaw {
    FLAW_NONE,
    FLAW_DAMAGED_ENTRY,
    FLAW_WRONG_HEADER,
    FLAW_MISSING_KERNEL,
    FLAW_NARROWER_PTX,
    FLAW_UNCHECKED,
    FLAW_COUNT,
};

static const struct fatbin_finding flaws[FLAW_COUNT] = {
    [FLAW_DAMAGED_ENTRY] =
        {"damaged-entry", true,
         .summary =
             "An entry is not a whole cubin or PTX module, so a GPU that picks it cannot load it.",
         .remedy = REINSTALL},
    [FLAW_WRONG_HEADER] = {"wrong-header", true,
                           .summary =
                               "A cubin differs from its header, by which the driver picks it.",
                           .remedy = REINSTALL},
    [FLAW_MISSING_KERNEL] = {"missing-kernel", true,
                             .summary = "A cubin lacks a kernel that its PTX has.",
                             .remedy = REINSTALL},
    [FLAW_NARROWER_PTX] =
        {"narrower-ptx", false,
         .summary = "PTX runs on fewer GPUs than its header says. The file was built that way.",
         .remedy = "'fatpatch check' shows whether that matters on a GPU."},
    [FLAW_UNCHECKED] = {"unchecked-entry", false,
                        .summary = "Of entries that are LTO IR, obfuscated or of an unknown form, "
                                   "only the size was checked."},
};

struct outcome {
    enum flaw flaw;
    char detail[160];
};

struct work {
    struct pool pool;
    stock_list stock;
    struct outcome *outcomes;     /* For each item. */
    VECTOR(size_t) module_starts; /* In the stock, and last its end. */
};

/* Of one item, while its module is being checked. */
struct reading {
    unsigned virtual_gpu;
    symbol_list symbols;
};

static bool note(struct outcome *outcome, enum flaw flaw, const char *what, const char *name) {
    outcome->flaw = flaw;
    snprintf(outcome->detail, sizeof outcome->detail, "%s%s", what, name);
    return true;
}

static bool read_ptx(struct pool *pool, struct bytes text, const struct stock_item *item,
                     struct reading *reading, struct outcome *outcome, struct error *error) {
    const struct entry *entry = &item->entry;
    struct ptx_header header;
    text.size = bytes_find(text, 0, bytes_of("", 1));
    if (!ptx_parse_header(text, &header))
        return FAIL_DAMAGED(error, "it does not start with .version and .target");
    reading->virtual_gpu = header.target.number;
    if (header.target.number > entry->arch.number || (header.target.suffix && !entry->arch.suffix))
        note(outcome, FLAW_NARROWER_PTX, "its text says ", arch_name(header.target).text);
    return ptx_list_symbols(pool, text, &reading->symbols, error);
}

static bool read_cubin(struct pool *pool, struct bytes bytes, const struct stock_item *item,
                       struct reading *reading, struct outcome *outcome, struct error *error) {
    const struct entry *entry = &item->entry;
    struct cubin cubin;
    if (!cubin_parse(bytes, &cubin, error))
        return false;
    reading->virtual_gpu = cubin.virtual_gpu;
    if (cubin.gpu != entry->arch.number % 256)
        note(outcome, FLAW_WRONG_HEADER, "it is for ",
             arch_name((struct arch){.number = cubin.gpu}).text);
    else if (cubin.abi != entry->minor_version)
        note(outcome, FLAW_WRONG_HEADER, "it has another ", "ABI version");
    /* Some of NVIDIA's own libraries have another kind of block there. */
    else if (item->report->added_with && !bytes_equal(entry->options, cubin.compat))
        note(outcome, FLAW_WRONG_HEADER, "it has another ", "compat block");
    return cubin_list_symbols(pool, bytes, &reading->symbols, error);
}

static bool read_item(struct pool *pool, const struct stock_item *item, struct reading *reading,
                      struct outcome *outcome, struct error *error) {
    const struct entry *entry = &item->entry;
    if ((entry->kind != ENTRY_PTX && entry->kind != ENTRY_CUBIN) || !payload_is_readable(entry) ||
        !(entry->flags & ENTRY_64_BIT))
        return note(outcome, FLAW_UNCHECKED, "not examined", "");
    struct pool scratch = {0};
    struct bytes plain;
    bool is_sound = payload_read(&scratch, entry, UINT64_MAX, &plain, error) &&
                    (entry->kind == ENTRY_PTX ? read_ptx : read_cubin)(pool, plain, item, reading,
                                                                       outcome, error);
    pool_free(&scratch);
    symbols_sort(&reading->symbols);
    return is_sound ||
           (error_is_the_inputs(error) && note(outcome, FLAW_DAMAGED_ENTRY, error->cause, ""));
}

/* Other targets of the same source may have other kernels, and nvcc drops the kernels that no host
 * code names from a link. So a linked cubin is held to its members only if we made it. */
static bool is_source(const struct stock_item *ptx, unsigned ptx_gpu,
                      const struct stock_item *cubin, unsigned virtual_gpu) {
    if (ptx->entry.kind != ENTRY_PTX)
        return false;
    if (!cubin->report->added_with)
        return ptx_gpu == virtual_gpu && ptx->entry.arch.suffix == cubin->entry.arch.suffix;
    const struct fatbin *home =
        ptx->member ? ptx->module->members.items[ptx->member - 1] : ptx->module;
    unsigned gpu = cubin->entry.arch.number;
    struct entry source;
    bool has_own_cubin =
        ptx->member && select_entry(home->bytes, gpu, &source) && source.kind == ENTRY_CUBIN;
    return !has_own_cubin && select_ptx(home->bytes, gpu, &source) &&
           entry_is_same(&source, &ptx->entry);
}

static void compare_kernels(const struct reading *ptx, const struct reading *cubin,
                            struct outcome *outcome) {
    FOR_EACH (symbol, &ptx->symbols) {
        if (!outcome->flaw && symbol->kind == SYMBOL_KERNEL &&
            !symbols_have(&cubin->symbols, symbol->name))
            note(outcome, FLAW_MISSING_KERNEL, "it lacks ", symbol->name);
    }
}

static bool check_module(void *context, size_t index, struct error *error) {
    const struct work *work = context;
    size_t start = work->module_starts.items[index];
    size_t count = work->module_starts.items[index + 1] - start;
    const struct stock_item *items = work->stock.items + start;
    struct outcome *outcomes = work->outcomes + start;
    struct pool pool = {0};
    struct reading *readings = POOL_NEW(&pool, struct reading, count, error);
    bool checked = readings != NULL;
    for (size_t i = 0; checked && i < count; i++)
        checked = read_item(&pool, &items[i], &readings[i], &outcomes[i], error);
    /* A member's entries lie together, and only a cubin that we linked answers to other members. */
    for (size_t cubin = 0, first = 0; checked && cubin < count; cubin++) {
        bool is_ours = items[cubin].report->added_with != NULL;
        first = items[cubin].member == items[first].member ? first : cubin;
        for (size_t ptx = is_ours ? 0 : first;
             items[cubin].entry.kind == ENTRY_CUBIN && ptx < count &&
             (is_ours || items[ptx].member == items[cubin].member);
             ptx++) {
            if (is_source(&items[ptx], readings[ptx].virtual_gpu, &items[cubin],
                          readings[cubin].virtual_gpu))
                compare_kernels(&readings[ptx], &readings[cubin], &outcomes[cubin]);
        }
    }
    pool_free(&pool);
    return checked;
}

static bool check_modules(struct work *work, const struct session *session, struct error *error) {
    const stock_list *stock = &work->stock;
    for (size_t i = 0; i <= stock->count; i++) {
        bool starts =
            i == 0 || i == stock->count || stock->items[i].module != stock->items[i - 1].module;
        if (starts && !VECTOR_PUSH(&work->pool, error, &work->module_starts, i))
            return false;
    }
    work->outcomes = POOL_NEW(&work->pool, struct outcome, stock->count, error);
    return work->outcomes &&
           parallel_for_monitored(work->module_starts.count - 1, session->tree.options.jobs,
                                  check_module, work, session->tree.monitor, error);
}

static bool report_flaw(const struct work *work, enum flaw flaw, const struct node *node,
                        struct input *input, const struct session *session, struct error *error) {
    struct finding finding = finding_start(session, flaws[flaw].name, flaws[flaw].is_fault, error);
    finding.report = flaws[flaw];
    for (size_t i = 0; i < work->stock.count; i++) {
        const struct stock_item *item = &work->stock.items[i];
        if (work->outcomes[i].flaw == flaw)
            finding_add_evidence(
                &finding, "%s: the %s entry at offset %#" PRIx64 ": %s", node->name,
                item->report->arch,
                object_offset_of(&gpu_file_of(node)->task->binary.object, item->entry.header),
                work->outcomes[i].detail);
    }
    return finding_finish_if_evident(&finding, input);
}

static bool check_patch(struct node *node, struct input *input, const struct session *session,
                        struct error *error) {
    enum original_state state;
    if (!original_check(&gpu_file_of(node)->task->binary, &state, error) ||
        !patch_find_added_code(node, error))
        return false;
    node->is_edited = state == ORIGINAL_CHANGED;
    if (state != ORIGINAL_CHANGED && state != ORIGINAL_PATCH_CHANGED)
        return true;
    bool is_fault = state == ORIGINAL_PATCH_CHANGED;
    struct finding finding =
        finding_start(session, is_fault ? "damaged-patch" : "changed-since-patch", is_fault, error);
    finding.report.summary =
        is_fault
            ? "The original's bytes are whole, but what fatpatch added has changed."
            : "Another tool, such as strip, patchelf or an installer, has changed the file since "
              "it was patched. Its hashes no longer vouch for it, and it cannot be restored.";
    finding.report.remedy = is_fault ? "Install the file again, and patch that." : NULL;
    finding_add_evidence(&finding, "%s", node->name);
    return finding_finish(&finding, input);
}

/* Some builds have them, where a device link took the place of its members. */
static bool check_wrappers(const struct node *node, const struct session *session,
                           struct error *error) {
    const struct object *object = &gpu_file_of(node)->task->binary.object;
    struct finding finding = finding_start(session, "dangling-wrapper", true, error);
    FOR_EACH (fatbin, &object->fatbins)
        finding.report.is_fault &= fatbin->linkage != FATBIN_DEVICE_LINK;
    finding.report.summary =
        "A wrapper leads to no fatbin, so CUDA fails if the program registers it.";
    finding.report.remedy =
        finding.report.is_fault
            ? "Install the file again."
            : "That is usual for the members of a device link, which are never registered.";
    if (object->has_dangling_wrappers)
        finding_add_evidence(&finding, "%s", node->name);
    return finding_finish_if_evident(&finding, node->input);
}

static bool examine(struct gpu_file *file, struct session *session, struct error *error) {
    struct node *node = file->node;
    if (node->excluded)
        return true;
    struct work work = {0};
    bool checked = inventory_list(&work.pool, node, false, &work.stock, error) &&
                   check_modules(&work, session, error);
    for (enum flaw flaw = FLAW_NONE + 1; checked && flaw < FLAW_COUNT; flaw++)
        checked = report_flaw(&work, flaw, node, node->input, session, error);
    pool_free(&work.pool);
    if (!checked || !check_patch(node, node->input, session, error))
        return false;
    if (!check_wrappers(node, session, error) || !faulty_cubins_examine(file, session, error))
        return false;
    return !session_has_flag(session, FATBIN_ON_GPU) || loading_examine(file, session, error);
}

static bool start(struct session *session, struct error *error) {
    if (session_has_flag(session, FATBIN_ON_GPU))
        return loading_start(session, error);
    return !session_has_flag(session, FATBIN_ALL_KERNELS) ||
           FAIL_WITH(error, FATBIN_ERROR_USAGE, "add --gpu", "--all-kernels compares on a GPU");
}

static bool audit_node(struct node *node, struct finding *finding, struct error *error) {
    string_list faults = {0};
    if (!node->excluded && node->format && node->format->audit &&
        !node->format->audit(node, &faults, error))
        return FAIL_IN_NODE(error, node);
    FOR_EACH (fault, &faults)
        finding_add_evidence(finding, "%s%s%s", node->parent ? node->name : "",
                             node->parent ? ": " : "", *fault);
    return true;
}

static bool audit(struct input *input, struct session *session, struct error *error) {
    struct finding finding = finding_start(session, "wrong-hash", true, error);
    finding.report.summary = "A file is not what its package recorded.";
    finding.report.remedy =
        "Download or install the package again, unless you changed the file on purpose.";
    FOR_EACH_NODE (node, &input->root) {
        if (!audit_node(node, &finding, error))
            return false;
    }
    return finding_finish_if_evident(&finding, input);
}

/* What stops any other command is, here, the answer. */
static bool report_damage(struct input *input, const struct session *session, struct error *error) {
    struct finding finding = finding_start(session, "damaged", true, error);
    finding.report.summary =
        "It breaks the rules of its own format, so it was not examined further.";
    finding_add_evidence(&finding, "%s", error_message(&input->error).text);
    input->error.status = FATBIN_OK;
    input->action = FATBIN_UNCHANGED;
    return VECTOR_PUSH(&input->pool, error, &input->unexamined,
                       (struct fatbin_unexamined){input->source.path, NULL, input->error.cause,
                                                  input->error.remedy}) &&
           finding_finish(&finding, input);
}

static bool report_all_damage(struct session *session, struct error *error) {
    FOR_EACH (opened, &session->window.inputs) {
        struct input *input = &(*opened)->input;
        if (input->error.status == FATBIN_ERROR_DAMAGED && !report_damage(input, session, error))
            return false;
    }
    return true;
}

struct fatbin_report *fatbin_verify(const char *const *paths,
                                    const struct fatbin_options *options) {
    static const struct purpose purpose = {"verify", AIM_VERIFY, .examine = examine};
    struct session session;
    if (!loop_open(&session, &purpose, paths, options))
        return NULL;
    loop_step(&session, start);
    loop_enqueue(&session, &session.paths);
    while (loop_next_window(&session)) {
        loop_for_each(&session, audit);
        loop_for_each(&session, faulty_cubins_report);
        loop_for_each(&session, store_contents_list);
        loop_for_each(&session, store_findings_verify);
        loop_step(&session, report_all_damage);
    }
    return loop_close(&session);
}
