/* The report as JSON. */
#include "base/json_writer.h"
#include "fatbin.h"
#include "report/grades.h"

enum {
    SCHEMA_VERSION = 1
};

static const char *const statuses[] = {"ok",        "usage",  "damaged", "unsupported",
                                       "toolchain", "system", "verify",  "interrupted"};
static const char *const outcomes[] = {"already-served", "will-compile", "compiled", "cached",
                                       "cannot"};
static const char *const behaviours[] = {"native", "jit", "cannot-run", "unknown"};
static const char *const linkages[] = {"standalone",  "wrapped", "bare", "device-link",
                                       "link-member", "text",    "cubin"};
static const char *const entry_kinds[] = {"other", "ptx", "cubin", "lto-ir"};
static const char *const actions[] = {"unchanged", "written",  "would-write", "copied",
                                      "withheld",  "excluded", "duplicate",   "failed",
                                      "skipped",   "stored"};

/* For a field that is named as its member is. */
#define TEXT(from, name) write_text(out, #name, (from)->name)
#define NUMBER(from, name) write_number(out, #name, (from)->name)
#define FLAG(from, name) write_flag(out, #name, (from)->name)

/* An array with an object for each item. `describe` is a call that fills it, and may use `i`. */
#define OBJECTS(key, count, describe)                                                              \
    do {                                                                                           \
        write_array(out, key);                                                                     \
        for (size_t i = 0; i < (count); i++) {                                                     \
            write_object(out, NULL);                                                               \
            describe;                                                                              \
            write_object_end(out);                                                                 \
        }                                                                                          \
        write_array_end(out);                                                                      \
    } while (0)

