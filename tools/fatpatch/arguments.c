#include "arguments.h"

#include "cli.h"

#include <ctype.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>

/* Those with a letter are that letter. */
enum option_id {
    OPTION_FLAG = 256,
    OPTION_MAX_MEMORY,
    OPTION_TIMEOUT,
    OPTION_PTXAS,
    OPTION_DRIVER,
    OPTION_CACHE_DIR,
    OPTION_READ_CACHE,
    OPTION_SHARD,
    OPTION_SPLIT_COMPILE,
    OPTION_LOADER,
    OPTION_EXCLUDE,
    OPTION_BUILD_TAG,
    OPTION_LOCAL_VERSION,
    OPTION_TARGETS,
    OPTION_KIND,
    OPTION_KERNEL,
    OPTION_LIBDEVICE,
    OPTION_OLDER_THAN,
    OPTION_MAX_SIZE,
    OPTION_FAIL_ON,
    OPTION_JSON,
    OPTION_VERSION,
};

#define SHORT_OPTIONS "-:o:j:qvh"

/* Every command has the first. It accepts the second, so that scripts can pass one set to all. */
#define COMMON_OPTIONS "json quiet verbose help version"
#define SHARED_OPTIONS "dry-run strict exclude " COMPILE_OPTIONS

static const struct option_spec {
    const char *name;
    int id;
    const char *value;
    const char *help;
    uint64_t flag;
} specs[] = {
    {"keep", OPTION_TARGETS, "ARCH,...", "the GPUs that the result must still serve", 0},
    {"arch", OPTION_TARGETS, "ARCH,...", "the GPUs in question", 0},
    {"output", 'o', "PATH", "write there, and leave the input as it is", 0},
    {"dry-run", OPTION_FLAG, NULL, "say what would be done, and do nothing", FATBIN_DRY_RUN},
    {"strict", OPTION_FLAG, NULL, "write an input only if every module is served", FATBIN_STRICT},
    {"allow-retarget", OPTION_FLAG, NULL, "compile PTX that was built for one other GPU",
     FATBIN_ALLOW_RETARGET},
    {"allow-lowering", OPTION_FLAG, NULL, "compile PTX for a GPU older than its target",
     FATBIN_ALLOW_LOWERING},
    {"drop-ptx", OPTION_FLAG, NULL, "also drop the PTX that those GPUs do not need",
     FATBIN_DROP_PTX},
    {"yes", OPTION_FLAG, NULL, "prune in place, which cannot be undone", FATBIN_CONFIRMED},
    {"kind", OPTION_KIND, "KIND", "only entries of this kind: ptx or cubin", 0},
    {"kernel", OPTION_KERNEL, "GLOB", "only entries that hold a matching kernel", 0},
    {"libdevice", OPTION_LIBDEVICE, "PATH", "the libdevice.10.bc to link IR with", 0},
    {"older-than", OPTION_OLDER_THAN, "AGE", "remove entries unused for this long, such as 30d", 0},
    {"max-size", OPTION_MAX_SIZE, "SIZE", "remove the oldest entries down to this size", 0},
    {"copy-unchanged", OPTION_FLAG, NULL, "with -o, also copy inputs that gain nothing",
     FATBIN_COPY_UNCHANGED},
    {"skip-existing", OPTION_FLAG, NULL, "leave inputs whose output already exists",
     FATBIN_SKIP_EXISTING},
    {"build-tag", OPTION_BUILD_TAG, "TAG", "for wheels (default: 1fatpatch, or the next number)",
     0},
    {"local-version", OPTION_LOCAL_VERSION, "TEXT",
     "for wheels: VERSION+TEXT instead of a build tag", 0},
    {"bump-build-number", OPTION_FLAG, NULL, "give conda packages the next build number",
     FATBIN_BUMP_BUILD_NUMBER},
    {"override-frozen", OPTION_FLAG, NULL, "patch a frozen conda environment in place",
     FATBIN_OVERRIDE_FROZEN},
    {"include-nvidia", OPTION_FLAG, NULL, "patch NVIDIA's own libraries too; check their licence",
     FATBIN_INCLUDE_NVIDIA},
    {"drop-signature", OPTION_FLAG, NULL, "patch signed Windows files, removing the signature",
     FATBIN_DROP_SIGNATURE},
    {"exclude", OPTION_EXCLUDE, "GLOB", "leave matching files alone (repeatable)", 0},
    {"loader", OPTION_LOADER, "NAME:N", "function NAME only loads its argument N (repeatable)", 0},
    {"ptxas", OPTION_PTXAS, "PATH", "use only these ptxas programs (repeatable)", 0},
    {"driver", OPTION_DRIVER, "VERSION", "the oldest driver that must load the result", 0},
    {"jobs", 'j', "N", "compile N modules at once (default: all cores)", 0},
    {"shard", OPTION_SHARD, "I/N", "only compile share I of N into the cache", 0},
    {"split-compile", OPTION_SPLIT_COMPILE, "N", "let ptxas use N threads on a large module", 0},
    {"max-memory", OPTION_MAX_MEMORY, "SIZE", "for all ptxas runs together, such as 12G", 0},
    {"timeout", OPTION_TIMEOUT, "SECONDS", "for one ptxas run (default: none)", 0},
    {"cache-dir", OPTION_CACHE_DIR, "DIR", "default: " DEFAULT_CACHE, 0},
    {"read-cache", OPTION_READ_CACHE, "DIR", "a further cache, which is only read (repeatable)", 0},
    {"no-cache", OPTION_FLAG, NULL, "neither read nor fill the cache", FATBIN_NO_CACHE},
    {"fail-on", OPTION_FAIL_ON, "WHAT", "what gives status 1: any, cannot-run or never", 0},
    {"json", OPTION_JSON, NULL, "print the result as one JSON document", 0},
    {"quiet", 'q', NULL, "print only warnings, errors and findings", 0},
    {"verbose", 'v', NULL, "go into detail", 0},
    {"help", 'h', NULL, "show this text", 0},
    {"version", OPTION_VERSION, NULL, "show the version", 0},
};

