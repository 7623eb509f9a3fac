#include "formats/conda_spec.h"

#include "base/text.h"
#include "fatbin/products.h"

#define OPERATORS " =<>!~"

enum {
    /* No compute capability has a larger major version. */
    LARGEST_MAJOR = 99
};

static struct bytes between(const char *start, const char *end) {
    return bytes_of(start, (size_t)(end - start));
}

/* The build is the last word, unless the version ends in an operator before it. */
static void split_positional(struct conda_spec *spec, const char *start, const char *end) {
    start += strspn(start, " ");
    while (end > start && end[-1] == ' ')
        end--;
    const char *build = end;
    while (build > start && !is_one_of(build[-1], " ="))
        build--;
    const char *version_end = build;
    while (version_end > start && is_one_of(version_end[-1], " ="))
        version_end--;
    if (version_end == start || is_one_of(version_end[-1], "<>!~,|(")) {
        spec->version = between(start, end);
        return;
    }
    /* In NAME=VERSION=BUILD the first sign only parts the fields. */
    start += build[-1] == '=' && start[0] == '=' && start[1] != '=';
    spec->version = between(start, version_end);
    spec->build = between(build, end);
}

/* Takes one key=value, and gives what follows it. NULL if there is none. */
static const char *take_keyword(struct conda_spec *spec, const char *next) {
    next += strspn(next, " ,");
    struct bytes key = bytes_of(next, strcspn(next, " =]"));
    next += key.size;
    next += strspn(next, " ");
    if (*next != '=')
        return NULL;
    next += 1 + strspn(next + 1, " ");
    bool is_quoted = is_one_of(*next, "\"'");
    const char *ends = !is_quoted ? (*next == '[' ? "]" : " ,]") : *next == '"' ? "\"" : "'";
    next += is_quoted;
    struct bytes value = bytes_of(next, strcspn(next, ends));
    if (text_is(key, "version"))
        spec->version = value;
    if (text_is(key, "build"))
        spec->build = value;
    next += value.size;
    return next + (*next && !ends[1]);
}

struct conda_spec conda_spec_split(const char *text) {
    struct conda_spec spec = {text, .name = bytes_of(text, strcspn(text, OPERATORS "["))};
    const char *bracket = text + strcspn(text, "[");
    spec.build = bytes_of(bracket, 0);
    split_positional(&spec, text + spec.name.size, bracket);
    for (const char *next = *bracket ? bracket + 1 : NULL; next;)
        next = take_keyword(&spec, next);
    return spec;
}

const char *conda_spec_replace(struct pool *pool, const struct conda_spec *spec, struct bytes part,
                               const char *value, struct error *error) {
    const char *start = (const char *)part.data;
    return pool_format(pool, error, "%.*s%s%s", (int)(start - spec->text), spec->text, value,
                       start + part.size);
}

static bool edit_list(json_t *list, conda_spec_editor *edit, void *context, struct error *error) {
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *old = json_string_value(json_array_get(list, i));
        const char *edited = old ? edit(context, old, error) : NULL;
        if (old && !edited)
            return false;
        if (edited != old && json_array_set_new(list, i, json_string(edited)) != 0)
            return FAIL_NO_MEMORY(error);
    }
    return true;
}

bool conda_record_edit_specs(json_t *record, conda_spec_editor *edit, void *context,
                             struct error *error) {
    json_t *groups = json_object_get(record, "extra_depends");
    for (void *each = json_object_iter(groups); each; each = json_object_iter_next(groups, each)) {
        if (!edit_list(json_object_iter_value(each), edit, context, error))
            return false;
    }
    return edit_list(json_object_get(record, "depends"), edit, context, error) &&
           edit_list(json_object_get(record, "constrains"), edit, context, error);
}

struct bound {
    struct bytes text; /* The "12.4" of ">=12.4,<13". Empty if the version does not start so. */
    unsigned major;
    unsigned minor;
};

