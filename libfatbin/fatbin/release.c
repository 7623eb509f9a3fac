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
