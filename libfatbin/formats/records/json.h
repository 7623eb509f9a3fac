/* Jansson, with our errors and our memory. */
#ifndef FORMATS_RECORDS_JSON_H
#define FORMATS_RECORDS_JSON_H

#include "base/digest.h"
#include "base/pool.h"

#include <jansson.h>

/* The text must hold an object. `name` is for the error. */
json_t *json_parse_object(struct bytes text, const char *name, struct error *error);
json_t *json_parse_array(struct bytes text, const char *name, struct error *error);
/* Keeps the order of keys. A NULL value is an allocation that failed earlier. */
bool json_to_bytes(struct pool *pool, const json_t *value, struct bytes *text, struct error *error);
/* The same, with the indent and the ending of an earlier text of it. */
bool json_to_bytes_like(struct pool *pool, const json_t *value, struct bytes *text,
                        struct error *error);

/* A writer's callback, whose context is a buffer. */
int json_append_piece(const char *text, size_t size, void *context);
/* Appends it on one line. */
void json_append(struct buffer *buffer, const json_t *value);

/* Calls `visit` with the name and the text of each member of an object, which may be far too large
 * to be parsed whole. Of a value it checks only that brackets and quotes are closed. */
typedef bool json_visitor(void *context, struct bytes name, struct bytes value,
                          struct error *error);
bool json_for_each_member(struct bytes text, json_visitor *visit, void *context,
                          struct error *error);

/* NULL unless the member is a string. */
const char *json_text_of(const json_t *object, const char *key);
/* The same into the pool. Sets NULL for no string. */
bool json_copy_text(struct pool *pool, const json_t *object, const char *key, const char **copy,
                    struct error *error);
/* Takes the value over, even if it is NULL or this fails. */
bool json_put(json_t *object, const char *key, json_t *value, struct error *error);

static inline json_t *json_digest(const struct digest *digest) {
    return json_string(digest_hex(digest).text);
}

#endif
