#include "cli.h"

const struct command prune_command = {.name = "prune", .purpose = ""};
