/* The parts of names that nvcc makes up for each build, from hashes and its process ID, as in
 * `_ZN49_INTERNAL_9a0184f7_13_nms_kernel_cu_4a1767a1_22796thrust3seqE`. */
#ifndef FATBIN_TOKENS_H
#define FATBIN_TOKENS_H

#include "base/digest.h"
#include "base/pool.h"

enum {
    TOKEN_KINDS = 3,
    /* A module that nvcc wrote has one of each kind. One with more is compiled as it is. */
    MOST_TOKENS = 16,
};

struct tokens {
    struct bytes items[MOST_TOKENS];
    size_t count;
};

/* Goes through a text. */
struct token_cursor {
    struct bytes text;
    size_t position;
    size_t next[TOKEN_KINDS];
};

struct token_cursor token_cursor_start(struct bytes text);
/* A token includes the digits that give its length. */
bool token_cursor_next(struct token_cursor *cursor, struct bytes *token);

/* The count of the tokens if it is not among them. */
size_t tokens_find(const struct tokens *tokens, struct bytes token);

/* Hashes the text with a number in place of each token, and lists them in that order. False if it
 * has none, or too many. */
bool tokens_mask(struct bytes text, struct hasher *hasher, struct tokens *tokens);

/* With a space after each. */
const char *tokens_join(struct pool *pool, const struct tokens *tokens, struct error *error);
struct tokens tokens_split(struct bytes joined);

#endif
