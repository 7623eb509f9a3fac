/* fatpatch.toml: what add-arch was asked for in an environment, or in a layer of one. */
#ifndef DECIDE_REQUESTS_H
#define DECIDE_REQUESTS_H

#include "base/toml.h"
#include "decide/setting.h"
#include "tree/node.h"

#define REQUESTS_NAME "fatpatch.toml"

struct request {
    arch_list gpus;
    struct fatbin_options options; /* Only those that shape the result. */
    toml_comment_list comments;
};

struct requests {
    const char *path;
    const char *directory; /* A record of use in it goes by its path from there. May be NULL. */
    bool is_there;
    VECTOR(struct request) list;
    const char *source; /* The environment that a layer is made from; else NULL. */
    string_list files;  /* Of a layer, each as "SIZE PATH". */
    setting_list settings;
    toml_comment_list comments;
    struct bytes as_read; /* As it would be written. */
};

/* The directory need not have one. */
bool requests_read(struct pool *pool, const char *directory, struct requests *requests,
                   struct error *error);
/* Adds a run's. A GPU keeps what earlier runs asked for, and takes the driver that was known last.
 */
bool requests_add(struct pool *pool, struct requests *requests, const arch_list *gpus,
                  const struct fatbin_options *given, unsigned driver, struct error *error);
/* Whether any is for a record of use, which may grow while the environment stays as it is. */
bool requests_select(const struct requests *requests);
/* A file that says the same already is left as it is. The user's comments stay. */
bool requests_write(struct pool *pool, struct requests *requests, const struct tree *tree,
                    struct error *error);
/* These read one [[request]] and write them all, for another file that has them. */
bool requests_take(struct pool *pool, struct requests *requests, const struct toml_table *table,
                   struct error *error);
bool requests_put(struct buffer *text, struct requests *requests);
/* Whether a run with these options does all that the request asks for. */
bool request_is_met_by(const struct request *request, const struct fatbin_options *options);
/* Puts the request in the place of what the options say of the same things. */
bool request_apply(struct pool *pool, struct request *request, struct fatbin_options *options,
                   struct error *error);

#endif
