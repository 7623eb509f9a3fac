#ifndef FATPATCH_JSON_H
#define FATPATCH_JSON_H

#include "cli.h"

#include <fatbin.h>

/* Prints the report as one document; docs/commands.md describes it. False without memory. */
bool json_print_report(const struct fatbin_report *report, const char *command, bool dry_run,
                       enum exit_status status);

#endif