static bool is_among(const struct option_spec *spec, const char *names) {
    size_t length = strlen(spec->name);
    for (const char *name = names; *name; name += strspn(name, " ")) {
        if (strcspn(name, " ") == length && strncmp(name, spec->name, length) == 0)
            return true;
        name += strcspn(name, " ");
    }
    return false;
}

void arguments_print_options(FILE *stream, const char *names) {
    for (size_t i = 0; i < COUNT_OF(specs); i++) {
        const struct option_spec *spec = &specs[i];
        if (!is_among(spec, names) && !is_among(spec, COMMON_OPTIONS))
            continue;
        char usage[64];
        snprintf(usage, sizeof usage, "--%s %s", spec->name, spec->value ? spec->value : "");
        if (spec->id < OPTION_FLAG)
            fprintf(stream, "  -%c, %-22s%s\n", spec->id, usage, spec->help);
        else
            fprintf(stream, "      %-22s%s\n", usage, spec->help);
    }
}

/* A number from 1 to `limit`, and then whatever follows it. 0 if there is none. */
static uint64_t read_positive(const char *text, uint64_t limit, const char **rest) {
    char *end;
    uint64_t value = strtoull(text, &end, 10);
    *rest = end;
    return isdigit((unsigned char)text[0]) && value <= limit ? value : 0;
}

static uint32_t parse_count(const char *text) {
    const char *rest;
    uint64_t value = read_positive(text, UINT32_MAX, &rest);
    return *rest ? 0 : (uint32_t)value;
}

/* "3/16" */
static bool parse_shard(const char *text, struct fatbin_options *options) {
    const char *rest;
    options->shard = (uint32_t)read_positive(text, UINT32_MAX, &rest);
    options->shard_count = *rest == '/' ? parse_count(rest + 1) : 0;
    return options->shard && options->shard <= options->shard_count;
}

