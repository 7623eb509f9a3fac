/* Takes the place of host/elf in a build without libelf. */
#include "host/format.h"

static bool open_elf(struct host *host, struct error *error) {
    (void)error;
    return host_give_up(host, "this build of fatpatch does not change ELF files; use the one for "
                              "Linux, which also runs under WSL");
}

const struct host_format elf_format = {.name = "elf", .magic = "\177ELF", .open = open_elf};
