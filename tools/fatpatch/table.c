#include "table.h"

#include "console.h"
#include "inputs.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

enum {
    CELL_WIDTH = 13,
    NAME_WIDTH_LIMIT = 28,
    PACKAGES_SHOWN = 2,
};

/* Of the directory that all rows share, with its slash. */
static size_t shared_length(const struct fatbin_table *table) {
    const char *first = table->row_count ? table->rows[0]->path : "";
    size_t length = strlen(first);
    for (size_t i = 0; i < table->row_count; i++) {
        const char *path = table->rows[i]->path;
        while (length &&
               (first[length - 1] != '/' || strncmp(path, first, length) != 0 || !path[length]))
            length--;
    }
    return length;
}

static void print_padded(const char *text, size_t width) {
    size_t shown = 0;
    for (const char *at = text; *at;
         at += utf8_printable_length(at) ? utf8_printable_length(at) : 1)
        shown += utf8_printable_length(at) ? 1 : strlen("\\xNN");
    console_text(stdout, text);
    printf("%*s", shown < width ? (int)(width - shown) : 1, "");
}

static enum fatbin_grade grade_of(const struct fatbin_row *row, size_t partition) {
    return grade_with_doubt(row->cells[partition]->grade, row->incomplete);
}

static size_t width_of(const struct fatbin_partition *partition) {
    return strlen(partition->name) < CELL_WIDTH ? CELL_WIDTH : strlen(partition->name) + 1;
}

static void print_row(const struct fatbin_table *table, const struct fatbin_row *row,
                      const char *name, size_t width) {
    print_padded(name, width);
    for (size_t i = 0; i < table->partition_count; i++) {
        const struct fatbin_totals *cell = row->cells[i];
        struct figure size = figure_size(cell->jit_ptx_size);
        enum fatbin_grade grade = grade_of(row, i);
        bool is_sum = row == table->total && cell->needs_jit && grade != FATBIN_GRADE_FAULTY;
        const char *text =
            grade == FATBIN_GRADE_JIT || is_sum ? size.text : grade_words[grade].cell;
        size_t room = width_of(table->partitions[i]);
        console_coloured(stdout, grade_colour(grade), text);
        printf("%*s", strlen(text) < room ? (int)(room - strlen(text)) : 1, "");
    }
    for (size_t i = 0; i < row->package_count && i < PACKAGES_SHOWN; i++) {
        fputs(i ? ", " : "", stdout);
        console_text(stdout, row->packages[i]);
    }
    if (row->package_count > PACKAGES_SHOWN)
        printf(" +%zu", row->package_count - PACKAGES_SHOWN);
    putchar('\n');
}

static void print_headings(const struct fatbin_table *table, size_t width) {
    bool says_more = false;
    print_padded("", width);
    for (size_t i = 0; i < table->partition_count; i++) {
        const struct fatbin_partition *partition = table->partitions[i];
        print_padded(partition->name, width_of(partition));
        says_more |= strcmp(partition->name, partition->target) != 0;
    }
    puts("left in");
    for (size_t i = 0; says_more && i < table->partition_count; i++) {
        const struct fatbin_partition *partition = table->partitions[i];
        char text[64];
        snprintf(text, sizeof text, partition->driver ? "%s/%" PRIu32 : "%s", partition->target,
                 partition->driver);
        printf("%*s", i ? 0 : (int)width, "");
        print_padded(text, width_of(partition));
    }
    fputs(says_more ? "\n" : "", stdout);
}

void table_print(const struct fatbin_table *table) {
    size_t shared = shared_length(table);
    size_t width = strlen("not native  ");
    for (size_t i = 0; i < table->row_count; i++) {
        size_t wanted = strlen(table->rows[i]->path + shared) + 2;
        width = wanted > width && wanted <= NAME_WIDTH_LIMIT ? wanted : width;
    }
    print_headings(table, width);
    for (size_t i = 0; i < table->row_count; i++)
        print_row(table, table->rows[i], table->rows[i]->path + shared, width);
    print_row(table, table->total, "total", width);
    print_padded("not native", width);
    for (size_t i = 0; i < table->partition_count; i++) {
        char text[64];
        size_t count = 0;
        for (size_t j = 0; j < table->row_count; j++)
            count += table->rows[j]->cells[i]->left > 0;
        snprintf(text, sizeof text, "%zu of %zu", count, table->row_count);
        print_padded(text, width_of(table->partitions[i]));
    }
    puts("\nA size is the PTX that the driver will compile, NVIDIA's too. -v shows each file.");
}

/* A spreadsheet would take any other start for a formula, a number or a date. */
static void start_text(const char *text) {
    fputs(isalpha((unsigned char)text[0]) || text[0] == '/' ? "\"" : "\"'", stdout);
}

static void continue_text(const char *text) {
    for (size_t length; *text; text += length ? length : 1) {
        if ((length = utf8_printable_length(text)))
            printf("%s%.*s", *text == '"' ? "\"" : "", (int)length, text);
        else
            printf("\\x%02X", (unsigned char)*text);
    }
}

static void print_csv_row(const struct fatbin_table *table, const struct fatbin_row *row) {
    const char *name = row->path ? row->path : "total";
    start_text(name);
    continue_text(name);
    putchar('"');
    for (size_t i = 0; i < table->partition_count; i++)
        printf(",%s,%" PRIu64, grade_words[grade_of(row, i)].cell, row->cells[i]->jit_ptx_size);
    putchar(',');
    for (size_t i = 0; i < row->package_count; i++) {
        if (i)
            putchar(' ');
        else
            start_text(row->packages[i]);
        continue_text(row->packages[i]);
    }
    puts(row->package_count ? "\"" : "");
}

static void print_csv_heading(const struct fatbin_partition *partition, const char *ending) {
    putchar(',');
    start_text(partition->name);
    continue_text(partition->name);
    if (strcmp(partition->name, partition->target) != 0)
        printf(" %s", partition->target);
    printf("%s\"", ending);
}

void table_print_csv(const struct fatbin_table *table) {
    fputs("environment", stdout);
    for (size_t i = 0; i < table->partition_count; i++) {
        print_csv_heading(table->partitions[i], "");
        print_csv_heading(table->partitions[i], " JIT bytes");
    }
    puts(",left in");
    for (size_t i = 0; i < table->row_count; i++)
        print_csv_row(table, table->rows[i]);
    print_csv_row(table, table->total);
}
