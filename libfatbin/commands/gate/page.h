/* --html: the report as one page that needs no other file. */
#ifndef COMMANDS_GATE_PAGE_H
#define COMMANDS_GATE_PAGE_H

#include "commands/gate/page_packages.h"

#define PAGE_MAGIC "<!DOCTYPE html><!-- fatpatch -->"

bool page_format(struct pool *pool, const page_input_list *inputs, const struct session *session,
                 struct bytes *text, struct error *error);

#endif
