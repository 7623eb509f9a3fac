#include "arguments.h"

#include "cli.h"
#include "platform.h"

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
    char *rest;
    double seconds = strtod(text, &rest);
    if (!isdigit((unsigned char)text[0]) || *rest || seconds <= 0 || seconds > UINT32_MAX)
        return "a number of seconds";
    uint64_t whole = (uint64_t)seconds;
    *(uint64_t *)field = whole + (seconds > (double)whole);
    return NULL;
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

static const char *read_driver(const char *text, void *field) {
    *(uint32_t *)field = fatbin_driver_from_text(text);
    return *(uint32_t *)field ? NULL : "a driver version such as 535, 'CUDA 12.4' or 'JetPack 6.2'";
}

/* "12G", "1.5 GiB" or "800mb". Units are powers of 1024. */
const char *arguments_read_size(const char *text, void *field) {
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

/* The list has room for every word of the command line. */
static const char *read_texts(const char *text, void *field) {
    const char **list = *(const char ***)field;
    while (*list)
        list++;
    return read_text(text, (void *)list);
}

static value_reader *const readers[] = {
    [OPTION_TEXT] = read_text,       [OPTION_TEXTS] = read_texts,
    [OPTION_GPUS] = read_targets,    [OPTION_DRIVER] = read_driver,
    [OPTION_JOBS] = read_jobs,       [OPTION_COUNT] = read_count,
    [OPTION_SECONDS] = read_seconds, [OPTION_SIZE] = arguments_read_size,
    [OPTION_AGE] = read_age,         [OPTION_SHARD] = read_shard,
    [OPTION_ENTRY_KIND] = read_kind, [OPTION_FAIL_ON] = read_fail_on,
};

/* The program's own options, which follow the library's. */
enum {
    ROW_JSON = OPTION_ROW_COUNT,
    ROW_JSON_PROGRESS,
    ROW_STDIN,
    ROW_QUIET,
    ROW_VERBOSE,
    ROW_HELP,
    ROW_VERSION,
    ROW_COUNT,
};

static const struct option_row own_rows[ROW_COUNT - ROW_JSON] = {
    {"json", NULL, "print the result as one JSON document", .commands = FOR_ALL},
    {"json-progress", NULL, "give progress and warnings as lines of JSON on stderr",
     .commands = FOR_ALL},
    {"stdin", NULL, "read more PATHs from stdin, as lines or ended by NULs",
     .commands = FOR_ALL & ~(FOR_FIX | FOR_RUN | FOR_MIRROR | FOR_CACHE)},
    {"quiet", NULL, "print only warnings, errors and findings", FOR_ALL, .letter = 'q'},
    {"verbose", NULL, "go into detail", FOR_ALL, .letter = 'v'},
    {"help", NULL, "show this text", FOR_ALL, .letter = 'h'},
    {"version", NULL, "show the version", .commands = FOR_ALL},
};

#define LONGEST_LIST ((size_t)256 << 20)
#define BYTE_ORDER_MARK "\xEF\xBB\xBF"
#define SHORT_OPTIONS "-:o:j:qvh"

enum {
    OPERAND = 1,
    /* getopt_long gives a long option as its row, past all letters. */
    FIRST_ROW = 256,
};

static const struct option_row *row_at(size_t index) {
    return index < ROW_JSON ? &option_rows[index] : &own_rows[index - ROW_JSON];
}

const char *const *arguments_take_gpus(struct arguments *arguments) {
    const char *const *operands = arguments->operands.items;
    if (!arguments->options.targets && !arguments->options.site && *operands)
        arguments->options.targets = *operands++;
    return operands;
}

static size_t print_options(FILE *stream, const struct command *command, const char *heading,
                            bool common) {
    size_t count = 0;
    for (size_t i = 0; i < ROW_COUNT; i++) {
        const struct option_row *row = row_at(i);
        if (!(row->commands & command->bit) || !(row->traits & OPTION_IS_COMMON) == common)
            continue;
        char usage[64];
        snprintf(usage, sizeof usage, "--%s %s", row->name, row->value ? row->value : "");
        fputs(count++ ? "" : heading, stream);
        if (row->letter)
            fprintf(stream, "  -%c, %-21s  %s\n", row->letter, usage, row->help);
        else
            fprintf(stream, "      %-21s  %s\n", usage, row->help);
    }
    return count;
}

void arguments_print_options(FILE *stream, const struct command *command) {
    size_t count = print_options(stream, command, "Options:\n", true);
    print_options(stream, command, count ? "\nMore options:\n" : "Options:\n", false);
}

static bool accepts(const struct command *command, const struct option_row *row) {
    return ((row->commands | row->ignored_by) & command->bit) != 0;
}

/* ROW_COUNT if the command has no such option. */
static size_t find_row(const struct command *command, int found) {
    for (size_t i = 0; i < ROW_COUNT; i++) {
        bool is_meant = found == row_at(i)->letter || (size_t)found == FIRST_ROW + i;
        if (is_meant && accepts(command, row_at(i)))
            return i;
    }
    return ROW_COUNT;
}

static struct spelling nearest_option(const struct command *command, const char *word) {
    char name[SPELLING_LIMIT + 1];
    word += strspn(word, "-");
    snprintf(name, sizeof name, "%.*s", (int)strcspn(word, "="), word);
    struct spelling spelling = {.typed = name};
    for (size_t i = 0; i < ROW_COUNT; i++) {
        if (accepts(command, row_at(i)))
            spelling_offer(&spelling, "--", row_at(i)->name);
    }
    spelling.typed = NULL;
    return spelling;
}

static void take_option(struct arguments *arguments, size_t index, const char *value) {
    const struct option_row *row = row_at(index);
    arguments->options.flags |= row->flag;
    arguments->json |= index == ROW_JSON;
    arguments->json_progress |= index == ROW_JSON_PROGRESS;
    arguments->reads_stdin |= index == ROW_STDIN;
    arguments->help |= index == ROW_HELP;
    arguments->version |= index == ROW_VERSION;
    if (index == ROW_QUIET || index == ROW_VERBOSE)
        arguments->verbosity = index == ROW_QUIET ? -1 : 1;
    if (row->kind == OPTION_FLAG)
        return;
    const char *expected = readers[row->kind](value, option_field(row, &arguments->options));
    if (expected && !arguments->mistake[0])
        snprintf(arguments->mistake, sizeof arguments->mistake, "--%s takes %s, not '%s'",
                 row->name, expected, value);
}

static void refuse_word(struct arguments *arguments, const struct command *command,
                        const char *word, bool lacks_value) {
    if (arguments->mistake[0])
        return;
    snprintf(arguments->mistake, sizeof arguments->mistake, "'%s' %s%s; see 'fatpatch %s --help'",
             word, lacks_value ? "needs a value" : "is not an option",
             lacks_value ? "" : nearest_option(command, word).question, command->name);
}

static void read_options(const struct command *command, int argc, char **argv,
                         struct arguments *arguments) {
    struct word_list *operands = &arguments->operands;
    struct option long_options[ROW_COUNT + 1] = {{0}};
    for (size_t i = 0, count = 0; i < ROW_COUNT; i++) {
        const struct option_row *row = row_at(i);
        if (accepts(command, row))
            long_options[count++] =
                (struct option){row->name, row->value != NULL, NULL, (int)(FIRST_ROW + i)};
    }
    int word = optind;
    for (int found; (found = getopt_long(argc, argv, SHORT_OPTIONS, long_options, NULL)) != -1;
         word = optind) {
        size_t index = find_row(command, found);
        if (found == OPERAND)
            operands->items[operands->count++] = optarg;
        else if (index < ROW_COUNT)
            take_option(arguments, index, optarg);
        else
            refuse_word(arguments, command, argv[word], found == ':');
    }
    arguments->before_dashes = operands->count;
    while (optind < argc)
        operands->items[operands->count++] = argv[optind++];
}

/* With a NUL after it. NULL if it cannot be read. */
static char *read_stdin(size_t *size) {
    char *text = NULL;
    platform_read_bytes_as_they_are();
    *size = 0;
    for (size_t room = BUFSIZ; *size < LONGEST_LIST; room *= 2) {
        char *larger = realloc(text, room + 1);
        if (!larger)
            break;
        text = larger;
        *size += fread(text + *size, 1, room - *size, stdin);
        text[*size] = '\0';
        if (ferror(stdin))
            break;
        if (*size < room)
            return text;
    }
    free(text);
    return NULL;
}

/* Each of its characters would pass for a path, and a dot for a whole directory. */
static bool is_utf16(const char *text, size_t size) {
    if (size >= 2 && (memcmp(text, "\xFF\xFE", 2) == 0 || memcmp(text, "\xFE\xFF", 2) == 0))
        return true;
    size_t single = 0;
    size_t longer = 0;
    for (size_t i = 0; i < size; i += strlen(text + i) + 1) {
        single += strlen(text + i) == 1;
        longer += strlen(text + i) > 1;
    }
    return single > 2 && single > longer;
}

/* A command line has no room for a large environment's files. */
static const char *add_paths_from_stdin(struct arguments *arguments) {
    struct word_list *operands = &arguments->operands;
    size_t size;
    char *text = arguments->stdin_text = read_stdin(&size);
    if (!text)
        return "standard input cannot be read, or has 256 MiB or more";
    bool has_lines = strlen(text) == size;
    if (is_utf16(text, size))
        return "standard input is UTF-16; save the list as UTF-8";
    size_t most = operands->count + 2;
    for (size_t i = 0; i < size; i++) {
        if (has_lines && (text[i] == '\r' || text[i] == '\n'))
            text[i] = '\0';
        most += !text[i];
    }
    const char **words = arguments->stdin_words = (const char **)calloc(most, sizeof *words);
    if (!words)
        return "out of memory";
    size_t given = operands->count;
    operands->items = memcpy((void *)words, (void *)operands->items, given * sizeof *words);
    size_t start = has_lines && strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0
                       ? strlen(BYTE_ORDER_MARK)
                       : 0;
    for (size_t i = start; i < size; i += strlen(text + i) + 1) {
        if (text[i])
            words[operands->count++] = text + i;
    }
    /* Or else a search that found nothing would mean the whole environment. */
    return operands->count == given ? "standard input names no path" : NULL;
}

void arguments_parse(const struct command *command, int argc, char **argv,
                     struct arguments *arguments) {
    *arguments = (struct arguments){.options.size = sizeof arguments->options};
    size_t room = (size_t)argc + 1;
    size_t lists = 1;
    FOR_EACH_OPTION (row)
        lists += row->kind == OPTION_TEXTS;
    const char **words = (const char **)calloc(lists * room, sizeof *words);
    if (!words) {
        snprintf(arguments->mistake, sizeof arguments->mistake, "out of memory");
        return;
    }
    arguments->operands.items = arguments->words = words;
    FOR_EACH_OPTION (row) {
        if (row->kind != OPTION_TEXTS)
            continue;
        words += room;
        *(const char ***)option_field(row, &arguments->options) = words;
    }
    read_options(command, argc, argv, arguments);
    if (!arguments->reads_stdin || arguments->mistake[0] || arguments->help)
        return;
    const char *mistake = add_paths_from_stdin(arguments);
    snprintf(arguments->mistake, sizeof arguments->mistake, "%s", mistake ? mistake : "");
}

void arguments_free(struct arguments *arguments) {
    free((void *)arguments->words);
    free((void *)arguments->stdin_words);
    free(arguments->stdin_text);
}
