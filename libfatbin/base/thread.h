/* Threads and the lock that they share. */
#ifndef BASE_THREAD_H
#define BASE_THREAD_H

#include "base/error.h"

struct thread;

struct thread *thread_start(void (*run)(void *context), void *context, struct error *error);
/* Waits for the thread and frees it. Accepts NULL. */
void thread_join(struct thread *thread);

/* A mutex with one condition. */
struct lock;

struct lock *lock_create(struct error *error);
/* Accepts NULL. */
void lock_destroy(struct lock *lock);
void lock_acquire(struct lock *lock);
void lock_release(struct lock *lock);
/* Releases the lock until lock_notify, or for `seconds` at most. */
void lock_wait(struct lock *lock, double seconds);
void lock_notify(struct lock *lock);

#endif