/* "535" or "535.104.05". Smaller numbers are CUDA versions, given by mistake. */
static uint32_t parse_driver(const char *text) {
    const char *rest;
    uint64_t value = read_positive(text, 9999, &rest);
    return value >= 100 && rest[strspn(rest, ".0123456789")] == 0 ? (uint32_t)value : 0;
}

/* "12G", "1.5 GiB" or "800mb". Units are powers of 1024. */
static uint64_t parse_size(const char *text) {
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
    return isdigit((unsigned char)text[0]) && !*rest && value >= 1 << 20 && value < 1e18
               ? (uint64_t)value
               : 0;
}

/* "30d", "12h", "90m", "45s" or "2w". */
static uint64_t parse_age(const char *text) {
    static const char units[] = "smhdw";
    static const uint64_t seconds[] = {1, 60, 3600, 86400, 604800};
    const char *rest;
    uint64_t value = read_positive(text, UINT32_MAX, &rest);
    const char *unit = rest[0] && !rest[1] ? strchr(units, rest[0]) : NULL;
    return unit ? value * seconds[unit - units] : 0;
}

static bool parse_kind(const char *text, uint64_t *flags) {
    uint64_t flag = strcmp(text, "ptx") == 0     ? FATBIN_ONLY_PTX
                    : strcmp(text, "cubin") == 0 ? FATBIN_ONLY_CUBINS
                                                 : 0;
    *flags = (*flags & ~(uint64_t)(FATBIN_ONLY_PTX | FATBIN_ONLY_CUBINS)) | flag;
    return flag != 0;
}

static bool parse_fail_on(const char *text, enum fail_on *fail_on) {
    static const char *const names[] = {"any", "cannot-run", "never"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (strcmp(text, names[i]) == 0) {
            *fail_on = (enum fail_on)i;
            return true;
        }
    }
    return false;
}

static void add_word(struct word_list *list, const char *word) {
    list->items[list->count++] = word;
}

/* For the options whose value is any text. */
static void keep_text(int id, const char *value, struct arguments *arguments) {
    struct fatbin_options *options = &arguments->options;
    switch (id) {
    case OPTION_KERNEL:
        options->kernel = value;
        break;
    case OPTION_LIBDEVICE:
        options->libdevice = value;
        break;
    case 'o':
        options->output = value;
        break;
    case OPTION_CACHE_DIR:
        options->cache_dir = value;
        break;
    case OPTION_BUILD_TAG:
        options->build_tag = value;
        break;
    case OPTION_LOCAL_VERSION:
        options->local_version = value;
        break;
    case OPTION_PTXAS:
        add_word(&arguments->ptxas, value);
        break;
    case OPTION_READ_CACHE:
        add_word(&arguments->read_caches, value);
        break;
    case OPTION_LOADER:
        add_word(&arguments->loaders, value);
        break;
    case OPTION_EXCLUDE:
        add_word(&arguments->excludes, value);
        break;
    default:
        break;
    }
}

