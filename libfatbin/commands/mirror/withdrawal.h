/* How packages and revisions leave a mirror. Their names stay in the state, so that none is ever
 * given to other bytes. */
#ifndef COMMANDS_MIRROR_WITHDRAWAL_H
#define COMMANDS_MIRROR_WITHDRAWAL_H

#include "commands/mirror/directory.h"

/* What this run has found and done, as FOLDER/NAME. */
struct withdrawals {
    string_list gone; /* From the source, and still offered. */
    string_list withdrawn;
    string_list deleted;
};

/* Refuses --withdraw and --delete for a source that has no package at all. */
bool withdrawal_check_source(const struct mirror_directory *output, const char *source,
                             struct error *error);
/* For a package that the source no longer has: does what the options say. */
bool withdrawal_take_gone(struct mirror_directory *output, struct mirrored *package,
                          struct withdrawals *done, struct error *error);
/* For a package that is in the source with its published bytes: offers it again. */
bool withdrawal_undo(struct mirror_directory *output, struct mirrored *package,
                     struct error *error);
/* Marks the revisions that --keep-revisions does not keep. */
bool withdrawal_trim(struct mirror_directory *output, struct withdrawals *done,
                     struct error *error);
/* Removes the files that are marked, once no index names them. */
bool withdrawal_remove_files(struct mirror_directory *output, struct error *error);
bool withdrawal_report(struct withdrawals *done, struct input *input, struct error *error);

#endif
