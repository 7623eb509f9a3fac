#include "arch/targets.h"

#include "base/system.h"
#include "base/text.h"

enum {
    NAME_LIMIT = 64
};

static bool add_target(struct pool *pool, arch_list *targets, struct arch arch,
                       struct error *error) {
    FOR_EACH (known, targets) {
        if (arch_compare(*known, arch) == 0)
            return true;
    }
    return VECTOR_PUSH(pool, error, targets, arch);
}

static bool add_native(struct pool *pool, arch_list *targets, struct error *error) {
    enum {
        CAPABILITY_MAJOR = 75,
        CAPABILITY_MINOR = 76
    };
    int (*init)(unsigned) = (int (*)(unsigned))system_driver_function("cuInit");
    int (*get_count)(int *) = (int (*)(int *))system_driver_function("cuDeviceGetCount");
    int (*get_device)(int *, int) = (int (*)(int *, int))system_driver_function("cuDeviceGet");
    int (*get_attribute)(int *, int, int) =
        (int (*)(int *, int, int))system_driver_function("cuDeviceGetAttribute");
    if (!init || !get_count || !get_device || !get_attribute)
        return FAIL(error, FATBIN_ERROR_USAGE,
                    "'native' asks the NVIDIA driver, and none is installed here; name the GPU "
                    "instead, such as sm_120 or rtx5090");

    int count = 0;
    int status = init(0);
    if (status == 0)
        status = get_count(&count);
    for (int i = 0; status == 0 && i < count; i++) {
        int device = 0;
        int major = 0;
        int minor = 0;
        if ((status = get_device(&device, i)) == 0 &&
            (status = get_attribute(&major, CAPABILITY_MAJOR, device)) == 0 &&
            (status = get_attribute(&minor, CAPABILITY_MINOR, device)) == 0 &&
            !add_target(pool, targets, (struct arch){.number = (unsigned)(major * 10 + minor)},
                        error))
            return false;
    }
    return (status == 0 && count > 0) ||
           FAIL(error, FATBIN_ERROR_USAGE,
                "'native' found no GPU (the driver's status is %d); check CUDA_VISIBLE_DEVICES, or "
                "name the GPU instead, such as sm_120 or rtx5090",
                status);
}

/* Lower case, without the marks that people put between words. */
static void normalise(struct bytes text, char name[NAME_LIMIT]) {
    size_t length = 0;
    for (size_t i = 0; i < text.size && length < NAME_LIMIT - 1; i++) {
        if (!is_one_of(text.data[i], WHITE_SPACE "_-"))
            name[length++] = to_lower(text.data[i]);
    }
    name[length] = 0;
}

static bool parse_number(struct bytes text, struct arch *arch) {
    (void)(text_take(&text, "sm") || text_take(&text, "compute"));
    if (!arch_take(&text, arch))
        return false;
    if (!arch->suffix && arch->number < 100 && text_take(&text, ".")) {
        unsigned major = arch->number;
        if (!arch_take(&text, arch) || arch->number > 9)
            return false;
        arch->number += major * 10;
    }
    /* As in TORCH_CUDA_ARCH_LIST. PTX is always kept. */
    text_take(&text, "+ptx");
    return text.size == 0 && arch->number >= 20 && arch->number < 1000;
}

/* Without the words that do not tell the architecture. */
static const char *trim_product(char *name) {
    static const char *const brands[] = {"nvidia", "geforce", "tesla", "jetson", "agx"};
    static const char *const variants[] = {"gpu", "laptop", "super", "ti"};
    for (size_t i = 0; i < COUNT_OF(brands); i++) {
        if (strncmp(name, brands[i], strlen(brands[i])) == 0)
            name += strlen(brands[i]);
    }
    for (size_t i = 0; i < COUNT_OF(variants); i++) {
        size_t length = strlen(name);
        size_t ending = strlen(variants[i]);
        if (length > ending && strcmp(name + length - ending, variants[i]) == 0)
            name[length - ending] = 0;
    }
    return name;
}

static bool parse_product(char *name, struct arch *arch) {
    arch->suffix = 0;
    return arch_of_product(trim_product(name), &arch->number);
}

static bool parse_name(struct bytes text, struct arch *arch) {
    char name[NAME_LIMIT];
    normalise(text, name);
    return parse_number(bytes_of_text(name), arch) || parse_product(name, arch);
}

bool targets_is_name(const char *text) {
    struct arch arch;
    return parse_name(bytes_of_text(text), &arch);
}

static bool fail_unknown(struct bytes item, struct error *error) {
    char name[NAME_LIMIT];
    normalise(item, name);
    struct spelling spelling = {.typed = trim_product(name)};
    spelling_offer(&spelling, "", "native");
    arch_offer_names(&spelling);
    return FAIL(error, FATBIN_ERROR_USAGE,
                "'%.*s' is not a GPU architecture%s; write it as sm_120, 12.0, rtx5090 or native "
                "(nvidia-smi --query-gpu=compute_cap --format=csv shows yours)",
                TEXT_ARGUMENT(item), spelling.question);
}

/* Spaces may part the words of one name, "RTX 5090", or several names, "8.6 12.0". */
static bool add_item(struct pool *pool, struct bytes item, arch_list *targets,
                     struct error *error) {
    char name[NAME_LIMIT];
    struct arch arch;
    normalise(item, name);
    if (parse_product(name, &arch))
        return add_target(pool, targets, arch, error);

    struct bytes rest = item;
    struct bytes word;
    while (text_take_word(&rest, WHITE_SPACE, &word)) {
        normalise(word, name);
        if (strcmp(name, "native") == 0) {
            if (!add_native(pool, targets, error))
                return false;
        } else if (!parse_name(word, &arch)) {
            return fail_unknown(item, error);
        } else if (!add_target(pool, targets, arch, error)) {
            return false;
        }
    }
    return true;
}

static int compare_targets(const void *a, const void *b) {
    return arch_compare(*(const struct arch *)a, *(const struct arch *)b);
}

bool targets_parse(struct pool *pool, const char *text, arch_list *targets, struct error *error) {
    struct bytes rest = bytes_of_text(text);
    struct bytes item;
    while (text_take_word(&rest, ",;\n", &item)) {
        if (!add_item(pool, item, targets, error))
            return false;
    }
    VECTOR_SORT(targets, compare_targets);
    return targets->count > 0 ||
           FAIL(error, FATBIN_ERROR_USAGE, "no architecture was given; name one, such as sm_120");
}
