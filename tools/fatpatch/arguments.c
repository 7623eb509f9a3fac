#include "arguments.h"

#include "cli.h"

#include <ctype.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* Stores the text's value in a field of the arguments. Returns what it should have been, or NULL.
 */
typedef const char *value_reader(const char *text, void *field);

/* A number from 1 to `limit`, and then whatever follows it. 0 if there is none. */
static uint64_t take_positive(const char *text, uint64_t limit, const char **rest) {
    char *end;
    uint64_t value = strtoull(text, &end, 10);
    *rest = end;
    return isdigit((unsigned char)text[0]) && value <= limit ? value : 0;
}

static uint32_t count_in(const char *text) {
    const char *rest;
    uint64_t value = take_positive(text, UINT32_MAX, &rest);
    return *rest ? 0 : (uint32_t)value;
}

static const char *read_count(const char *text, void *field) {
    return (*(uint64_t *)field = count_in(text)) ? NULL : "a number from 1 up";
}

static const char *read_jobs(const char *text, void *field) {
    return (*(uint32_t *)field = count_in(text)) ? NULL : "a number from 1 up";
}

static const char *read_seconds(const char *text, void *field) {
    return read_count(text, field) ? "a number of seconds" : NULL;
}

static const char *read_shard(const char *text, void *field) {
    struct fatbin_options *options = field;
    const char *rest;
    options->shard = (uint32_t)take_positive(text, UINT32_MAX, &rest);
    options->shard_count = *rest == '/' ? count_in(rest + 1) : 0;
    return options->shard && options->shard <= options->shard_count
               ? NULL
               : "a share from 1/N to N/N, such as 3/16";
}

/* "535" or "535.104.05". Smaller numbers are CUDA versions, given by mistake. */
static const char *read_driver(const char *text, void *field) {
    const char *rest;
    uint32_t value = *(uint32_t *)field = (uint32_t)take_positive(text, 9999, &rest);
    return value >= 100 && !rest[strspn(rest, ".0123456789")] ? NULL
                                                              : "a driver version such as 535";
}

/* "12G", "1.5 GiB" or "800mb". Units are powers of 1024. */
static const char *read_size(const char *text, void *field) {
    static const char units[] = "kmgt";
    char *rest;
    double value = strtod(text, &rest);
    rest += strspn(rest, " ");
    const char *unit = *rest ? strchr(units, tolower((unsigned char)*rest)) : NULL;
    if (unit) {
        value *= (double)((uint64_t)1 << 10 * (unit - units + 1));
        rest += tolower((unsigned char)rest[1]) == 'i' ? 2 : 1;
    }
    rest += tolower((unsigned char)*rest) == 'b';
    if (!isdigit((unsigned char)text[0]) || *rest || value < 1 << 20 || value >= 1e18)
        return "a size such as 12G or 800M";
    *(uint64_t *)field = (uint64_t)value;
    return NULL;
}

/* "30d", "12h", "90m", "45s" or "2w". */
static const char *read_age(const char *text, void *field) {
    static const char units[] = "smhdw";
    static const uint64_t seconds[] = {1, 60, 3600, 86400, 604800};
    const char *rest;
    uint64_t value = take_positive(text, UINT32_MAX, &rest);
    const char *unit = rest[0] && !rest[1] ? strchr(units, rest[0]) : NULL;
    return (*(uint64_t *)field = unit ? value * seconds[unit - units] : 0)
               ? NULL
               : "an age such as 30d or 12h";
}

static const char *read_kind(const char *text, void *field) {
    uint64_t *flags = field;
    uint64_t flag = strcasecmp(text, "ptx") == 0     ? FATBIN_ONLY_PTX
                    : strcasecmp(text, "cubin") == 0 ? FATBIN_ONLY_CUBINS
                                                     : 0;
    *flags = (*flags & ~(uint64_t)(FATBIN_ONLY_PTX | FATBIN_ONLY_CUBINS)) | flag;
    return flag ? NULL : "ptx or cubin";
}

static const char *read_fail_on(const char *text, void *field) {
    static const char *const names[] = {"any", "cannot-run", "never"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (strcasecmp(text, names[i]) == 0) {
            *(uint64_t *)field = i;
            return NULL;
        }
    }
    return "any, cannot-run or never";
}

static const char *read_text(const char *text, void *field) {
    *(const char **)field = text;
    return text[0] ? NULL : "a value that is not empty";
}

