/* As much of TOML as our own files need: tables, and keys with a value or a flat list of them. */
#ifndef BASE_TOML_H
#define BASE_TOML_H

#include "base/pool.h"

struct toml_pair {
    const char *key;    /* In lower case, with dashes for underscores. */
    string_list values; /* Numbers are text too. */
    unsigned line;
};

/* In place of a key: for a comment before a table's heading, and for one at the end of the file. */
#define TOML_HEADING "[]"
#define TOML_END ""

struct toml_comment {
    const char *key; /* Of the pair that it stands before or beside. */
    const char *text;
};

typedef VECTOR(struct toml_comment) toml_comment_list;

struct toml_table {
    const char *name; /* The last part of its header; "" before the first. */
    bool is_item;     /* It has double brackets. */
    unsigned line;
    VECTOR(struct toml_pair) pairs;
    toml_comment_list comments;
};

typedef VECTOR(struct toml_table) toml_table_list;

/* The first table is the one with no header. An error names the file and the line. */
bool toml_read(struct pool *pool, const char *path, toml_table_list *tables, struct error *error);
/* The same for text that has been read. The tables do not point into it. */
bool toml_parse(struct pool *pool, const char *path, struct bytes text, toml_table_list *tables,
                struct error *error);
/* Empty, or NULL, if the table lacks the key. */
string_list toml_list_of(const struct toml_table *table, const char *key);
const char *toml_text_of(const struct toml_table *table, const char *key);
/* Returns false, with a usage error at that line. */
bool toml_fail(const char *path, unsigned line, const char *cause, const char *remedy,
               struct error *error);

/* Writes those of the comments that go with the key, each on a line of its own. */
void toml_put_comments(struct buffer *buffer, const toml_comment_list *comments, const char *key);
/* These write a line. The list is left out if it is empty. */
void toml_put_text(struct buffer *buffer, const char *key, const char *text);
void toml_put_list(struct buffer *buffer, const char *key, const string_list *texts);

#endif
