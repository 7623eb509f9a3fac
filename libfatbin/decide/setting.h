/* A variable that an environment's hooks give to its programs. */
#ifndef DECIDE_SETTING_H
#define DECIDE_SETTING_H

#include "base/pool.h"

/* In a value, this stands for the environment's root, so that the environment can be moved. */
#define SETTING_ROOT "{env}"

enum setting_kind {
    SETTING_IS, /* Unless the user has set it. */
    SETTING_STARTS_WITH,
    SETTING_ENDS_WITH,
};

struct setting {
    const char *name;
    enum setting_kind kind;
    const char *value;
};

typedef VECTOR(struct setting) setting_list;

/* Whether it has only characters that no shell acts on between double quotes. */
bool setting_is_plain(const char *value);
/* "PATH starts with {env}/bin" */
const char *setting_text(struct pool *pool, struct setting setting, struct error *error);
bool setting_parse(struct pool *pool, const char *text, struct setting *setting,
                   struct error *error);
/* Its value, with this in the place of the root. */
const char *setting_expand(struct pool *pool, struct setting setting, const char *root,
                           struct error *error);
/* It replaces an equal one, or another value of the same variable. */
bool settings_add(struct pool *pool, setting_list *settings, struct setting setting,
                  struct error *error);

#endif
