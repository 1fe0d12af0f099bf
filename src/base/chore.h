/* Work that may block or take long, done off the event loops. */
#pragma once

#include "base/loop.h"

#include <stdatomic.h>

struct chore {
    void (*work)(struct chore *chore); /* on the queue's thread */
    struct task done;                  /* then posted to `loop` */
    struct loop *loop;                 /* must outlive the chore */
    atomic_bool is_cancelled; /* any thread may set it: `work` is skipped if it has not begun */
    struct chore *prev, *next;
};

/* Chores run one at a time and in order, on a thread that exists only while there are some. */
struct chore_queue {
    pthread_mutex_t lock;
    struct chore *waiting;
    unsigned count;
    bool has_thread;
};

#define CHORE_QUEUE_INITIALIZER                                                                    \
    {                                                                                              \
        .lock = PTHREAD_MUTEX_INITIALIZER                                                          \
    }

/* False, and nothing will happen, if too many wait or no thread can be started. */
bool chore_submit(struct chore_queue *queue, struct chore *chore);
