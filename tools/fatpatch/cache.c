#include "cli.h"
#include "console.h"
#include "platform.h"

#include <string.h>

#define ACTIONS_HINT "one of info, clean, limit SIZE, export FILE and import FILE"

static int64_t read_input(char *room, size_t size, void *context) {
    (void)context;
    size_t count = fread(room, 1, size, stdin);
    return ferror(stdin) ? -1 : (int64_t)count;
}

static int write_output(const char *data, size_t size, void *context) {
    (void)context;
    return fwrite(data, 1, size, stdout) != size || fflush(stdout) != 0;
}

static struct fatbin_report *export_files(const char *const *archives,
                                          const struct fatbin_options *options) {
    return fatbin_cache_export_many(archives, write_output, NULL, options);
}

static struct fatbin_report *import_files(const char *const *archives,
                                          const struct fatbin_options *options) {
    platform_read_bytes_as_they_are();
    return fatbin_cache_import_many(archives, read_input, NULL, options);
}

static const struct action {
    const char *name;
    const char *participle; /* NULL if it affects no entry. */
    struct fatbin_report *(*call)(const struct fatbin_options *options);
    struct fatbin_report *(*call_with_files)(const char *const *archives,
                                             const struct fatbin_options *options);
} actions[] = {
    {"info", NULL, .call = fatbin_cache_info},
    {"clean", "removed", .call = fatbin_cache_clean},
    {"limit", "removed", .call = fatbin_cache_limit},
    {"export", "exported", .call_with_files = export_files},
    {"import", "imported", .call_with_files = import_files},
};

static const struct action *find_action(const struct arguments *arguments) {
    for (size_t i = 0; i < COUNT_OF(actions); i++) {
        if (strcmp(arguments->operands.items[0], actions[i].name) == 0)
            return &actions[i];
    }
    return NULL;
}

static bool exports_to_output(const struct arguments *arguments) {
    for (size_t i = 1; i < arguments->operands.count; i++) {
        if (strcmp(arguments->operands.items[i], "-") == 0)
            return find_action(arguments)->call_with_files == export_files;
    }
    return false;
}

static const char *find_mistake(const struct action *action, const struct arguments *arguments) {
    const struct fatbin_options *options = &arguments->options;
    if (!action)
        return "is not " ACTIONS_HINT;
    if (action->call == fatbin_cache_limit)
        return arguments->operands.count == 1 && options->max_cache_size &&
                       !options->max_age_seconds
                   ? NULL
                   : "takes one size, such as 50G";
    if ((arguments->operands.count == 1) != (action->call != NULL))
        return action->call ? "takes no path; --cache-dir names another cache"
                            : "needs one FILE or more";
    if ((options->max_age_seconds || options->max_cache_size) && action->call != fatbin_cache_clean)
        return "takes neither --older-than nor --max-size; 'cache clean' does";
    if (exports_to_output(arguments) && (arguments->json || platform_columns(stdout)))
        return "needs standard output for the archive; redirect it, and leave --json out";
    return NULL;
}

static struct fatbin_report *call(struct arguments *arguments) {
    const struct action *action = find_action(arguments);
    struct word_list *operands = &arguments->operands;
    if (action && action->call == fatbin_cache_limit && operands->count == 2 &&
        !arguments_read_size(operands->items[1], &arguments->options.max_cache_size))
        operands->count = 1;
    const char *mistake = find_mistake(action, arguments);
    if (mistake) {
        struct spelling spelling = {.typed = arguments->operands.items[0]};
        for (size_t i = 0; !action && i < COUNT_OF(actions); i++)
            spelling_offer(&spelling, "cache ", actions[i].name);
        snprintf(arguments->mistake, sizeof arguments->mistake, "'cache %s' %s%s", spelling.typed,
                 mistake, spelling.question);
        return NULL;
    }
    return action->call ? action->call(&arguments->options)
                        : action->call_with_files(operands->items + 1, &arguments->options);
}

static void print_count(FILE *stream, uint64_t entries) {
    fprintf(stream, "%s %s", figure_count(entries).text, entries == 1 ? "entry" : "entries");
}

static void print_amount(FILE *stream, uint64_t entries, uint64_t size) {
    print_count(stream, entries);
    fprintf(stream, ", %s\n", figure_size(size).text);
}

/* In the units in which it is given. */
static void print_limit(uint64_t limit) {
    double mebibytes = (double)limit / (1 << 20);
    if (limit == UINT64_MAX)
        puts("  limit: cannot be read; 'cache limit' sets it again");
    else if (mebibytes < 1024)
        printf("  limit: %g MiB\n", mebibytes);
    else
        printf("  limit: %g GiB\n", mebibytes / 1024);
}

static void print_use(const struct fatbin_cache *cache) {
    uint64_t all = cache->hits + cache->misses;
    if (!all)
        return;
    printf("  hits: %s of %s (%.0f%%); misses: %s\n", figure_count(cache->hits).text,
           figure_count(all).text, 100 * (double)cache->hits / (double)all,
           figure_count(cache->misses).text);
    printf("  processor time saved: about %s\n", figure_duration(cache->saved_seconds).text);
}

static void print(const struct fatbin_report *report, const struct arguments *arguments) {
    const struct fatbin_cache *cache = report->cache;
    if (report->status != FATBIN_OK || (arguments->verbosity < 0 && !cache->damaged_entries))
        return;
    const struct action *action = find_action(arguments);
    FILE *stream = exports_to_output(arguments) ? stderr : stdout;
    console_text(stream, cache->directory);
    fputs(": ", stream);
    print_amount(stream, cache->entries, cache->size);
    if (action->call == fatbin_cache_info || action->call == fatbin_cache_limit)
        print_limit(cache->limit);
    if (action->participle) {
        fprintf(stream, "  %s%s: ", arguments->options.flags & FATBIN_DRY_RUN ? "would be " : "",
                action->participle);
        print_amount(stream, cache->affected_entries, cache->affected_size);
    } else {
        print_use(cache);
    }
    if (cache->damaged_entries) {
        fputs("  damaged and skipped: ", stream);
        print_count(stream, cache->damaged_entries);
        fputs("; add-arch compiles such code again\n", stream);
    }
}

const struct command cache_command = {
    .name = "cache",
    .bit = FOR_CACHE,
    .purpose = "show, clean, limit, export or import the compile cache",
    .usage = "info | clean | limit SIZE | export FILE... | import FILE...",
    .description =
        "  info            say where the compile cache is, how large, and what it has saved\n"
        "  clean           remove entries, the longest unused first; without a limit, all\n"
        "  limit SIZE      have all runs keep it below this size (default: 10G)\n"
        "  export FILE...  write the cache as one file, or share it out among several\n"
        "  import FILE...  add such files' entries. They go into the files that you patch, so\n"
        "                  import only what you trust. They serve only the ptxas that made "
        "them.\n\n"
        "The FILE - is standard output or standard input.",
    .epilogue = "Examples:\n"
                "  fatpatch cache clean --older-than 30d --max-size 10G\n"
                "  fatpatch cache limit 50G\n"
                "  fatpatch cache export tensorflow.fpcache\n\n"
                "Exit status: 0 done; 1 damaged entries were skipped; 2 an error; 130 interrupted.",
    .least_operands = 1,
    .operands_hint = ACTIONS_HINT,
    .call = call,
    .print = print,
};