/* Returns what the value should have been, or NULL. */
static const char *apply(const struct option_spec *spec, const char *value,
                         struct arguments *arguments) {
    struct fatbin_options *options = &arguments->options;
    switch (spec->id) {
    case 'j':
        return (options->jobs = parse_count(value)) ? NULL : "a number from 1 up";
    case OPTION_SPLIT_COMPILE:
        return (options->split_compile = parse_count(value)) ? NULL : "a number from 1 up";
    case OPTION_SHARD:
        return parse_shard(value, options) ? NULL : "a share from 1/N to N/N, such as 3/16";
    case OPTION_TIMEOUT:
        return (options->timeout_seconds = parse_count(value)) ? NULL : "a number of seconds";
    case OPTION_MAX_MEMORY:
        return (options->max_memory = parse_size(value)) ? NULL : "a size such as 12G or 800M";
    case OPTION_DRIVER:
        return (options->oldest_driver = parse_driver(value)) ? NULL
                                                              : "a driver version such as 535";
    case OPTION_FAIL_ON:
        return parse_fail_on(value, &arguments->fail_on) ? NULL : "any, cannot-run or never";
    case OPTION_OLDER_THAN:
        return (options->max_age_seconds = parse_age(value)) ? NULL : "an age such as 30d or 12h";
    case OPTION_MAX_SIZE:
        return (options->max_cache_size = parse_size(value)) ? NULL : "a size such as 12G or 800M";
    case OPTION_KIND:
        return parse_kind(value, &options->flags) ? NULL : "ptx or cubin";
    case OPTION_TARGETS:
        if (options->targets)
            return "one list with commas, given once";
        options->targets = value;
        break;
    case 'q':
    case 'v':
        arguments->verbosity = spec->id == 'v' ? 1 : -1;
        break;
    default:
        keep_text(spec->id, value, arguments);
        options->flags |= spec->flag;
        arguments->json |= spec->id == OPTION_JSON;
        arguments->help |= spec->id == 'h';
        arguments->version |= spec->id == OPTION_VERSION;
        break;
    }
    return spec->value && !value[0] ? "a value that is not empty" : NULL;
}

/* Long options come back as their index, past all letters. */
static const struct option_spec *find_spec(int found) {
    for (size_t i = 0; i < COUNT_OF(specs); i++) {
        if (found < OPTION_FLAG ? specs[i].id == found : (size_t)found == OPTION_FLAG + i)
            return &specs[i];
    }
    return NULL;
}

static bool is_accepted(const struct option_spec *spec, const char *names) {
    return is_among(spec, names) || is_among(spec, COMMON_OPTIONS " " SHARED_OPTIONS);
}

static struct spelling nearest_option(const char *word, const char *names) {
    char name[SPELLING_LIMIT + 1];
    word += strspn(word, "-");
    snprintf(name, sizeof name, "%.*s", (int)strcspn(word, "="), word);
    struct spelling spelling = {.typed = name};
    for (size_t i = 0; i < COUNT_OF(specs); i++) {
        if (is_accepted(&specs[i], names))
            spelling_offer(&spelling, "--", specs[i].name);
    }
    spelling.typed = NULL;
    return spelling;
}

static void read_options(int argc, char **argv, const char *names, struct arguments *arguments) {
    struct option long_options[COUNT_OF(specs) + 1] = {{0}};
    for (size_t i = 0, count = 0; i < COUNT_OF(specs); i++) {
        if (is_accepted(&specs[i], names))
            long_options[count++] = (struct option){specs[i].name, specs[i].value != NULL, NULL,
                                                    (int)(OPTION_FLAG + i)};
    }
    char *mistake = arguments->mistake;
    int word = optind;
    for (int found; (found = getopt_long(argc, argv, SHORT_OPTIONS, long_options, NULL)) != -1;
         word = optind) {
        const struct option_spec *spec = find_spec(found);
        if (spec && !is_accepted(spec, names))
            spec = NULL;
        const char *expected = spec ? apply(spec, optarg ? optarg : "", arguments) : NULL;
        if (found == 1)
            add_word(&arguments->operands, optarg);
        else if (expected && !mistake[0])
            snprintf(mistake, sizeof arguments->mistake, "--%s takes %s, not '%s'", spec->name,
                     expected, optarg);
        else if (!spec && !mistake[0])
            snprintf(mistake, sizeof arguments->mistake, "'%s' %s%s; see 'fatpatch %s --help'",
                     argv[word], found == ':' ? "needs a value" : "is not an option",
                     found == ':' ? "" : nearest_option(argv[word], names).question, argv[0]);
    }
    while (optind < argc)
        add_word(&arguments->operands, argv[optind++]);
}

void arguments_parse(int argc, char **argv, const char *names, struct arguments *arguments) {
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
    read_options(argc, argv, names, arguments);
}

void arguments_free(struct arguments *arguments) {
    free((void *)arguments->operands.items);
}
