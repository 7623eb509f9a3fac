/* Writes indented JSON as it is made. A report can list a hundred thousand modules, and as a tree
 * of jansson's it would cost more time and memory than the run that it tells of. */
#ifndef BASE_JSON_WRITER_H
#define BASE_JSON_WRITER_H

#include "base/bytes.h"

/* Set the first two fields and zero the rest. A failure of `write` sticks. */
struct json_writer {
    int (*write)(const char *text, size_t size, void *context);
    void *context;
    bool failed;
    bool has_sibling;
    unsigned depth;
    size_t size;
    char text[16 * KIB];
};

/* Each `key` is plain ASCII, or NULL outside an object. */
void write_object(struct json_writer *writer, const char *key);
void write_array(struct json_writer *writer, const char *key);
void write_object_end(struct json_writer *writer);
void write_array_end(struct json_writer *writer);
/* NULL is null. The output is ASCII, which keeps C1 controls from a terminal, and a byte that is
 * not UTF-8 becomes U+FFFD. */
void write_text(struct json_writer *writer, const char *key, const char *text);
void write_number(struct json_writer *writer, const char *key, uint64_t number);
void write_flag(struct json_writer *writer, const char *key, bool flag);
/* Ends the line. False if any piece was not written. */
bool json_writer_finish(struct json_writer *writer);

#endif
