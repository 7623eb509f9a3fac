#include "cli.h"

const struct command doctor_command = {.name = "doctor", .purpose = ""};
