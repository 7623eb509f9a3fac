#include "cli.h"

const struct command pack_command = {.name = "pack", .purpose = ""};
