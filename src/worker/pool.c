#include "worker/pool.h"

#include "base/descriptors.h"
#include "base/log.h"
#include "inspect/choice.h"
#include "report/record.h"
#include "upstream/upstream.h"
#include "worker/worker.h"

#include <errno.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <utlist.h>

#define SHORTAGE_PAUSE (20 * MILLISECOND)

enum {
    LONGEST_BACKLOG = 65536,
    /* Connections that never stay idle for long must not keep everyone waiting. */
    MOST_PAUSES = SHORTEST_IDLENESS / SHORTAGE_PAUSE + 2,
};

struct pool {
    struct loop *loop;
    struct admission *admission;
    struct issuer *issuer;
    struct config *config;
    unsigned most;
    struct worker *workers; /* that take clients */
    unsigned count;         /* of those */
    unsigned threads;       /* those, and the ones that are ending */
    struct task *on_drained;

    struct door door;
    struct worker *doorkeeper; /* NULL while this thread accepts */
    ev_io door_watcher;
    ev_timer shortage; /* active while clients wait for descriptors */
    unsigned pauses;   /* in a row, for idle connections to make way */
};

unsigned pool_most_workers(const struct config *config)
{
    cpu_set_t cpus;
    if (config->workers > 0)
        return config->workers;
    return sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? (unsigned)CPU_COUNT(&cpus) : 1;
}

static void update_watcher(struct pool *pool)
{
    bool accepts = !pool->doorkeeper && !ev_is_active(&pool->shortage);
    loop_watch(pool->loop, &pool->door_watcher, accepts ? EV_READ : 0);
}

/* Workers. */

static void on_door_back(struct worker *worker)
{
    worker->pool->doorkeeper = NULL;
    update_watcher(worker->pool);
}

/* Only this thread, or the door, gives a worker its first user. */
static void on_unused(struct worker *worker)
{
    struct pool *pool = worker->pool;
    if (worker->is_retired || worker->proxy.users > 0 || worker == pool->doorkeeper)
        return;
    worker->is_retired = true;
    DL_DELETE(pool->workers, worker);
    pool->count--;
    worker_retire(worker);
}

static void on_worker_exit(struct worker *worker)
{
    struct pool *pool = worker->pool;
    worker_free(worker);
    report_gauge(GAUGE_WORKERS, -1);
    if (--pool->threads == 0 && pool->on_drained)
        loop_defer(pool->loop, pool->on_drained);
}

static struct worker *add_worker(struct pool *pool)
{
    static const struct worker_events events = {on_unused, on_door_back, on_worker_exit};
    struct worker *worker =
        worker_start(pool->loop, pool->admission, pool->issuer, pool->config, &events);
    if (!worker)
        return NULL;
    worker->pool = pool;
    DL_APPEND(pool->workers, worker);
    pool->count++;
    pool->threads++;
    report_gauge(GAUGE_WORKERS, 1);
    return worker;
}

/* The one with the longest-idle connection, if descriptors are running short. */
static struct worker *worker_to_make_way(const struct pool *pool)
{
    if (descriptors_crowding() == DESCRIPTORS_PLENTY)
        return NULL;
    struct worker *found = NULL;
    struct worker *worker = NULL;
    nanos oldest = NEVER;
    DL_FOREACH (pool->workers, worker) {
        nanos since = worker->proxy.idlers.oldest_since;
        if (since != 0 && since < oldest) {
            oldest = since;
            found = worker;
        }
    }
    return found;
}

/* Returns whether new clients had better wait a moment for that. */
static bool make_way(struct pool *pool)
{
    struct worker *worker = worker_to_make_way(pool);
    if (!worker || descriptors_crowding() < DESCRIPTORS_NEARLY_SHORT)
        return false;
    worker_make_way(worker);
    return true;
}

/* Each worker has its own upstream connections, so the fewer that are used the better. */
static struct worker *choose_worker(struct pool *pool)
{
    struct worker *least_used = NULL;
    struct worker *worker = worker_to_make_way(pool);
    if (worker)
        return worker;
    DL_FOREACH (pool->workers, worker) {
        if (!worker_is_busy(worker))
            return worker;
        if (!least_used || worker->proxy.users < least_used->proxy.users)
            least_used = worker;
    }
    worker = pool->count < pool->most ? add_worker(pool) : NULL;
    return worker ? worker : least_used;
}

/* Clients. */

static bool may_have_door(struct pool *pool, struct worker *worker)
{
    return !pool->doorkeeper && descriptors_crowding() == DESCRIPTORS_PLENTY &&
           (pool->most == 1 || !worker_is_busy(worker));
}

