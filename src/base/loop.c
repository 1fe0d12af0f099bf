#include "base/loop.h"

#include "base/log.h"
#include "base/reserve.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>
#include <utlist.h>

/* A shorter timer only schedules work, and is not worth an iteration of the loop. */
#define SHORTEST_TIMEOUT (10 * MILLISECOND)
#define LONGEST_GRACE (500 * MILLISECOND)
/* A timer repeats without drift, so what is missing of this period tells how late it fired. */
#define LATENESS_GAUGE (SECOND * 3600 * 24 * 365)

enum {
    /* Tasks that defer themselves must not keep the sockets from being polled. */
    TASKS_PER_ITERATION = 256,
    RETRY_MILLISECONDS = 10,
};

static void run_deferred(struct ev_loop *ev, ev_prepare *watcher, int events UNUSED)
{
    struct loop *loop = CONTAINER_OF(watcher, struct loop, before_sleep);
    for (unsigned i = 0; loop->deferred && i < TASKS_PER_ITERATION; i++) {
        struct task *task = loop->deferred;
        loop_cancel(loop, task);
        task->run(task);
    }
    if (loop->deferred)
        ev_idle_start(ev, &loop->stay_awake);
    else
        ev_idle_stop(ev, &loop->stay_awake);
}

static void run_posted(struct ev_loop *ev UNUSED, ev_async *watcher, int events UNUSED)
{
    struct loop *loop = CONTAINER_OF(watcher, struct loop, wake_up);
    for (;;) {
        pthread_mutex_lock(&loop->posted_lock);
        struct task *task = loop->posted;
        if (task) {
            DL_DELETE(loop->posted, task);
            task->prev = NULL;
        }
        pthread_mutex_unlock(&loop->posted_lock);
        if (!task)
            return;
        task->run(task);
    }
}

static void on_idle(struct ev_loop *ev UNUSED, ev_idle *watcher UNUSED, int events UNUSED)
{
}

static void on_periodic(struct ev_loop *ev UNUSED, ev_periodic *watcher UNUSED, int events UNUSED)
{
}

/* When this returns, libev makes the system call again. */
static void on_failed_call(const char *what)
{
    static struct log_throttle throttle;
    log_throttled(&throttle, LOG_ERR, "%s: %s; trying again", what, strerror(errno));
    poll(NULL, 0, RETRY_MILLISECONDS);
}

/* By default libev ends the process when it lacks memory or a descriptor. */
static void keep_libev_from_aborting(void)
{
    ev_set_allocator(reserve_insist);
    ev_set_syserr_cb(on_failed_call);
}

/* libev cannot report that it has no descriptor for the wake-up, so one is kept free for it. */
static struct ev_loop *new_ev_loop(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, keep_libev_from_aborting);
    int placeholder = eventfd(0, EFD_CLOEXEC);
    if (placeholder < 0)
        return NULL;
    struct ev_loop *ev = ev_loop_new(EVBACKEND_EPOLL | EVFLAG_NOENV | EVFLAG_NOSIGMASK);
    close(placeholder);
    return ev;
}

bool loop_init(struct loop *loop)
{
    *loop = (struct loop){.ev = new_ev_loop(), .posted_lock = PTHREAD_MUTEX_INITIALIZER};
    if (!loop->ev)
        return false;
    ev_prepare_init(&loop->before_sleep, run_deferred);
    ev_prepare_start(loop->ev, &loop->before_sleep);
    ev_idle_init(&loop->stay_awake, on_idle);
    ev_async_init(&loop->wake_up, run_posted);
    ev_async_start(loop->ev, &loop->wake_up);

    /* libev wakes every minute to look for clock jumps, unless a periodic watcher has once been
     * started: then the kernel tells it of them. */
    ev_periodic_init(&loop->clock_watch, on_periodic, 0, 0, NULL);
    ev_periodic_start(loop->ev, &loop->clock_watch);
    ev_periodic_stop(loop->ev, &loop->clock_watch);
    return true;
}

void loop_destroy(struct loop *loop)
{
    ev_loop_destroy(loop->ev);
    /* A poster may still be about to unlock. */
    pthread_mutex_lock(&loop->posted_lock);
    pthread_mutex_unlock(&loop->posted_lock);
    pthread_mutex_destroy(&loop->posted_lock);
}

void loop_defer(struct loop *loop, struct task *task)
{
    if (!task->prev)
        DL_APPEND(loop->deferred, task);
}

void loop_cancel(struct loop *loop, struct task *task)
{
    if (!task->prev)
        return;
    DL_DELETE(loop->deferred, task);
    task->prev = NULL;
}

void loop_post(struct loop *loop, struct task *task)
{
    pthread_mutex_lock(&loop->posted_lock);
    if (!task->prev) {
        DL_APPEND(loop->posted, task);
        ev_async_send(loop->ev, &loop->wake_up);
    }
    pthread_mutex_unlock(&loop->posted_lock);
}

void loop_recall(struct loop *loop, struct task *task)
{
    pthread_mutex_lock(&loop->posted_lock);
    if (task->prev)
        DL_DELETE(loop->posted, task);
    task->prev = NULL;
    pthread_mutex_unlock(&loop->posted_lock);
}

nanos loop_now(struct loop *loop)
{
    unsigned iteration = ev_iteration(loop->ev);
    if (iteration != loop->timed_iteration || !loop->iteration_time) {
        loop->timed_iteration = iteration;
        loop->iteration_time = clock_now();
    }
    return loop->iteration_time;
}

typedef void timer_callback(struct ev_loop *ev, ev_timer *timer, int events);

static void restart_timer(struct ev_loop *ev, ev_timer *timer, nanos delay, nanos repeat)
{
    ev_timer_stop(ev, timer);
    ev_timer_set(timer, to_seconds(delay), to_seconds(repeat));
    ev_timer_start(ev, timer);
}

/*
 * What a time-out waits for may be here unread: after SIGCONT the poll reports nothing at all, and
 * otherwise its events may be left to deferred tasks. So the owner's callback waits for one more
 * iteration, and for about as long as the loop was late, in which to work off what has piled up.
 */
static void grant_grace(struct ev_loop *ev, ev_timer *timer, int events UNUSED)
{
    nanos late = LATENESS_GAUGE - (nanos)(ev_timer_remaining(ev, timer) * (double)SECOND);
    ev_set_cb(timer, (timer_callback *)timer->data);
    restart_timer(ev, timer, late < SHORTEST_TIMEOUT ? 0 : MIN(late, LONGEST_GRACE), 0);
}

void loop_set_timer(struct loop *loop, ev_timer *timer, nanos delay)
{
    timer_callback *own =
        ev_cb(timer) == grant_grace ? (timer_callback *)timer->data : ev_cb(timer);
    bool is_timeout = delay >= SHORTEST_TIMEOUT;
    timer->data = (void *)own;
    ev_set_cb(timer, is_timeout ? grant_grace : own);
    restart_timer(loop->ev, timer, delay, is_timeout ? LATENESS_GAUGE : 0);
}

void loop_watch(struct loop *loop, ev_io *watcher, int events)
{
    if (events == watched_events(watcher))
        return;
    ev_io_stop(loop->ev, watcher);
    if (events) {
        ev_io_modify(watcher, events);
        ev_io_start(loop->ev, watcher);
    }
}
