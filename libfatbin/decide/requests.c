#include "decide/requests.h"

#include "base/path.h"
#include "base/text.h"
#include "decide/options.h"
#include "tree/publish.h"

#define VERSION "1"
#define REMEDY "mend it, or remove it and run add-arch again"

static bool is_kept(const struct option_row *row, enum option_kind kind) {
    return row->traits & OPTION_SHAPES && row->kind == kind;
}

static string_list list_of(const char *const *texts) {
    string_list list = {.items = (const char **)texts};
    while (texts[list.count])
        list.count++;
    return list;
}

static bool has_text(const char *const *texts, const char *text) {
    while (*texts && strcmp(*texts, text) != 0)
        texts++;
    return *texts != NULL;
}

static void set_texts(const struct option_row *row, struct fatbin_options *options,
                      const char *const *texts) {
    *(const char *const **)option_field(row, options) = texts;
}

static bool add_text(struct pool *pool, const struct option_row *row,
                     struct fatbin_options *options, const char *text, struct error *error) {
    string_list old = list_of(option_texts(row, options));
    const char **texts = POOL_NEW(pool, const char *, old.count + 2, error);
    if (!texts)
        return false;
    memcpy((void *)texts, (const void *)old.items, old.count * sizeof *texts);
    texts[old.count] = text;
    set_texts(row, options, texts);
    return true;
}

static void copy_shaping_options(struct fatbin_options *to, const struct fatbin_options *from) {
    uint64_t flags = option_flags_with(OPTION_SHAPES);
    to->flags = (to->flags & ~flags) | (from->flags & flags);
    to->oldest_driver = from->oldest_driver;
    FOR_EACH_OPTION (row) {
        if (is_kept(row, OPTION_TEXTS))
            set_texts(row, to, option_texts(row, from));
    }
}

static bool has_gpu(const arch_list *gpus, struct arch gpu) {
    bool has = false;
    FOR_EACH (each, gpus)
        has |= arch_compare(*each, gpu) == 0;
    return has;
}

static bool read_gpus(struct pool *pool, const char *value, arch_list *gpus, struct error *error) {
    struct targets targets = {0};
    if (!targets_parse(pool, value, &targets, error))
        return false;
    FOR_EACH (gpu, &targets.gpus) {
        if (!has_gpu(gpus, *gpu) && !VECTOR_PUSH(pool, error, gpus, *gpu))
            return false;
    }
    return true;
}

static bool read_value(struct pool *pool, const char *directory, const char *key, const char *value,
                       struct request *request, struct error *error) {
    struct fatbin_options *options = &request->options;
    struct bytes text = bytes_of_text(value);
    if (strcmp(key, "gpus") == 0)
        return read_gpus(pool, value, &request->gpus, error);
    if (strcmp(key, "driver") == 0)
        return (options->oldest_driver = fatbin_driver_from_text(value)) ||
               FAIL(error, FATBIN_ERROR_USAGE, "'%.40s' is not a driver's version", value);
    bool is_flag = strcmp(key, "options") == 0 && text_take(&text, "--");
    FOR_EACH_OPTION (row) {
        if (is_kept(row, OPTION_TEXTS) && strcmp(key, row->name) == 0) {
            if (row->traits & OPTION_SELECTS && directory && !path_root_length(value))
                value = path_join(pool, directory, value, error);
            return value && add_text(pool, row, options, value, error);
        }
        if (is_flag && is_kept(row, OPTION_FLAG) && text_is(text, row->name)) {
            options->flags |= row->flag;
            return true;
        }
    }
    return FAIL(error, FATBIN_ERROR_USAGE, "%.40s = %.40s is not known", key, value);
}

bool requests_take(struct pool *pool, struct requests *requests, const struct toml_table *table,
                   struct error *error) {
    struct request request = {.comments = table->comments};
    struct error fault;
    FOR_EACH (pair, &table->pairs) {
        FOR_EACH (value, &pair->values) {
            if (read_value(pool, requests->directory, pair->key, *value, &request, &fault))
                continue;
            *error = fault;
            return fault.status != FATBIN_ERROR_SYSTEM &&
                   toml_fail(requests->path, pair->line, fault.cause, REMEDY, error);
        }
    }
    if (!request.gpus.count)
        return toml_fail(requests->path, table->line, "a request names no GPU", REMEDY, error);
    return VECTOR_PUSH(pool, error, &requests->list, request);
}

static bool read_settings(struct pool *pool, struct requests *requests,
                          const struct toml_pair *pair, struct error *error) {
    FOR_EACH (text, &pair->values) {
        struct setting setting;
        struct error fault;
        if (!setting_parse(pool, *text, &setting, &fault)) {
            *error = fault;
            return fault.status != FATBIN_ERROR_SYSTEM &&
                   toml_fail(requests->path, pair->line, fault.cause, REMEDY, error);
        }
        if (!settings_add(pool, &requests->settings, setting, error))
            return false;
    }
    return true;
}

