#include "dispatch/admission.h"

#include "dispatch/steering.h"

#include <assert.h>
#include <limits.h>
#include <sys/timerfd.h>
#include <unistd.h>
#include <utlist.h>

enum {
    DIAL_WINDOW = 64
};

struct admission {
    struct loop *loop;
    ev_io timer; /* a timerfd, since any thread may set it and epoll counts in milliseconds */

    pthread_mutex_t lock; /* covers all below */
    struct dispatcher dispatcher;
    struct config *config;
    unsigned queue_cap;
    struct task *watchers[WATCH_COUNT];
    bool was_busy, had_unsaved;
    nanos timer_at;
};

struct inbox {
    struct admission *admission;
    struct loop *loop;
    pthread_t thread;
    struct task deliver;
    ev_async bell;      /* unlike a posted task, it can be withdrawn */
    struct call *calls; /* under the admission's lock */
};

static void put_in_inbox(struct call *call)
{
    struct inbox *inbox = call->inbox;
    bool was_empty = !inbox->calls;
    DL_APPEND(inbox->calls, call);
    call->place = PLACE_INBOX;
    if (!was_empty)
        return;
    if (pthread_equal(inbox->thread, pthread_self()))
        loop_defer(inbox->loop, &inbox->deliver);
    else
        ev_async_send(inbox->loop->ev, &inbox->bell);
}

void inbox_withdraw(struct call *call)
{
    if (call->place != PLACE_INBOX)
        return;
    DL_DELETE(call->inbox->calls, call);
    call->place = PLACE_NONE;
}

/* The time is read under the lock, so that the dispatcher never sees it go back. */
struct dispatcher *admission_lock(struct admission *admission)
{
    pthread_mutex_lock(&admission->lock);
    admission->dispatcher.now = clock_now();
    return &admission->dispatcher;
}

static void post_if(struct admission *admission, bool has_happened, enum watch watch)
{
    if (has_happened && admission->watchers[watch])
        loop_post(admission->loop, admission->watchers[watch]);
}

void admission_unlock(struct admission *admission)
{
    for (struct call *call; (call = dispatcher_take_admitted(&admission->dispatcher));)
        put_in_inbox(call);

    /* A timer that has become too early is left to fire once for nothing. */
    nanos deadline = dispatcher_deadline(&admission->dispatcher);
    if (deadline < admission->timer_at) {
        struct itimerspec when = {.it_value = {deadline / SECOND, deadline % SECOND}};
        timerfd_settime(admission->timer.fd, TFD_TIMER_ABSTIME, &when, NULL);
        admission->timer_at = deadline;
    }

    const struct hosts *hosts = &admission->dispatcher.hosts;
    bool is_busy = !totals_are_idle(&admission->dispatcher.totals);
    post_if(admission, is_busy != admission->was_busy, is_busy ? WATCH_BUSY : WATCH_IDLE);
    post_if(admission, hosts->changed, WATCH_CLAIMS);
    post_if(admission, hosts->unsaved && !admission->had_unsaved, WATCH_RECORDS);
    admission->was_busy = is_busy;
    admission->had_unsaved = hosts->unsaved;
    pthread_mutex_unlock(&admission->lock);
}

static void on_timer(struct ev_loop *ev UNUSED, ev_io *timer, int events UNUSED)
{
    struct admission *admission = CONTAINER_OF(timer, struct admission, timer);
    uint64_t expiries;
    if (read(timer->fd, &expiries, sizeof expiries) < 0)
        return;
    admission_lock(admission);
    admission->timer_at = NEVER;
    dispatcher_advance(&admission->dispatcher);
    admission_unlock(admission);
}

struct admission *admission_new(struct loop *loop, struct config *config)
{
    struct admission *admission = malloc(sizeof *admission);
    int fd = admission ? timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC) : -1;
    if (fd < 0) {
        free(admission);
        return NULL;
    }
    *admission = (struct admission){
        .loop = loop,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .queue_cap = UINT_MAX,
        .dispatcher.totals.idle_since = clock_now(),
        .timer_at = NEVER,
    };
    ev_io_init(&admission->timer, on_timer, fd, EV_READ);
    ev_io_start(loop->ev, &admission->timer);
    admission_configure(admission, config);
    return admission;
}

