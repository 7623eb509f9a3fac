#include "commands/site/table.h"

#include "base/path.h"
#include "report/totals.h"

/* A package, by what it leaves on any one partition. */
struct owner {
    const char *name;
    uint64_t weight;
};

struct row {
    struct fatbin_row public;
    struct fatbin_totals *cells;
    VECTOR(struct owner) owners;
};

static bool is_environment(const struct fatbin_input *input) {
    return input->kind && strcmp(input->kind, "environment") == 0;
}

static bool start_row(struct pool *pool, struct row *row, const char *path, size_t count,
                      struct error *error) {
    const struct fatbin_totals **cells = POOL_NEW(pool, const struct fatbin_totals *, count, error);
    row->public = (struct fatbin_row){path, .cells = cells};
    row->cells = cells ? POOL_NEW(pool, struct fatbin_totals, count, error) : NULL;
    for (size_t i = 0; row->cells && i < count; i++)
        cells[i] = &row->cells[i];
    return row->cells != NULL;
}

static bool add_owner(struct pool *pool, struct row *row, const struct fatbin_file *file,
                      const struct fatbin_totals *totals, struct error *error) {
    struct owner new = {file->package ? file->package : path_name(file->path),
                        ((uint64_t)totals->grade << 40) + totals->jit_ptx_size};
    FOR_EACH (owner, &row->owners) {
        if (strcmp(owner->name, new.name) == 0) {
            owner->weight += new.weight;
            return true;
        }
    }
    return VECTOR_PUSH(pool, error, &row->owners, new);
}

static int compare_owners(const void *a, const void *b) {
    const struct owner *first = a;
    const struct owner *second = b;
    return first->weight != second->weight ? COMPARE(second->weight, first->weight)
                                           : strcmp(first->name, second->name);
}

static bool finish_row(struct pool *pool, struct row *row, struct error *error) {
    const char **names = POOL_NEW(pool, const char *, row->owners.count + 1, error);
    VECTOR_SORT(&row->owners, compare_owners);
    for (size_t i = 0; names && i < row->owners.count; i++)
        names[i] = row->owners.items[i].name;
    row->public.package_count = row->owners.count;
    row->public.packages = names;
    return names != NULL;
}

struct making {
    struct pool *pool;
    struct error *error;
    size_t column_count;
    struct table by_path;
    VECTOR(struct row *) rows;
    struct row *total;
};

static bool add_input(struct making *making, const struct fatbin_input *input, size_t column,
                      size_t target) {
    struct pool *pool = making->pool;
    struct error *error = making->error;
    struct row *row = table_get_text(&making->by_path, input->path);
    if (input->action == FATBIN_DUPLICATE ||
        !(input->file_count || input->status || input->incomplete || is_environment(input)))
        return true;
    if (!row && !((row = POOL_NEW(pool, struct row, 1, error)) &&
                  start_row(pool, row, input->path, making->column_count, error) &&
                  table_put_text(pool, &making->by_path, input->path, row, error) &&
                  VECTOR_PUSH(pool, error, &making->rows, row)))
        return false;
    making->total->public.incomplete |= row->public.incomplete |=
        input->status || input->incomplete;
    if (input->status)
        return true;
    totals_add(&row->cells[column], input->totals[target]);
    totals_add(&making->total->cells[column], input->totals[target]);
    for (size_t i = 0; i < input->file_count; i++) {
        const struct fatbin_file *file = input->files[i];
        if (file->has_finding && file->totals[target]->left &&
            !add_owner(pool, row, file, file->totals[target], error))
            return false;
    }
    return true;
}

static bool add_column(struct making *making, const struct column *column, size_t index) {
    const struct fatbin_report *report = column->report;
    size_t target = 0;
    while (target < report->target_count &&
           strcmp(report->targets[target], column->partition.target) != 0)
        target++;
    bool added = true;
    for (size_t i = 0; added && target < report->target_count && i < report->input_count; i++)
        added = add_input(making, report->inputs[i], index, target);
    return added;
}

bool table_make(struct session *session, const column_list *columns, struct error *error) {
    struct pool *pool = session->report_pool;
    struct making making = {pool, error, columns->count,
                            .total = POOL_NEW(pool, struct row, 1, error)};
    struct fatbin_table *table = POOL_NEW(pool, struct fatbin_table, 1, error);
    const struct fatbin_partition **partitions =
        POOL_NEW(pool, const struct fatbin_partition *, columns->count, error);
    struct fatbin_partition *copies =
        POOL_NEW(pool, struct fatbin_partition, columns->count, error);
    bool made = making.total && table && partitions && copies &&
                start_row(pool, making.total, NULL, columns->count, error);
    for (size_t i = 0; made && i < columns->count; i++) {
        copies[i] = columns->items[i].partition;
        partitions[i] = &copies[i];
        made = add_column(&making, &columns->items[i], i);
    }
    FOR_EACH (row, &making.rows)
        made = made && finish_row(pool, *row, error);
    if (!made)
        return false;
    /* A row starts with its public part. */
    *table = (struct fatbin_table){columns->count, partitions, making.rows.count,
                                   (const struct fatbin_row *const *)making.rows.items,
                                   &making.total->public};
    session->table = table;
    return true;
}

bool table_make_for_session(struct session *session, struct error *error) {
    VECTOR(const struct fatbin_input *) inputs = {0};
    string_list targets = {0};
    column_list columns = {0};
    struct fatbin_report report = {0};
    size_t environments = 0;
    FOR_EACH (queued, &session->queue) {
        const struct fatbin_input *input = (*queued)->report;
        environments += input && is_environment(input) && input->action != FATBIN_DUPLICATE;
        if (input && !VECTOR_PUSH(&session->pool, error, &inputs, input))
            return false;
    }
    if (!session->tree.targets.count ||
        (environments < 2 && !session_has_flag(session, FATBIN_TABULATE)))
        return true;
    FOR_EACH (gpu, &session->tree.targets) {
        const char *name = pool_format(session->report_pool, error, "%s", arch_name(*gpu).text);
        if (!name || !VECTOR_PUSH(&session->pool, error, &targets, name) ||
            !VECTOR_PUSH(
                &session->pool, error, &columns,
                (struct column){{name, name, session->tree.options.oldest_driver}, &report}))
            return false;
    }
    report = (struct fatbin_report){.target_count = targets.count,
                                    .targets = targets.items,
                                    .input_count = inputs.count,
                                    .inputs = inputs.items};
    return table_make(session, &columns, error);
}