static bool read_head(struct pool *pool, struct requests *requests, const struct toml_table *head,
                      struct error *error) {
    bool has_version = false;
    requests->comments = head->comments;
    FOR_EACH (pair, &head->pairs) {
        const char *value = pair->values.count ? pair->values.items[0] : "";
        has_version |= strcmp(pair->key, "version") == 0 && strcmp(value, VERSION) == 0;
        if (strcmp(pair->key, "source") == 0)
            requests->source = value;
        if (strcmp(pair->key, "files") == 0)
            requests->files = pair->values;
        if (strcmp(pair->key, "settings") == 0 && !read_settings(pool, requests, pair, error))
            return false;
    }
    return has_version ||
           FAIL_WITH(error, FATBIN_ERROR_USAGE, "upgrade fatpatch, or move that file away",
                     "%s does not start with version = " VERSION, requests->path);
}

static bool put_texts(struct buffer *text, const char *directory, const struct option_row *row,
                      const struct request *request) {
    string_list texts = {0};
    for (const char *const *each = option_texts(row, &request->options); *each; each++) {
        bool is_path = directory && row->traits & OPTION_SELECTS;
        const char *inner = is_path ? path_beneath(directory, *each) : NULL;
        if (!VECTOR_PUSH(text->pool, text->error, &texts, inner ? inner : *each))
            return false;
    }
    toml_put_comments(text, &request->comments, row->name);
    toml_put_list(text, row->name, &texts);
    return true;
}

static bool put_request(struct buffer *text, const char *directory, struct request *request) {
    const toml_comment_list *comments = &request->comments;
    const char *gpus = targets_text(text->pool, &request->gpus, text->error);
    string_list flags = {0};
    FOR_EACH_OPTION (row) {
        if (!is_kept(row, OPTION_FLAG) || !(request->options.flags & row->flag))
            continue;
        const char *flag = pool_format(text->pool, text->error, "--%s", row->name);
        if (!flag || !VECTOR_PUSH(text->pool, text->error, &flags, flag))
            return false;
    }
    if (!gpus)
        return false;
    buffer_format(text, "\n");
    toml_put_comments(text, comments, TOML_HEADING);
    buffer_format(text, "[[request]]\n");
    toml_put_comments(text, comments, "gpus");
    toml_put_text(text, "gpus", gpus);
    toml_put_comments(text, comments, "driver");
    if (request->options.oldest_driver)
        buffer_format(text, "driver = %u\n", request->options.oldest_driver);
    toml_put_comments(text, comments, "options");
    toml_put_list(text, "options", &flags);
    FOR_EACH_OPTION (row) {
        if (is_kept(row, OPTION_TEXTS) && !put_texts(text, directory, row, request))
            return false;
    }
    toml_put_comments(text, comments, TOML_END);
    return true;
}

bool requests_put(struct buffer *text, struct requests *requests) {
    FOR_EACH (request, &requests->list) {
        if (request->gpus.count && !put_request(text, requests->directory, request))
            return false;
    }
    return !text->failed;
}

static bool format(struct pool *pool, struct requests *requests, struct bytes *bytes,
                   struct error *error) {
    struct buffer text = {.pool = pool, .error = error};
    if (!requests->is_there)
        buffer_format(&text,
                      "# What fatpatch was asked for here. 'fatpatch sync' makes it true again.\n");
    toml_put_comments(&text, &requests->comments, "version");
    buffer_format(&text, "version = " VERSION "\n");
    toml_put_comments(&text, &requests->comments, "source");
    if (requests->source)
        toml_put_text(&text, "source", requests->source);
    toml_put_comments(&text, &requests->comments, "files");
    toml_put_list(&text, "files", &requests->files);
    string_list settings = {0};
    FOR_EACH (setting, &requests->settings) {
        const char *line = setting_text(pool, *setting, error);
        if (!line || !VECTOR_PUSH(pool, error, &settings, line))
            return false;
    }
    toml_put_comments(&text, &requests->comments, "settings");
    toml_put_list(&text, "settings", &settings);
    toml_put_comments(&text, &requests->comments, TOML_END);
    if (!requests_put(&text, requests))
        return false;
    *bytes = buffer_bytes(&text);
    return true;
}

bool requests_read(struct pool *pool, const char *directory, struct requests *requests,
                   struct error *error) {
    toml_table_list tables = {0};
    *requests = (struct requests){.path = path_join(pool, directory, REQUESTS_NAME, error),
                                  .directory = directory};
    if (!requests->path)
        return false;
    requests->is_there = file_info(requests->path).kind != FILE_MISSING;
    if (!requests->is_there)
        return true;
    if (!toml_read(pool, requests->path, &tables, error) ||
        !read_head(pool, requests, tables.items, error))
        return false;
    for (size_t i = 1; i < tables.count; i++) {
        if (!requests_take(pool, requests, &tables.items[i], error))
            return false;
    }
    return format(pool, requests, &requests->as_read, error);
}

static bool has_all_texts(const char *const *texts, const char *const *of) {
    while (*of && has_text(texts, *of))
        of++;
    return !*of;
}

static bool are_same(const struct fatbin_options *a, const struct fatbin_options *b) {
    bool are = a->flags == b->flags && a->oldest_driver == b->oldest_driver;
    FOR_EACH_OPTION (row) {
        if (is_kept(row, OPTION_TEXTS))
            are = are && has_all_texts(option_texts(row, a), option_texts(row, b)) &&
                  has_all_texts(option_texts(row, b), option_texts(row, a));
    }
    return are;
}

