/* Shared by the Windows implementation of base/. A function here that takes no error says why it
 * failed in GetLastError. */
#ifndef BASE_WINDOWS_WIN32_H
#define BASE_WINDOWS_WIN32_H

#include "base/file.h"

#include <windows.h>

#define SHARE_ALL (FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE)
/* Windows counts time in these, from 1601. */
#define TICKS_PER_SECOND 10000000
#define TICKS_BEFORE_1970 116444736000000000

/* failure.c */

struct cause {
    char text[256];
};

struct cause win32_cause(DWORD number);
/* Reports the last error as "cannot ACTION PATH: cause", with a remedy where there is one. */
void win32_error(struct error *error, const char *action, const char *path);
#define FAIL_WIN32(error, action, path) (win32_error(error, action, path), false)

/* Whether the last error is one that another program's open handle causes. */
bool win32_is_held(void);
/* Whether the last call failed for a reason that says nothing of its file. */
bool win32_blames_machine(void);
/* For a file that a virus scanner or an indexer has open for a moment. Waits, and returns false
 * once that has come to about two seconds. *attempt starts at 0. */
bool win32_wait_for_holder(unsigned *attempt);
/* Appends "python.exe (process 412)" for each program that has loaded the file. */
void win32_name_holders(struct buffer *text, const char *path);

/* wide.c */

wchar_t *win32_widen(struct pool *pool, const char *text);
char *win32_narrow(struct pool *pool, const wchar_t *text);
wchar_t *win32_join(struct pool *pool, const wchar_t *first, const wchar_t *second);
/* Absolute, and in the form that may be longer than 260 characters. Refuses a device, such as NUL,
 * with ERROR_BAD_DEVICE; and a stream of a file. */
wchar_t *win32_path(struct pool *pool, const char *path);
/* The same in the usual form, which other programs expect, unless it is too long for that. */
wchar_t *win32_plain_path(struct pool *pool, const char *path);
/* Back to our own form: UTF-8, with slashes and no prefix. */
char *win32_own_path(struct pool *pool, const wchar_t *path);
/* pool_free, keeping the last error. */
void win32_free(struct pool *pool);

/* letters.c */

/* Removes a character from the front of UTF-8 text. With `fold` it comes back in upper case, and a
 * backslash as a slash. */
uint32_t win32_take_character(struct bytes *text, bool fold);

/* file.c */

/* NULL on failure. */
HANDLE win32_open(const char *path, DWORD access, DWORD sharing, DWORD disposition, DWORD flags);
bool win32_map(HANDLE file, const char *path, struct mapping *mapping, struct error *error);
bool win32_write_at(HANDLE file, uint64_t offset, struct bytes bytes);
/* Calls DeleteFileW or the like with the path in Windows' form. */
bool win32_act_on(const char *path, BOOL(WINAPI *act)(const wchar_t *path));

/* scratch.c */

char *win32_temporary_name(struct pool *pool, const char *directory, struct error *error);

#endif