static const char *read_targets(const char *text, void *field) {
    return *(const char **)field ? "one list with commas, given once" : read_text(text, field);
}

static const char *read_word(const char *text, void *field) {
    struct word_list *list = field;
    return read_text(text, (void *)&list->items[list->count++]);
}

static const char *read_switch(const char *text, void *field) {
    (void)text;
    *(bool *)field = true;
    return NULL;
}

static const char *read_verbosity(const char *text, void *field) {
    *(int *)field = text[0] == 'v' ? 1 : -1;
    return NULL;
}

#define READ(reader, field) .read = (reader), .offset = offsetof(struct arguments, field)
#define WALKERS "add-arch mirror check doctor list extract verify restore prune"

static const struct option_row {
    const char *name;
    const char *value;    /* NULL if it takes none. The reader then gets its name. */
    const char *commands; /* Those that act on it, with spaces between them; NULL for all. */
    const char *help;
    value_reader *read;
    size_t offset;
    uint64_t flag;
    char letter;
    bool
        is_shared; /* The other commands accept it too, so that a script can pass one set to all. */
} rows[] = {
    {"keep", "ARCH,...", "prune", "the GPUs that the result must still serve",
     READ(read_targets, options.targets)},
    {"arch", "ARCH,...", "doctor extract", "the GPUs in question",
     READ(read_targets, options.targets)},
    {"site", "FILE", "add-arch check", "the partitions, each with its GPU and its driver",
     READ(read_text, options.site)},
    {"csv", NULL, "check", "print the table of inputs against GPUs as CSV", READ(read_switch, csv),
     .flag = FATBIN_TABULATE},
    {"exactly", "ARCH,...", "check", "demand these architectures and no others",
     READ(read_targets, options.targets), .flag = FATBIN_EXACTLY},
    {"baseline", "FILE", "check", "fail only on what is worse than this file records",
     READ(read_text, options.baseline)},
    {"write-baseline", "FILE", "check", "record what each package serves",
     READ(read_text, options.write_baseline)},
    {"html", "FILE", "check", "also write the result as one web page",
     READ(read_text, options.html)},
    {"output", "PATH", "add-arch mirror prune restore extract pack",
     "write there, and leave the input as it is", READ(read_text, options.output), .letter = 'o'},
    {"dry-run", NULL, "add-arch sync mirror prune restore extract pack cache",
     "say what would be done, and do nothing", .flag = FATBIN_DRY_RUN, .is_shared = true},
    {"strict", NULL, "add-arch", "write an input only if every module is served",
     .flag = FATBIN_STRICT},
    {"allow-retarget", NULL, "add-arch mirror check",
     "compile PTX that was built for one other GPU", .flag = FATBIN_ALLOW_RETARGET},
    {"allow-lowering", NULL, "add-arch mirror check", "compile PTX for a GPU older than its target",
     .flag = FATBIN_ALLOW_LOWERING},
    {"sidecar", NULL, "add-arch", "serve what cannot be patched from a store",
     .flag = FATBIN_SIDECAR},
    {"sidecar-only", NULL, "add-arch", "serve all from a store, and patch nothing",
     .flag = FATBIN_SIDECAR_ONLY},
    {"sidecar-dir", "DIR", "add-arch check doctor verify restore run",
     "the store, if not fatpatch-sidecar in the environment", READ(read_text, options.sidecar_dir)},
    {"gpu", NULL, "verify", "also load every module on this machine's GPU, with no JIT",
     .flag = FATBIN_ON_GPU},
    {"all-kernels", NULL, "verify", "with --gpu, compare all added kernels with JIT, not a sample",
     .flag = FATBIN_ALL_KERNELS},
    {"drop-ptx", NULL, "prune", "also drop the PTX that those GPUs do not need",
     .flag = FATBIN_DROP_PTX},
    {"yes", NULL, "prune", "prune in place, which cannot be undone", .flag = FATBIN_CONFIRMED},
    {"kind", "KIND", "extract", "only entries of this kind: ptx or cubin",
     READ(read_kind, options.flags)},
    {"kernel", "GLOB", "extract", "only entries that hold a matching kernel",
     READ(read_text, options.kernel)},
    {"libdevice", "PATH", "pack", "the libdevice.10.bc to link IR with",
     READ(read_text, options.libdevice)},
    {"older-than", "AGE", "cache", "remove entries unused for this long, such as 30d",
     READ(read_age, options.max_age_seconds)},
    {"max-size", "SIZE", "cache", "remove the oldest entries down to this size",
     READ(read_size, options.max_cache_size)},
    {"copy-unchanged", NULL, "add-arch prune", "with -o, also copy inputs that gain nothing",
     .flag = FATBIN_COPY_UNCHANGED},
    {"skip-existing", NULL, "add-arch prune", "leave inputs whose output lacks nothing",
     .flag = FATBIN_SKIP_EXISTING},
    {"build-tag", "TAG", "add-arch prune", "for wheels (default: 1fatpatch, or the next number)",
     READ(read_text, options.build_tag)},
    {"local-version", "TEXT", "add-arch prune", "for wheels: VERSION+TEXT instead of a build tag",
     READ(read_text, options.local_version)},
    {"keep-name", NULL, "add-arch prune", "with -o, give a wheel the name of its original",
     .flag = FATBIN_KEEP_NAME},
    {"bump-build-number", NULL, "add-arch prune", "give conda packages the next build number",
     .flag = FATBIN_BUMP_BUILD_NUMBER},
    {"override-frozen", NULL, "add-arch sync prune restore",
     "change a frozen conda environment in place", .flag = FATBIN_OVERRIDE_FROZEN},
    {"include-nvidia", NULL, "add-arch check",
     "serve NVIDIA's libraries from a store; check their licence", .flag = FATBIN_INCLUDE_NVIDIA},
    {"drop-signature", NULL, "add-arch mirror check prune restore",
     "change signed files and archives, voiding the signature", .flag = FATBIN_DROP_SIGNATURE},
    {"exclude", "GLOB", WALKERS, "leave matching files alone (repeatable)",
     READ(read_word, excludes)},
    {"loader", "NAME:N", "add-arch mirror check prune",
     "function NAME only loads its argument N (repeatable)", READ(read_word, loaders)},
    {"ptxas", "PATH", "add-arch sync mirror pack", "use only these ptxas programs (repeatable)",
     READ(read_word, ptxas), .is_shared = true},
    {"driver", "VERSION", "add-arch mirror check doctor pack",
     "the oldest driver that must load the result", READ(read_driver, options.oldest_driver),
     .is_shared = true},
    {"jobs", "N", "add-arch sync mirror pack", "compile N modules at once (default: all cores)",
     READ(read_jobs, options.jobs), .letter = 'j', .is_shared = true},
    {"shard", "I/N", "add-arch mirror", "only compile share I of N into the cache",
     READ(read_shard, options)},
    {"split-compile", "N", "add-arch sync mirror pack",
     "threads for a large module (default: 2 to 8)", READ(read_count, options.split_compile),
     .is_shared = true},
    {"max-memory", "SIZE", "add-arch sync mirror pack", "for all ptxas runs together, such as 12G",
     READ(read_size, options.max_memory), .is_shared = true},
    {"timeout", "SECONDS", "add-arch sync mirror verify pack",
     "for one run of ptxas, or one load (default: none)",
     READ(read_seconds, options.timeout_seconds), .is_shared = true},
    {"cache-dir", "DIR", "add-arch status sync mirror pack cache", "default: " DEFAULT_CACHE,
     READ(read_text, options.cache_dir), .is_shared = true},
    {"read-cache", "DIR", "add-arch sync mirror pack",
     "a further cache, which is only read (repeatable)", READ(read_word, read_caches),
     .is_shared = true},
    {"no-cache", NULL, "add-arch sync mirror pack", "neither read nor fill the cache",
     .flag = FATBIN_NO_CACHE, .is_shared = true},
    {"fail-on", "WHAT", WALKERS " sync", "what gives status 1: any, cannot-run or never",
     READ(read_fail_on, options.fail_on)},
    {"json", NULL, NULL, "print the result as one JSON document", READ(read_switch, json)},
    {"json-progress", NULL, NULL, "give progress and warnings as lines of JSON on stderr",
     READ(read_switch, json_progress)},
    {"quiet", NULL, NULL, "print only warnings, errors and findings",
     READ(read_verbosity, verbosity), .letter = 'q'},
    {"verbose", NULL, NULL, "go into detail", READ(read_verbosity, verbosity), .letter = 'v'},
    {"help", NULL, NULL, "show this text", READ(read_switch, help), .letter = 'h'},
    {"version", NULL, NULL, "show the version", READ(read_switch, version)},
};

