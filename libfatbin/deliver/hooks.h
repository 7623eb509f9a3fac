/* The files by which an environment gives its programs their settings. Each takes an input that is
 * an environment's root. */
#ifndef DELIVER_HOOKS_H
#define DELIVER_HOOKS_H

#include "decide/setting.h"
#include "tree/node.h"

#define HOOKS_RECORD OWN_DIRECTORY "/usage"
/* A release's number follows, and then "/bin". */
#define HOOKS_PTXAS OWN_DIRECTORY "/ptxas-"

/* Adds the paths of the files that are not as they should be, and with `writes` mends them. */
bool hooks_update(struct input *input, const setting_list *settings, bool writes,
                  string_list *paths, struct error *error);
/* Removes them, with the copies of ptxas and the record of use. Sets *had_any. */
bool hooks_remove(struct input *input, bool *had_any, struct error *error);

#endif
