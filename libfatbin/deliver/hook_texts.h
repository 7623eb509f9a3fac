/* An environment's settings, in the language of each program that applies them. */
#ifndef DELIVER_HOOK_TEXTS_H
#define DELIVER_HOOK_TEXTS_H

#include "decide/setting.h"

/* Every such text has it, and no file without it is replaced or removed. */
#define HOOK_MARK "'fatpatch restore' removes this."

struct hook_request {
    const setting_list *settings;
    const char *root_variable; /* Activation has set it to the environment's root. */
    bool is_for_windows;
    bool undoes; /* It is for deactivation. */
};

void hook_put_sh(struct buffer *text, struct hook_request request);
void hook_put_cmd(struct buffer *text, struct hook_request request);
void hook_put_powershell(struct buffer *text, struct hook_request request);
/* A module with the function `start`. */
void hook_put_python(struct buffer *text, struct hook_request request);

#endif