static void adopt(struct pool *pool, const struct arrival *arrival)
{
    static struct log_throttle throttle;
    /* First, so that the choice goes by the crowding that the worker will see. */
    descriptors_count(1);
    struct worker *worker = choose_worker(pool);
    if (!worker || !worker_adopt(worker, arrival)) {
        descriptors_count(-1);
        close(arrival->fd);
        log_throttled(&throttle, LOG_ERR, "turned a client away for lack of memory or descriptors");
    } else if (may_have_door(pool, worker)) {
        pool->doorkeeper = worker;
        worker_lend_door(worker, &pool->door, pool->most == 1);
        update_watcher(pool);
    }
}

void pool_accept_backlog(struct pool *pool, const struct entrance *entrance)
{
    struct arrival arrival;
    for (unsigned i = 0; i < LONGEST_BACKLOG && descriptors_crowding() != DESCRIPTORS_GONE &&
                         entrance_accept(entrance, &arrival) == 0;
         i++)
        adopt(pool, &arrival);
}

/* Returns 0, or the errno value that says why no more can be accepted now. */
static int accept_client(struct pool *pool)
{
    if (make_way(pool) && pool->pauses < MOST_PAUSES)
        return EBUSY;
    struct arrival arrival;
    int cause =
        descriptors_crowding() == DESCRIPTORS_GONE ? EMFILE : door_accept(&pool->door, &arrival);
    if (cause == 0)
        adopt(pool, &arrival);
    return cause;
}

static void on_door(struct ev_loop *ev UNUSED, ev_io *watcher, int events UNUSED)
{
    static struct log_throttle throttle;
    struct pool *pool = CONTAINER_OF(watcher, struct pool, door_watcher);
    int cause = 0;
    for (unsigned i = 0; i < CLIENTS_AT_ONCE && cause == 0 && !pool->doorkeeper; i++)
        cause = accept_client(pool);
    pool->pauses = cause == EBUSY ? pool->pauses + 1 : 0;
    if (cause == 0 || cause == EAGAIN)
        return;
    if (cause != EBUSY)
        log_throttled(&throttle, LOG_WARNING, "new clients must wait: %s", strerror(cause));
    /* The door stays readable, so watching it would spin. */
    loop_set_timer(pool->loop, &pool->shortage, SHORTAGE_PAUSE);
    update_watcher(pool);
}

static void on_pause_over(struct ev_loop *ev UNUSED, ev_timer *timer, int events UNUSED)
{
    update_watcher(CONTAINER_OF(timer, struct pool, shortage));
}

struct door *pool_door(struct pool *pool)
{
    return &pool->door;
}

/* The pool as a whole. */

struct pool *pool_new(struct loop *loop, struct admission *admission, struct issuer *issuer,
                      struct config *config)
{
    struct door door;
    if (!door_init(&door))
        return NULL;
    struct pool *pool = malloc(sizeof *pool);
    if (!pool || !upstream_global_init()) {
        door_destroy(&door);
        free(pool);
        return NULL;
    }
    *pool = (struct pool){
        .loop = loop,
        .admission = admission,
        .issuer = issuer,
        .config = config_hold(config),
        .most = pool_most_workers(config),
        .door = door,
    };
    ev_io_init(&pool->door_watcher, on_door, door.fd, 0);
    ev_init(&pool->shortage, on_pause_over);
    update_watcher(pool);
    return pool;
}

void pool_free(struct pool *pool)
{
    upstream_global_cleanup();
    ev_io_stop(pool->loop->ev, &pool->door_watcher);
    ev_timer_stop(pool->loop->ev, &pool->shortage);
    door_destroy(&pool->door);
    config_release(pool->config);
    free(pool);
}

void pool_configure(struct pool *pool, struct config *config)
{
    config_release(pool->config);
    pool->config = config_hold(config);
    findings_forget();
    struct worker *worker = NULL;
    DL_FOREACH (pool->workers, worker)
        if (!worker_configure(worker, config))
            log_line(LOG_ERR, "a worker keeps the old settings for lack of memory; reload again");
}

void pool_cancel(struct pool *pool, const char *host)
{
    struct worker *worker = NULL;
    DL_FOREACH (pool->workers, worker)
        if (!worker_cancel(worker, host))
            log_line(LOG_ERR, "some calls were not cancelled, for lack of memory");
}

void pool_drain(struct pool *pool, struct task *on_drained)
{
    pool->on_drained = on_drained;
    struct worker *worker = NULL;
    DL_FOREACH (pool->workers, worker)
        worker_drain(worker);
    if (pool->threads == 0)
        loop_defer(pool->loop, on_drained);
}

void pool_abandon(struct pool *pool)
{
    struct worker *worker = NULL;
    DL_FOREACH (pool->workers, worker)
        worker_abandon(worker);
}

bool pool_is_responsive(struct pool *pool)
{
    bool all_answered = true;
    struct worker *worker = NULL;
    DL_FOREACH (pool->workers, worker)
        all_answered &= worker_ping(worker);
    return all_answered;
}