void admission_free(struct admission *admission)
{
    if (!admission)
        return;
    ev_io_stop(admission->loop->ev, &admission->timer);
    close(admission->timer.fd);
    dispatcher_destroy(&admission->dispatcher);
    config_release(admission->config);
    pthread_mutex_destroy(&admission->lock);
    free(admission);
}

static struct host_policy find_policy(const void *config, const char *host)
{
    return config_host_policy(config, host);
}

void admission_configure(struct admission *admission, struct config *config)
{
    admission_lock(admission);
    struct config *former = admission->config;
    admission->config = config_hold(config);
    struct dispatcher_settings settings = {
        .max_requests = config->max_requests,
        .max_queued = MIN(config->max_queued, admission->queue_cap),
        .dial_window = DIAL_WINDOW,
        .policies = {find_policy, config},
    };
    dispatcher_configure(&admission->dispatcher, &settings);
    admission_unlock(admission);
    if (former)
        config_release(former);
}

void admission_cap_queue(struct admission *admission, unsigned most)
{
    admission_lock(admission);
    admission->queue_cap = most;
    admission->dispatcher.totals.max_queued = MIN(admission->config->max_queued, most);
    admission_unlock(admission);
}

void admission_watch(struct admission *admission, enum watch watch, struct task *task)
{
    admission_lock(admission);
    admission->watchers[watch] = task;
    admission_unlock(admission);
}

/* One call at a time, since starting one may finish the next. */
static void deliver(struct task *task)
{
    struct inbox *inbox = CONTAINER_OF(task, struct inbox, deliver);
    pthread_mutex_lock(&inbox->admission->lock);
    struct call *call = inbox->calls;
    if (call)
        inbox_withdraw(call);
    if (inbox->calls)
        loop_defer(inbox->loop, task);
    pthread_mutex_unlock(&inbox->admission->lock);
    if (call)
        call->start(call);
}

static void on_bell(struct ev_loop *ev UNUSED, ev_async *bell, int events UNUSED)
{
    struct inbox *inbox = CONTAINER_OF(bell, struct inbox, bell);
    loop_defer(inbox->loop, &inbox->deliver);
}

struct inbox *inbox_new(struct admission *admission, struct loop *loop)
{
    struct inbox *inbox = malloc(sizeof *inbox);
    if (!inbox)
        return NULL;
    *inbox = (struct inbox){
        .admission = admission,
        .loop = loop,
        .deliver.run = deliver,
    };
    ev_async_init(&inbox->bell, on_bell);
    ev_async_start(loop->ev, &inbox->bell);
    return inbox;
}

void inbox_claim(struct inbox *inbox)
{
    inbox->thread = pthread_self();
}

void inbox_free(struct inbox *inbox)
{
    if (!inbox)
        return;
    assert(!inbox->calls);
    loop_cancel(inbox->loop, &inbox->deliver);
    ev_async_stop(inbox->loop->ev, &inbox->bell);
    free(inbox);
}

struct totals admission_totals(struct admission *admission)
{
    struct totals totals = admission_lock(admission)->totals;
    admission_unlock(admission);
    return totals;
}

struct snapshot *admission_snapshot(struct admission *admission, bool with_calls)
{
    struct dispatcher *dispatcher = &admission->dispatcher;
    struct snapshot *block = NULL;
    for (size_t size = 0;;) {
        admission_lock(admission);
        hosts_forget_idle(&dispatcher->hosts, dispatcher->now);
        dispatcher_advance(dispatcher);
        size_t needed = dispatcher_snapshot_size(dispatcher, with_calls);
        if (block && needed <= size) {
            dispatcher_snapshot(dispatcher, block, with_calls);
            admission_unlock(admission);
            return block;
        }
        admission_unlock(admission);

        /* Page faults cost more than the copying, so they are taken outside the lock. */
        free(block);
        size = needed + needed / 8;
        block = malloc(size);
        if (!block)
            return NULL;
        explicit_bzero(block, size);
    }
}
