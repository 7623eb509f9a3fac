/* What the page says to do, as paragraphs. */
#ifndef COMMANDS_GATE_PAGE_ADVICE_H
#define COMMANDS_GATE_PAGE_ADVICE_H

#include "commands/gate/page_packages.h"

/* The commands that cure the input, for the system's shell. */
void page_add_steps(struct buffer *text, const struct fatbin_input *report);
/* Why modules are left; and of a whole input, its commands, its error and its findings. */
void page_add_advice(struct buffer *text, const struct page_package *package, size_t gpu_count);

#endif
