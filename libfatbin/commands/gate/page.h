/* --html: the report as one page that needs no other file. */
#ifndef COMMANDS_GATE_PAGE_H
#define COMMANDS_GATE_PAGE_H

#include "commands/gate/profile.h"

#define PAGE_MAGIC "<!DOCTYPE html><!-- fatpatch -->"

/* An input of the report, and what that does not say of it. */
struct page_input {
    const struct fatbin_input *report;
    const struct profile *profiles; /* One for each file; NULL if it failed. */
    uint64_t size;
    bool is_package;
};

typedef VECTOR(struct page_input) page_input_list;

bool page_format(struct pool *pool, const page_input_list *inputs, const struct session *session,
                 struct bytes *text, struct error *error);

#endif