/* An object that is left out unless the report has it. */
#define OPTIONAL_OBJECT(from, name, describe)                                                      \
    do {                                                                                           \
        if ((from)->name) {                                                                        \
            write_object(out, #name);                                                              \
            describe(out, (from)->name);                                                           \
            write_object_end(out);                                                                 \
        }                                                                                          \
    } while (0)

static void write_texts(struct json_writer *out, const char *key, const char *const *texts,
                        size_t count) {
    write_array(out, key);
    for (size_t i = 0; i < count; i++)
        write_text(out, NULL, texts[i]);
    write_array_end(out);
}

static void write_driver(struct json_writer *out, const char *key, uint64_t version) {
    if (version)
        write_number(out, key, version);
    else
        write_text(out, key, NULL);
}

static void write_seconds(struct json_writer *out, const char *key, double seconds) {
    write_number(out, key, (uint64_t)(seconds + 0.5));
}

static void write_error(struct json_writer *out, enum fatbin_status status, const char *message,
                        const char *cause, const char *remedy) {
    if (!message) {
        write_text(out, "error", NULL);
        return;
    }
    write_object(out, "error");
    write_text(out, "kind", statuses[status]);
    write_text(out, "message", message);
    write_text(out, "cause", cause);
    write_text(out, "remedy", remedy);
    write_object_end(out);
}

static void describe_verdict(struct json_writer *out, const struct fatbin_verdict *verdict,
                             const char *target) {
    const struct fatbin_reason_info *reason = fatbin_reason_info(verdict->reason);
    write_text(out, "arch", target);
    FLAG(verdict, in_sidecar);
    write_text(out, "outcome", outcomes[verdict->outcome]);
    write_text(out, "reason", reason->name);
    write_text(out, "before", behaviours[verdict->before]);
    write_text(out, "after", behaviours[verdict->result]);
    NUMBER(verdict, ptx_size);
    TEXT(verdict, detail);
    TEXT(reason, remedy);
    write_texts(out, "empty_kernels", verdict->empty_kernels, verdict->empty_kernel_count);
}

static void describe_entry(struct json_writer *out, const struct fatbin_entry *entry) {
    write_text(out, "kind", entry_kinds[entry->kind]);
    TEXT(entry, arch);
    write_array(out, "version");
    write_number(out, NULL, entry->major_version);
    write_number(out, NULL, entry->minor_version);
    write_array_end(out);
    NUMBER(entry, stored_size);
    NUMBER(entry, size);
    TEXT(entry, compression);
    TEXT(entry, options);
    TEXT(entry, identifier);
    TEXT(entry, added_with);
    TEXT(entry, extracted_to);
    write_texts(out, "kernels", entry->kernels, entry->kernel_count);
}

static void describe_fatbin(struct json_writer *out, const struct fatbin_module *module) {
    NUMBER(module, offset);
    NUMBER(module, size);
    if (module->entries)
        OBJECTS("entries", module->entry_count, describe_entry(out, module->entries[i]));
}

static void describe_module(struct json_writer *out, const struct fatbin_report *report,
                            const struct fatbin_module *module) {
    describe_fatbin(out, module);
    write_text(out, "linkage", linkages[module->linkage]);
    OBJECTS("verdicts", report->target_count,
            describe_verdict(out, module->verdicts[i], report->targets[i]));
    if (!module->entries)
        return;
    OBJECTS("members", module->member_count, describe_fatbin(out, module->members[i]));
    write_flag(out, "unloaded", module->is_unloaded);
}

static void describe_totals(struct json_writer *out, const struct fatbin_totals *totals,
                            const char *target) {
    write_text(out, "arch", target);
    write_text(out, "grade", grade_words[totals->grade].name);
    write_number(out, "modules",
                 totals->already_served + totals->will_compile + totals->compiled + totals->cached +
                     totals->cannot);
    NUMBER(totals, served);
    NUMBER(totals, already_served);
    NUMBER(totals, will_compile);
    NUMBER(totals, compiled);
    NUMBER(totals, cached);
    NUMBER(totals, cannot);
    NUMBER(totals, variants);
    NUMBER(totals, jit_ptx_size);
    NUMBER(totals, needs_jit);
    NUMBER(totals, cannot_run);
    write_seconds(out, "jit_seconds", totals->jit_seconds);
    NUMBER(totals, unknown);
    NUMBER(totals, empty);
    NUMBER(totals, left);
    NUMBER(totals, fixable);
    NUMBER(totals, faulty);
    NUMBER(totals, empty_kernels);
    NUMBER(totals, in_sidecar);
    NUMBER(totals, unused);
}

static void describe_pruning(struct json_writer *out, const struct fatbin_pruning *pruning) {
    NUMBER(pruning, dropped_size);
    NUMBER(pruning, left_size);
    write_text(out, "refused", pruning->refused ? fatbin_reason_info(pruning->reason)->name : NULL);
    write_text(out, "detail", pruning->refused ? pruning->detail : NULL);
    TEXT(pruning, lost_gpus);
}

static void describe_file(struct json_writer *out, const struct fatbin_report *report,
                          const struct fatbin_file *file) {
    TEXT(file, path);
    TEXT(file, package);
    TEXT(file, parent);
    FLAG(file, has_finding);
    FLAG(file, nvidia);
    FLAG(file, sets_status);
    TEXT(file, format);
    write_text(out, "action", actions[file->action]);
    NUMBER(file, size_before);
    NUMBER(file, size_after);
    write_driver(out, "oldest_driver", file->oldest_driver);
    OBJECTS("totals", report->target_count,
            describe_totals(out, file->totals[i], report->targets[i]));
    OBJECTS("modules", file->module_count, describe_module(out, report, file->modules[i]));
    OPTIONAL_OBJECT(file, pruning, describe_pruning);
}

static void describe_step(struct json_writer *out, const struct fatbin_step *step) {
    TEXT(step, purpose);
    write_array(out, "arguments");
    for (const char *const *argument = step->arguments; *argument; argument++)
        write_text(out, NULL, *argument);
    write_array_end(out);
    FLAG(step, for_cmd);
}

static void describe_finding(struct json_writer *out, const struct fatbin_finding *finding) {
    static const char *const effects[] = {NULL, "fails", "may-fail", "slows"};
    TEXT(finding, name);
    write_flag(out, "fault", finding->is_fault);
    write_flag(out, "ignored", finding->is_ignored);
    write_text(out, "effect", effects[finding->effect]);
    write_text(out, "arch", finding->target);
    TEXT(finding, summary);
    TEXT(finding, symptom);
    write_texts(out, "evidence", finding->evidence, finding->evidence_count);
    TEXT(finding, remedy);
    OBJECTS("next_steps", finding->step_count, describe_step(out, finding->steps[i]));
}

static void describe_cache(struct json_writer *out, const struct fatbin_cache *cache) {
    TEXT(cache, directory);
    NUMBER(cache, entries);
    NUMBER(cache, size);
    NUMBER(cache, affected_entries);
    NUMBER(cache, affected_size);
    NUMBER(cache, damaged_entries);
    NUMBER(cache, limit);
    NUMBER(cache, hits);
    NUMBER(cache, misses);
    write_seconds(out, "saved_seconds", cache->saved_seconds);
}

static void describe_load(struct json_writer *out, const struct fatbin_load *load) {
    static const char *const results[] = {"not-tried", "loaded", "refused", "crashed"};
    TEXT(load, input);
    TEXT(load, file);
    NUMBER(load, offset);
    write_text(out, "result", results[load->result]);
    TEXT(load, error);
    TEXT(load, added_with);
    FLAG(load, in_sidecar);
    NUMBER(load, compared_kernels);
    NUMBER(load, differing_kernels);
}

static void describe_gpu(struct json_writer *out, const struct fatbin_gpu *gpu) {
    TEXT(gpu, name);
    TEXT(gpu, arch);
    write_driver(out, "driver", gpu->driver);
    TEXT(gpu, cuda_version);
    write_texts(out, "ptxas", gpu->ptxas_versions, gpu->ptxas_count);
    NUMBER(gpu, loaded);
    NUMBER(gpu, refused);
    NUMBER(gpu, crashed);
    NUMBER(gpu, compared_kernels);
    NUMBER(gpu, differing_kernels);
    OBJECTS("loads", gpu->load_count, describe_load(out, gpu->loads[i]));
}

static void describe_shard(struct json_writer *out, const struct fatbin_shard *shard) {
    NUMBER(shard, number);
    NUMBER(shard, count);
    NUMBER(shard, all_jobs);
    NUMBER(shard, jobs);
    NUMBER(shard, compiled);
    NUMBER(shard, cached);
}

static void describe_unexamined(struct json_writer *out,
                                const struct fatbin_unexamined *unexamined) {
    TEXT(unexamined, path);
    TEXT(unexamined, parent);
    TEXT(unexamined, cause);
    TEXT(unexamined, remedy);
}

static void describe_root(struct json_writer *out, const struct fatbin_root *root) {
    TEXT(root, path);
    TEXT(root, state);
    TEXT(root, manifest);
    TEXT(root, written);
    write_texts(out, "targets", root->targets, root->target_count);
    write_texts(out, "ptxas", root->ptxas_versions, root->ptxas_count);
    NUMBER(root, oldest_driver);
    NUMBER(root, file_count);
    NUMBER(root, size);
}

static void describe_input(struct json_writer *out, const struct fatbin_report *report,
                           const struct fatbin_input *input) {
    TEXT(input, path);
    TEXT(input, sidecar);
    TEXT(input, parent);
    FLAG(input, has_finding);
    FLAG(input, incomplete);
    OBJECTS("unexamined", input->unexamined_count, describe_unexamined(out, input->unexamined[i]));
    TEXT(input, kind);
    write_text(out, "action", actions[input->action]);
    TEXT(input, output);
    TEXT(input, output_sha256);
    write_texts(out, "notes", input->notes, input->note_count);
    OBJECTS("next_steps", input->step_count, describe_step(out, input->steps[i]));
    OBJECTS("findings", input->finding_count, describe_finding(out, input->findings[i]));
    write_error(out, input->status, input->error, input->error_cause, input->error_remedy);
    OBJECTS("totals", report->target_count,
            describe_totals(out, input->totals[i], report->targets[i]));
    OBJECTS("files", input->file_count, describe_file(out, report, input->files[i]));
    OBJECTS("roots", input->root_count, describe_root(out, input->roots[i]));
    NUMBER(input, store_size);
}

static void describe_cell(struct json_writer *out, const struct fatbin_totals *cell) {
    write_text(out, "grade", grade_words[cell->grade].name);
    NUMBER(cell, served);
    NUMBER(cell, needs_jit);
    NUMBER(cell, cannot_run);
    NUMBER(cell, left);
    NUMBER(cell, fixable);
    NUMBER(cell, faulty);
    NUMBER(cell, jit_ptx_size);
    write_seconds(out, "jit_seconds", cell->jit_seconds);
}

static void describe_row(struct json_writer *out, const struct fatbin_table *table,
                         const struct fatbin_row *row) {
    TEXT(row, path);
    FLAG(row, incomplete);
    OBJECTS("cells", table->partition_count, describe_cell(out, row->cells[i]));
    write_texts(out, "packages", row->packages, row->package_count);
}

static void describe_partition(struct json_writer *out, const struct fatbin_partition *partition) {
    TEXT(partition, name);
    write_text(out, "arch", partition->target);
    write_driver(out, "driver", partition->driver);
}

static void describe_table(struct json_writer *out, const struct fatbin_table *table) {
    OBJECTS("partitions", table->partition_count, describe_partition(out, table->partitions[i]));
    OBJECTS("rows", table->row_count, describe_row(out, table, table->rows[i]));
    write_object(out, "total");
    describe_row(out, table, table->total);
    write_object_end(out);
}

static void describe_estimate(struct json_writer *out, const struct fatbin_estimate *estimate) {
    NUMBER(estimate, jobs);
    NUMBER(estimate, cached);
    write_seconds(out, "cpu_seconds", estimate->cpu_seconds);
    NUMBER(estimate, disk_size);
    write_seconds(out, "seconds", estimate->seconds);
}

static void describe_usage(struct json_writer *out, const struct fatbin_usage *usage) {
    NUMBER(usage, modules);
    NUMBER(usage, generated);
    NUMBER(usage, ptx_size);
    write_seconds(out, "cpu_seconds", usage->cpu_seconds);
    NUMBER(usage, with_jit_options);
    NUMBER(usage, linked);
    FLAG(usage, has_whole_libraries);
}

static void describe_measure(struct json_writer *out, const struct fatbin_measure *measure) {
    TEXT(measure, kind);
    TEXT(measure, text);
}

static void describe_fix(struct json_writer *out, const struct fatbin_fix *fix) {
    write_flag(out, "done", fix->is_done);
    OBJECTS("measures", fix->measure_count, describe_measure(out, fix->measures[i]));
    OBJECTS("cured", fix->cured_count, describe_finding(out, fix->cured[i]));
    NUMBER(fix, nvidia_modules);
    write_seconds(out, "nvidia_seconds", fix->nvidia_seconds);
}

static void describe_ptxas(struct json_writer *out, const struct fatbin_ptxas *ptxas) {
    TEXT(ptxas, path);
    TEXT(ptxas, version);
    FLAG(ptxas, chosen);
    TEXT(ptxas, fault);
}

/* NOLINTNEXTLINE(misc-no-recursion): a part has no parts. */
static void describe_report(struct json_writer *out, const struct fatbin_report *report) {
    write_number(out, "schema_version", SCHEMA_VERSION);
    write_text(out, "fatpatch_version", fatbin_version());
    TEXT(report, command);
    FLAG(report, dry_run);
    write_number(out, "status", (uint64_t)report->exit_status);
    write_error(out, report->status, report->error, report->error_cause, report->error_remedy);
    write_texts(out, "targets", report->targets, report->target_count);
    OBJECTS("ptxas", report->ptxas_count, describe_ptxas(out, report->ptxas[i]));
    OBJECTS("inputs", report->input_count, describe_input(out, report, report->inputs[i]));
    OPTIONAL_OBJECT(report, cache, describe_cache);
    OPTIONAL_OBJECT(report, gpu, describe_gpu);
    OPTIONAL_OBJECT(report, shard, describe_shard);
    OPTIONAL_OBJECT(report, table, describe_table);
    OPTIONAL_OBJECT(report, estimate, describe_estimate);
    OPTIONAL_OBJECT(report, usage, describe_usage);
    OPTIONAL_OBJECT(report, fix, describe_fix);
    OBJECTS("remarks", report->remark_count, describe_finding(out, report->remarks[i]));
    if (report->part_count)
        OBJECTS("parts", report->part_count, describe_report(out, report->parts[i]));
}

bool fatbin_report_write_json(const struct fatbin_report *report,
                              int (*write)(const char *text, size_t size, void *context),
                              void *context) {
    struct json_writer out = {.write = write, .context = context};
    write_object(&out, NULL);
    describe_report(&out, report);
    write_object_end(&out);
    return json_writer_finish(&out);
}
