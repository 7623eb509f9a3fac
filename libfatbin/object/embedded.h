/* Executables and libraries that lie whole in another file's data, to be written out and run. */
#ifndef OBJECT_EMBEDDED_H
#define OBJECT_EMBEDDED_H

#include "base/pool.h"

/* Of the 64-bit ELF or PE file at the front of the bytes, as far as its headers account for it. 0
 * if there is none, or if it is cut short. */
uint64_t embedded_size(struct bytes bytes);

/* The first one that starts at or after `from` and holds the offset `inside`; else an empty span.
 */
struct span embedded_around(struct bytes bytes, size_t from, size_t inside);

/* Where a program may carry an archive: what is appended to it, or PyInstaller's section. */
struct bytes embedded_payload(struct bytes file);
/* The program without what is appended to it. Nothing of a packed one can be read. */
struct bytes embedded_without_overlay(struct bytes file);
/* Whether UPX has compressed the program, which unpacks itself as it starts. */
bool embedded_is_packed(struct bytes file);

#endif