static struct bound lower_bound(const struct conda_spec *spec) {
    struct bytes rest = spec->version;
    struct bound bound = {0};
    if (!text_take(&rest, ">=") || text_contains(rest, "|"))
        return bound;
    struct bytes start = rest;
    if (!text_take_number(&rest, &bound.major))
        return bound;
    if (text_take(&rest, "."))
        text_take_number(&rest, &bound.minor);
    bound.text = bytes_of(start.data, bytes_find(start, 0, bytes_of_text(",")));
    return bound;
}

struct cuda_need {
    struct pool pool;
    unsigned major;
    bool is_stated;
};

/* Of two specifications of one name, some solvers keep only the last. */
static const char *raise_cuda(void *context, const char *text, struct error *error) {
    struct cuda_need *need = context;
    struct conda_spec spec = conda_spec_split(text);
    struct bound bound = lower_bound(&spec);
    if (!text_is(spec.name, "__cuda") || !bound.text.size || strstr(text, "when"))
        return text;
    need->is_stated = true;
    if (bound.major >= need->major)
        return text;
    const char *major = pool_format(&need->pool, error, "%u", need->major);
    return major ? conda_spec_replace(&need->pool, &spec, bound.text, major, error) : NULL;
}

/* A constraint, unlike a dependency, lets a machine without a driver install it. */
static bool add_constraint(json_t *record, json_t *spec, struct error *error) {
    if (!json_is_array(json_object_get(record, "constrains")) &&
        !json_put(record, "constrains", json_array(), error)) {
        json_decref(spec);
        return false;
    }
    return json_array_append_new(json_object_get(record, "constrains"), spec) == 0 ||
           FAIL_NO_MEMORY(error);
}

bool conda_record_require_cuda(json_t *record, unsigned major, bool in_brackets,
                               struct error *error) {
    struct cuda_need need = {.major = major};
    bool edited = edit_list(json_object_get(record, "depends"), raise_cuda, &need, error) &&
                  edit_list(json_object_get(record, "constrains"), raise_cuda, &need, error);
    pool_free(&need.pool);
    if (!edited || need.is_stated)
        return edited;
    return add_constraint(
        record, json_sprintf(in_brackets ? "__cuda[version=\">=%u\"]" : "__cuda >=%u", major),
        error);
}

struct admission {
    struct pool pool;
    const arch_list *gpus;
};

/* A bound cannot tell a Jetson, which shares no code with its generation, from its neighbours. */
static unsigned lowest_without_gap(const arch_list *gpus, unsigned bound) {
    unsigned lowest = bound;
    for (unsigned gpu = bound; gpu--;) {
        if (!arch_is_known(gpu) || !arch_sass_runs_on((struct arch){.number = gpu / 10 * 10}, gpu))
            continue;
        bool runs = false;
        FOR_EACH (code, gpus)
            runs |= arch_sass_runs_on(*code, gpu);
        if (!runs)
            break;
        lowest = gpu;
    }
    return lowest;
}

static const char *lower_arch(void *context, const char *text, struct error *error) {
    struct admission *admission = context;
    struct conda_spec spec = conda_spec_split(text);
    struct bound bound = lower_bound(&spec);
    bool is_of_arch = text_is(spec.name, "cuda-arch") || text_is(spec.name, "__cuda_arch");
    if (!is_of_arch || !bound.text.size || bound.major > LARGEST_MAJOR || bound.minor > 9)
        return text;
    unsigned stated = bound.major * 10 + bound.minor;
    unsigned lowest = lowest_without_gap(admission->gpus, stated);
    if (lowest == stated)
        return text;
    const char *version = pool_format(&admission->pool, error, "%u.%u", lowest / 10, lowest % 10);
    return version ? conda_spec_replace(&admission->pool, &spec, bound.text, version, error) : NULL;
}

bool conda_record_admit_gpus(json_t *record, const arch_list *gpus, struct error *error) {
    struct admission admission = {.gpus = gpus};
    bool edited = conda_record_edit_specs(record, lower_arch, &admission, error);
    pool_free(&admission.pool);
    return edited;
}
