#include "cli.h"
#include "console.h"

#include <string.h>

#define ACTIONS_HINT "one of info, clean, export FILE and import FILE"

static const struct action {
    const char *name;
    const char *participle; /* NULL if it affects no entry. */
    struct fatbin_report *(*call)(const struct fatbin_options *options);
    struct fatbin_report *(*call_with_file)(const char *archive,
                                            const struct fatbin_options *options);
} actions[] = {
    {"info", NULL, .call = fatbin_cache_info},
    {"clean", "removed", .call = fatbin_cache_clean},
    {"export", "exported", .call_with_file = fatbin_cache_export},
    {"import", "imported", .call_with_file = fatbin_cache_import},
};

static const struct action *find_action(const struct arguments *arguments) {
    for (size_t i = 0; i < COUNT_OF(actions); i++) {
        if (strcmp(arguments->operands.items[0], actions[i].name) == 0)
            return &actions[i];
    }
    return NULL;
}

static const char *find_mistake(const struct action *action, const struct arguments *arguments) {
    const struct fatbin_options *options = &arguments->options;
    if (!action)
        return "is not " ACTIONS_HINT;
    if (arguments->operands.count != (action->call ? 1 : 2))
        return action->call ? "takes no path; --cache-dir names another cache" : "needs one FILE";
    if ((options->max_age_seconds || options->max_cache_size) && action->call != fatbin_cache_clean)
        return "takes neither --older-than nor --max-size; 'cache clean' does";
    return NULL;
}

static struct fatbin_report *call(struct arguments *arguments) {
    const struct action *action = find_action(arguments);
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
                        : action->call_with_file(arguments->operands.items[1], &arguments->options);
}

static void print_count(uint64_t entries) {
    printf("%s %s", figure_count(entries).text, entries == 1 ? "entry" : "entries");
}

static void print_amount(uint64_t entries, uint64_t size) {
    print_count(entries);
    printf(", %s\n", figure_size(size).text);
}

static void print(const struct fatbin_report *report, const struct arguments *arguments) {
    const struct fatbin_cache *cache = report->cache;
    if (report->status != FATBIN_OK || (arguments->verbosity < 0 && !cache->damaged_entries))
        return;
    console_text(stdout, cache->directory);
    fputs(": ", stdout);
    print_amount(cache->entries, cache->size);
    const char *participle = find_action(arguments)->participle;
    if (participle) {
        printf("  %s%s: ", arguments->options.flags & FATBIN_DRY_RUN ? "would be " : "",
               participle);
        print_amount(cache->affected_entries, cache->affected_size);
    }
    if (cache->damaged_entries) {
        fputs("  damaged and skipped: ", stdout);
        print_count(cache->damaged_entries);
        puts("; add-arch compiles such code again");
    }
}

const struct command cache_command = {
    .name = "cache",
    .bit = FOR_CACHE,
    .purpose = "show, clean, export or import the compile cache",
    .usage = "info | clean | export FILE | import FILE",
    .description =
        "  info         say where the compile cache is, and how large\n"
        "  clean        remove entries, the longest unused first; without a limit, all\n"
        "  export FILE  write the cache as one file\n"
        "  import FILE  add such a file's entries. They go into the files that you patch, so\n"
        "               import only what you trust. They serve only the ptxas that made them.",
    .epilogue = "Examples:\n"
                "  fatpatch cache clean --older-than 30d --max-size 10G\n"
                "  fatpatch cache export tensorflow.fpcache\n\n"
                "Exit status: 0 done; 1 damaged entries were skipped; 2 an error; 130 interrupted.",
    .least_operands = 1,
    .operands_hint = ACTIONS_HINT,
    .call = call,
    .print = print,
};
