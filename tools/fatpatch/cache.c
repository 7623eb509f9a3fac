#include "cli.h"

const struct command cache_command = {.name = "cache", .purpose = ""};
