/*
 * One thread's event loop: libev, and tasks that run before it next sleeps.
 *
 * Neither libmicrohttpd nor libcurl may be re-entered from its own callbacks, so a callback notes
 * what happened and defers a task. That also batches the work of one wake-up.
 */
#pragma once

#include "base/clock.h"
#include "base/common.h"

#include <ev.h>
#include <pthread.h>

struct task {
    void (*run)(struct task *task);
    struct task *prev, *next; /* prev is set while the task is pending */
};

struct loop {
    struct ev_loop *ev;
    struct task *deferred;
    ev_prepare before_sleep;
    ev_idle stay_awake;
    ev_periodic clock_watch;
    unsigned timed_iteration;
    nanos iteration_time;

    pthread_mutex_t posted_lock;
    struct task *posted;
    ev_async wake_up;
};

bool loop_init(struct loop *loop);
void loop_destroy(struct loop *loop);

/* On the loop's own thread. Deferring a pending task, or cancelling an idle one, does nothing. */
void loop_defer(struct loop *loop, struct task *task);
void loop_cancel(struct loop *loop, struct task *task);

/* From any thread, while the loop exists. */
void loop_post(struct loop *loop, struct task *task);
/* On the loop's own thread: takes a posted task back, if it has not run. */
void loop_recall(struct loop *loop, struct task *task);

/* A moment in the present iteration of the loop: exact enough for time-outs, and read once in each.
 */
nanos loop_now(struct loop *loop);

/* Starts or restarts a timer that fires once, and takes its `data`. Unless the delay is only a few
 * milliseconds, input that came before the timer is dealt with first, even if the process has been
 * stopped meanwhile. Its callback may be changed only while it is not running. */
void loop_set_timer(struct loop *loop, ev_timer *timer, nanos delay);

static inline int watched_events(const ev_io *watcher)
{
    return ev_is_active(watcher) ? watcher->events & (EV_READ | EV_WRITE) : 0;
}

/* Makes a watcher wait for exactly these events on its descriptor; 0 stops it. */
void loop_watch(struct loop *loop, ev_io *watcher, int events);