#define SHORT_OPTIONS "-:o:j:qvh"

/* getopt_long gives a long option as its row, past all letters. */
enum {
    FIRST_ROW = 256
};

static bool acts_on(const char *command, const struct option_row *row) {
    size_t length = strlen(command);
    for (const char *word = row->commands; word && *word; word += strspn(word, " ")) {
        size_t word_length = strcspn(word, " ");
        if (word_length == length && strncmp(word, command, length) == 0)
            return true;
        word += word_length;
    }
    return !row->commands;
}

void arguments_print_options(FILE *stream, const char *command) {
    for (const struct option_row *row = rows; row < rows + COUNT_OF(rows); row++) {
        char usage[64];
        snprintf(usage, sizeof usage, "--%s %s", row->name, row->value ? row->value : "");
        if (acts_on(command, row) && row->letter)
            fprintf(stream, "  -%c, %-21s  %s\n", row->letter, usage, row->help);
        else if (acts_on(command, row))
            fprintf(stream, "      %-21s  %s\n", usage, row->help);
    }
}

static bool accepts(const char *command, const struct option_row *row) {
    /* run would start its command in spite of a --dry-run that it passed over. */
    if (row->flag == FATBIN_DRY_RUN && strcmp(command, "run") == 0)
        return false;
    return row->is_shared || acts_on(command, row);
}

