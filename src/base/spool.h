/*
 * Writes lines to a descriptor that may stall, without making their authors wait. Lines are
 * written in batches by a thread that exists only while they keep coming; those that do not fit
 * in the spool, or cannot be written, are dropped and counted. Any thread may call these.
 */
#pragma once

#include "base/buffer.h"
#include "base/clock.h"

#include <pthread.h>
#include <stdatomic.h>

struct spool {
    size_t limit; /* of the bytes that wait; as many again may be on their way out */
    _Atomic uint64_t dropped;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct buffer waiting;
    int fd;
    int fd_in_use; /* by the thread, which closes it if it is no longer `fd`; else -1 */
    bool has_thread;
    unsigned flushers;
    bool line_is_torn; /* a failed write ended in the middle of one; the thread's */
};

/* For a static spool. `descriptor` is as for spool_redirect. */
#define SPOOL_INITIALIZER(descriptor, most_bytes)                                                  \
    {                                                                                              \
        .limit = (most_bytes), .lock = PTHREAD_MUTEX_INITIALIZER,                                  \
        .changed = PTHREAD_COND_INITIALIZER, .fd = (descriptor), .fd_in_use = -1                   \
    }

/* `line` ends with its only newline. False if it was dropped. */
bool spool_write(struct spool *spool, const char *line, size_t length);

/*
 * Takes over `fd`, or -1 for nowhere, and closes the descriptor before it; so pass a duplicate of
 * a standard stream. If it is non-blocking, a stalled reader cannot hold up the next redirection.
 */
void spool_redirect(struct spool *spool, int fd);

/* Waits until all is written, but no longer than `patience`. */
void spool_flush(struct spool *spool, nanos patience);
