/* Takes a command through its inputs, a window at a time:
 *
 *     if (!loop_open(&session, &purpose, paths, options))
 *         return NULL;
 *     loop_step(&session, check_options);
 *     loop_enqueue(&session, &session.paths);
 *     while (loop_next_window(&session))
 *         loop_for_each(&session, report_on_input);
 *     return loop_close(&session);
 *
 * A pass that fails for one input takes only that input out. After a failure of the whole session,
 * each of these does nothing. */
#ifndef COMMANDS_LOOP_H
#define COMMANDS_LOOP_H

#include "session/session.h"

typedef bool (*session_pass)(struct session *session, struct error *error);
typedef bool (*input_pass)(struct input *input, struct session *session, struct error *error);

/* False only if there is no memory for a report. The session must not move. */
bool loop_open(struct session *session, const struct purpose *purpose, const char *const *paths,
               const struct fatbin_options *options);
struct fatbin_report *loop_close(struct session *session);

void loop_step(struct session *session, session_pass pass);
/* Fails if there are none. */
void loop_enqueue(struct session *session, const string_list *paths);
/* Reports on the open inputs, and reads the next. False if there are no more. */
bool loop_next_window(struct session *session);
/* Reports on the open inputs. */
void loop_close_window(struct session *session);

/* For the window's inputs that still take part. */
void loop_for_each(struct session *session, input_pass pass);
/* For those that were written, or had nothing to write. */
void loop_for_each_done(struct session *session, input_pass pass);
/* Writes those that still take part. */
void loop_write(struct session *session);

/* Makes another command's report a part of this one's, and takes it over. `part` may be the NULL of
 * a failed allocation. Fails if that command as a whole has failed. */
bool loop_take_part(struct session *session, struct fatbin_report *part, struct error *error);
/* Adds an input that is not read, so that the command can report on the path, which must outlive
 * the session. */
struct input *loop_add_input(struct session *session, const char *path, struct error *error);
/* Reads what the command has made, to report on it as on an input. Takes the content over, even if
 * that is NULL. */
struct input *loop_read_back(struct session *session, const char *path, struct blob *content,
                             struct error *error);

#endif