static const struct option_row *find_row(const char *command, int found) {
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        if ((found == rows[i].letter || (size_t)found == FIRST_ROW + i) &&
            accepts(command, &rows[i]))
            return &rows[i];
    }
    return NULL;
}

static struct spelling nearest_option(const char *command, const char *word) {
    char name[SPELLING_LIMIT + 1];
    word += strspn(word, "-");
    snprintf(name, sizeof name, "%.*s", (int)strcspn(word, "="), word);
    struct spelling spelling = {.typed = name};
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        if (accepts(command, &rows[i]))
            spelling_offer(&spelling, "--", rows[i].name);
    }
    spelling.typed = NULL;
    return spelling;
}

static void read_options(int argc, char **argv, struct arguments *arguments) {
    const char *command = argv[0];
    struct option long_options[COUNT_OF(rows) + 1] = {{0}};
    for (size_t i = 0, count = 0; i < COUNT_OF(rows); i++) {
        if (accepts(command, &rows[i]))
            long_options[count++] =
                (struct option){rows[i].name, rows[i].value != NULL, NULL, (int)(FIRST_ROW + i)};
    }
    char *mistake = arguments->mistake;
    int word = optind;
    for (int found; (found = getopt_long(argc, argv, SHORT_OPTIONS, long_options, NULL)) != -1;
         word = optind) {
        const struct option_row *row = find_row(command, found);
        const char *expected = row && row->read ? row->read(row->value ? optarg : row->name,
                                                            (char *)arguments + row->offset)
                                                : NULL;
        arguments->options.flags |= row ? row->flag : 0;
        if (found == 1)
            read_word(optarg, &arguments->operands);
        else if (expected && !mistake[0])
            snprintf(mistake, sizeof arguments->mistake, "--%s takes %s, not '%s'", row->name,
                     expected, optarg);
        else if (!row && !mistake[0])
            snprintf(mistake, sizeof arguments->mistake, "'%s' %s%s; see 'fatpatch %s --help'",
                     argv[word], found == ':' ? "needs a value" : "is not an option",
                     found == ':' ? "" : nearest_option(command, argv[word]).question, command);
    }
    while (optind < argc)
        read_word(argv[optind++], &arguments->operands);
}

void arguments_parse(int argc, char **argv, struct arguments *arguments) {
    *arguments = (struct arguments){.options.size = sizeof arguments->options};
    size_t room = (size_t)argc + 1;
    const char **words = calloc(5 * room, sizeof *words);
    if (!words) {
        snprintf(arguments->mistake, sizeof arguments->mistake, "out of memory");
        return;
    }
    arguments->operands.items = words;
    arguments->options.ptxas = arguments->ptxas.items = words + room;
    arguments->options.loaders = arguments->loaders.items = words + 2 * room;
    arguments->options.excludes = arguments->excludes.items = words + 3 * room;
    arguments->options.read_caches = arguments->read_caches.items = words + 4 * room;
    read_options(argc, argv, arguments);
}

void arguments_free(struct arguments *arguments) {
    free((void *)arguments->operands.items);
}