bool request_is_met_by(const struct request *request, const struct fatbin_options *options) {
    struct fatbin_options given = {0};
    copy_shaping_options(&given, options);
    given.oldest_driver = request->options.oldest_driver;
    return are_same(&request->options, &given);
}

static bool widen_texts(struct pool *pool, const struct option_row *row,
                        struct fatbin_options *options, const char *const *earlier,
                        struct error *error) {
    const char *const *own = option_texts(row, options);
    bool narrows = row->traits & OPTION_NARROWS;
    bool is_all = row->traits & OPTION_SELECTS && (!*own || !*earlier);
    if (narrows || is_all)
        set_texts(row, options, NULL);
    if (is_all)
        return true;
    for (; *earlier; earlier++) {
        if (has_text(own, *earlier) == narrows && !add_text(pool, row, options, *earlier, error))
            return false;
    }
    return true;
}

/* The result asks for all that either does. */
static bool widen(struct pool *pool, struct fatbin_options *options,
                  const struct fatbin_options *earlier, struct error *error) {
    options->flags |= earlier->flags;
    if (!options->oldest_driver)
        options->oldest_driver = earlier->oldest_driver;
    FOR_EACH_OPTION (row) {
        if (is_kept(row, OPTION_TEXTS) &&
            !widen_texts(pool, row, options, option_texts(row, earlier), error))
            return false;
    }
    return true;
}

static bool selects(const struct fatbin_options *options) {
    return options->used && *options->used;
}

/* What was asked for only some modules must not come to hold for all. */
static bool find_if_apart(struct pool *pool, const struct fatbin_options *a,
                          const struct fatbin_options *b, bool *are_apart, struct error *error) {
    struct fatbin_options whole = selects(a) ? *b : *a;
    struct fatbin_options both = whole;
    *are_apart = false;
    if (selects(a) == selects(b))
        return true;
    if (!widen(pool, &both, selects(a) ? a : b, error))
        return false;
    both.oldest_driver = whole.oldest_driver;
    *are_apart = !are_same(&whole, &both);
    return true;
}

static void remove_gpu(arch_list *gpus, struct arch gpu) {
    size_t count = 0;
    FOR_EACH (each, gpus) {
        if (arch_compare(*each, gpu) != 0)
            gpus->items[count++] = *each;
    }
    gpus->count = count;
}

/* A request that has lost its last GPU is not written, so its comments follow that GPU. */
static bool take_comments_over(struct pool *pool, struct requests *requests, struct request *heir,
                               struct error *error) {
    FOR_EACH (request, &requests->list) {
        if (request->gpus.count)
            continue;
        FOR_EACH (comment, &request->comments) {
            if (!VECTOR_PUSH(pool, error, &heir->comments, *comment))
                return false;
        }
        request->comments.count = 0;
    }
    return true;
}

static bool add_gpu(struct pool *pool, struct requests *requests, struct arch gpu,
                    struct fatbin_options options, struct error *error) {
    FOR_EACH (old, &requests->list) {
        bool are_apart;
        if (!find_if_apart(pool, &options, &old->options, &are_apart, error))
            return false;
        if (are_apart || !has_gpu(&old->gpus, gpu))
            continue;
        if (!widen(pool, &options, &old->options, error))
            return false;
        remove_gpu(&old->gpus, gpu);
    }
    size_t place = 0;
    while (place < requests->list.count &&
           !are_same(&requests->list.items[place].options, &options))
        place++;
    if (place == requests->list.count &&
        !VECTOR_PUSH(pool, error, &requests->list, (struct request){.options = options}))
        return false;
    struct request *request = &requests->list.items[place];
    return VECTOR_PUSH(pool, error, &request->gpus, gpu) &&
           take_comments_over(pool, requests, request, error);
}

bool requests_add(struct pool *pool, struct requests *requests, const arch_list *gpus,
                  const struct fatbin_options *given, unsigned driver, struct error *error) {
    struct fatbin_options options = {0};
    copy_shaping_options(&options, given);
    options.oldest_driver = driver;
    FOR_EACH (gpu, gpus) {
        if (!add_gpu(pool, requests, *gpu, options, error))
            return false;
    }
    return true;
}

bool requests_select(const struct requests *requests) {
    bool does = false;
    FOR_EACH (request, &requests->list)
        does |= request->gpus.count && selects(&request->options);
    return does;
}

bool requests_write(struct pool *pool, struct requests *requests, const struct tree *tree,
                    struct error *error) {
    struct bytes text;
    if (!format(pool, requests, &text, error))
        return false;
    return bytes_equal(requests->as_read, text) ||
           output_write_bytes(&(struct output){.destination = requests->path}, text, tree, error);
}

bool request_apply(struct pool *pool, struct request *request, struct fatbin_options *options,
                   struct error *error) {
    copy_shaping_options(options, &request->options);
    options->targets = targets_text(pool, &request->gpus, error);
    return options->targets != NULL;
}
