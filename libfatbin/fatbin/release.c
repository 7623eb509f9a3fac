#include "fatbin/release.h"

#include "base/system.h"
#include "base/text.h"

/* From the release history in NVIDIA's PTX ISA manual, and each toolkit's release notes. */
static const struct release releases[] = {
    {9, 0, 384, 600},  {9, 1, 387, 601},  {9, 2, 396, 602},  {10, 0, 410, 603}, {10, 1, 418, 604},
    {10, 2, 440, 605}, {11, 0, 450, 700}, {11, 1, 455, 701}, {11, 2, 460, 702}, {11, 3, 465, 703},
    {11, 4, 470, 704}, {11, 5, 495, 705}, {11, 6, 510, 706}, {11, 7, 515, 707}, {11, 8, 520, 708},
    {12, 0, 525, 800}, {12, 1, 530, 801}, {12, 2, 535, 802}, {12, 3, 545, 803}, {12, 4, 550, 804},
    {12, 5, 555, 805}, {12, 6, 560, 805}, {12, 7, 565, 806}, {12, 8, 570, 807}, {12, 9, 575, 808},
    {13, 0, 580, 900}, {13, 1, 590, 901}, {13, 2, 595, 902}, {13, 3, 610, 903}, {13, 4, 615, 904},
    {13, 5, 620, 905},
};

int ptxas_version_compare(struct ptxas_version a, struct ptxas_version b) {
    return a.major != b.major   ? COMPARE(a.major, b.major)
           : a.minor != b.minor ? COMPARE(a.minor, b.minor)
                                : COMPARE(a.patch, b.patch);
}

struct ptxas_version ptxas_version_in(struct bytes content) {
    struct ptxas_version version = {0};
    while (text_skip_past(&content, "Cuda compilation tools, release ")) {
        if (text_take_number(&content, &version.major) && text_take(&content, ".") &&
            text_take_number(&content, &version.minor))
            break;
        version.major = 0;
    }
    if (version.major && text_take(&content, ", V") && text_skip_past(&content, ".") &&
        text_skip_past(&content, "."))
        text_take_number(&content, &version.patch);
    return version;
}

struct release release_for_ptx(unsigned ptx_version) {
    struct release found = {0};
    for (size_t i = 0; i < COUNT_OF(releases) && releases[i].ptx_version <= ptx_version; i++)
        found = releases[i].ptx_version > found.ptx_version ? releases[i] : found;
    return found;
}

struct release release_of_driver(unsigned driver) {
    struct release found = {0};
    for (size_t i = 0; i < COUNT_OF(releases) && releases[i].driver <= driver; i++)
        found = releases[i];
    return found;
}

/* A release that the table lacks needs at least the driver of the last before it. */
static unsigned driver_of_release(unsigned major, unsigned minor) {
    unsigned driver = 0;
    for (size_t i = 0; i < COUNT_OF(releases); i++) {
        if (releases[i].major < major || (releases[i].major == major && releases[i].minor <= minor))
            driver = releases[i].driver;
    }
    return driver;
}

unsigned driver_for_cuda(unsigned cuda_major) {
    return cuda_major >= 10 ? driver_of_release(cuda_major, 0) : 0;
}

/* Jetson Linux numbers its driver on its own. These are the CUDA releases of JetPack 4 to 7.2. */
static unsigned driver_of_jetson(unsigned release, unsigned revision) {
    return release >= 39                    ? driver_of_release(13, 2)
           : release >= 38                  ? driver_of_release(13, 0)
           : release >= 36 && revision >= 4 ? driver_of_release(12, 6)
           : release >= 36                  ? driver_of_release(12, 2)
           : release >= 34                  ? driver_of_release(11, 4)
                                            : driver_of_release(10, 2);
}

static unsigned driver_of_jetpack(unsigned major, unsigned minor) {
    static const unsigned jetson_linux[] = {[4] = 32, [5] = 35, [6] = 36, [7] = 38};
    if (major < 4 || major >= COUNT_OF(jetson_linux))
        return 0;
    if (major == 7 && minor >= 2)
        return driver_of_jetson(39, 0);
    return driver_of_jetson(jetson_linux[major], minor ? 4 : 0);
}

/* Gives how many there are; 0 if anything else is there. */
static size_t read_numbers(struct bytes text, unsigned numbers[4]) {
    size_t count = 0;
    while (count < 4 && (!count || text_take(&text, ".")) &&
           text_take_number(&text, &numbers[count]))
        count++;
    return text.size ? 0 : count;
}

static unsigned driver_of_numbers(struct bytes name, const unsigned *numbers, size_t count) {
    bool may_be_driver = !name.size || text_is(name, "r") || text_is(name, "driverversion");
    if (may_be_driver && numbers[0] >= 100)
        return numbers[0] <= 9999 ? numbers[0] : 0;
    /* Windows has NVIDIA's number in its last five digits. */
    if (may_be_driver && count == 4)
        return numbers[2] % 10 >= 3 && numbers[3] <= 9999 ? numbers[2] % 10 * 100 + numbers[3] / 100
                                                          : 0;
    if (text_is(name, "jetpack") || text_is(name, "jp"))
        return driver_of_jetpack(numbers[0], numbers[1]);
    if (text_is(name, "lt") || text_is(name, "ltr") || text_is(name, "r"))
        return numbers[0] >= 32 ? driver_of_jetson(numbers[0], numbers[1]) : 0;
    bool may_be_cuda = !name.size || text_is(name, "cuda") || text_is(name, "cudaversion");
    if (!may_be_cuda || count < 2 || numbers[0] > releases[COUNT_OF(releases) - 1].major)
        return 0;
    return driver_of_release(numbers[0], numbers[1]);
}

uint32_t fatbin_driver_from_text(const char *text) {
    char name[24];
    size_t length = 0;
    unsigned numbers[4] = {0};
    /* Only the letters of what stands before the version count, and the 4 of L4T is none. */
    for (; *text && (!is_digit(*text) || to_lower(text[1]) == 't'); text++) {
        if (length == sizeof name || (!is_letter(*text) && !is_one_of(*text, " \t:_4")))
            return 0;
        if (is_letter(*text))
            name[length++] = to_lower(*text);
    }
    struct bytes rest = bytes_of_text(text);
    struct bytes word;
    struct bytes more;
    if (!text_take_word(&rest, WHITE_SPACE, &word) || text_take_word(&rest, WHITE_SPACE, &more))
        return 0;
    size_t count = read_numbers(word, numbers);
    return count ? driver_of_numbers(bytes_of(name, length), numbers, count) : 0;
}

/* Under WSL, and in a Jetson's container, only the driver's library can say. */
static unsigned ask_driver(void) {
    int (*get_version)(int *) = (int (*)(int *))system_driver_function("cuDriverGetVersion");
    int version = 0;
    return get_version && get_version(&version) == 0 && version > 0
               ? driver_of_release((unsigned)version / 1000, (unsigned)version % 1000 / 10)
               : 0;
}

unsigned driver_of_this_machine(struct pool *pool) {
    /* "# R36 (release), REVISION: 4.3, ..." */
    struct bytes text = system_read_file(pool, "etc/nv_tegra_release");
    unsigned release;
    unsigned revision;
    if (text_take(&text, "# R") && text_take_number(&text, &release) &&
        text_skip_past(&text, "REVISION: ") && text_take_number(&text, &revision))
        return driver_of_jetson(release, revision);
    unsigned version = system_driver_version(pool);
    if (version)
        return version < 100 ? driver_of_jetson(version, 0) : version;
    return strcmp(system_root(), "/") == 0 ? ask_driver() : 0;
}
