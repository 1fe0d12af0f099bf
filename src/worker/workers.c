#include "worker/workers.h"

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

struct workers {
    struct loop *loop;
    struct admission *admission;
    struct issuer *issuer;
    struct config *config;
    unsigned most;
    struct worker *active; /* that take clients */
    unsigned count;        /* of those */
    unsigned threads;      /* those, and the ones that are ending */
    struct task *on_drained;

    struct door door;
    struct worker *doorkeeper; /* NULL while this thread accepts */
    ev_io door_watcher;
    ev_timer shortage; /* active while clients wait for descriptors */
    unsigned pauses;   /* in a row, for idle connections to make way */
};

unsigned workers_most(const struct config *config)
{
    cpu_set_t cpus;
    if (config->workers > 0)
        return config->workers;
    return sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? (unsigned)CPU_COUNT(&cpus) : 1;
}

static void update_watcher(struct workers *workers)
{
    bool accepts = !workers->doorkeeper && !ev_is_active(&workers->shortage);
    loop_watch(workers->loop, &workers->door_watcher, accepts ? EV_READ : 0);
}

/* Workers. */

static void on_door_back(struct task *task)
{
    struct workers *workers = CONTAINER_OF(task, struct worker, events.door_back)->workers;
    workers->doorkeeper = NULL;
    update_watcher(workers);
}

/* Only this thread, or the door, gives a worker its first user. */
static void on_unused(struct task *task)
{
    struct worker *worker = CONTAINER_OF(task, struct worker, events.unused);
    struct workers *workers = worker->workers;
    if (worker->is_retired || worker->proxy.users > 0 || worker == workers->doorkeeper)
        return;
    worker->is_retired = true;
    DL_DELETE(workers->active, worker);
    workers->count--;
    loop_post(&worker->loop, &worker->retire);
}

static void on_worker_exit(struct task *task)
{
    struct worker *worker = CONTAINER_OF(task, struct worker, events.exit);
    struct workers *workers = worker->workers;
    worker_free(worker);
    report_gauge(GAUGE_WORKERS, -1);
    if (--workers->threads == 0 && workers->on_drained)
        loop_defer(workers->loop, workers->on_drained);
}

static struct worker *add_worker(struct workers *workers)
{
    static const struct worker_events events = {
        .unused.run = on_unused, .door_back.run = on_door_back, .exit.run = on_worker_exit};
    struct worker *worker =
        worker_start(workers->loop, workers->admission, workers->issuer, workers->config, &events);
    if (!worker)
        return NULL;
    worker->workers = workers;
    DL_APPEND(workers->active, worker);
    workers->count++;
    workers->threads++;
    report_gauge(GAUGE_WORKERS, 1);
    return worker;
}

/* The one with the longest-idle connection, if descriptors are running short. */
static struct worker *worker_to_make_way(const struct workers *workers)
{
    if (descriptors_crowding() == DESCRIPTORS_PLENTY)
        return NULL;
    struct worker *found = NULL;
    struct worker *worker = NULL;
    nanos oldest = NEVER;
    DL_FOREACH (workers->active, worker) {
        nanos since = worker->proxy.idlers.oldest_since;
        if (since != 0 && since < oldest) {
            oldest = since;
            found = worker;
        }
    }
    return found;
}

/* Returns whether new clients had better wait a moment for that. */
static bool make_way(struct workers *workers)
{
    struct worker *worker = worker_to_make_way(workers);
    if (!worker || descriptors_crowding() < DESCRIPTORS_NEARLY_SHORT)
        return false;
    loop_post(&worker->loop, &worker->make_way);
    return true;
}

/* Each worker has its own upstream connections, so the fewer that are used the better. */
static struct worker *choose_worker(struct workers *workers)
{
    struct worker *least_used = NULL;
    struct worker *worker = worker_to_make_way(workers);
    if (worker)
        return worker;
    DL_FOREACH (workers->active, worker) {
        if (!worker_is_busy(worker))
            return worker;
        if (!least_used || worker->proxy.users < least_used->proxy.users)
            least_used = worker;
    }
    worker = workers->count < workers->most ? add_worker(workers) : NULL;
    return worker ? worker : least_used;
}

/* Clients. */

static bool may_have_door(struct workers *workers, struct worker *worker)
{
    return !workers->doorkeeper && descriptors_crowding() == DESCRIPTORS_PLENTY &&
           (workers->most == 1 || !worker_is_busy(worker));
}

static void adopt(struct workers *workers, const struct arrival *arrival)
{
    static struct log_throttle throttle;
    /* First, so that the choice goes by the crowding that the worker will see. */
    descriptors_count(1);
    struct worker *worker = choose_worker(workers);
    if (!worker || !worker_adopt(worker, arrival)) {
        descriptors_count(-1);
        close(arrival->fd);
        log_throttled(&throttle, LOG_ERR, "turned a client away for lack of memory or descriptors");
    } else if (may_have_door(workers, worker)) {
        workers->doorkeeper = worker;
        worker_lend_door(worker, &workers->door, workers->most == 1);
        update_watcher(workers);
    }
}

void workers_accept_backlog(struct workers *workers, const struct entrance *entrance)
{
    struct arrival arrival;
    for (unsigned i = 0; i < LONGEST_BACKLOG && descriptors_crowding() != DESCRIPTORS_GONE &&
                         entrance_accept(entrance, &arrival) == 0;
         i++)
        adopt(workers, &arrival);
}

/* Returns 0, or the errno value that says why no more can be accepted now. */
static int accept_client(struct workers *workers)
{
    if (make_way(workers) && workers->pauses < MOST_PAUSES)
        return EBUSY;
    struct arrival arrival;
    int cause =
        descriptors_crowding() == DESCRIPTORS_GONE ? EMFILE : door_accept(&workers->door, &arrival);
    if (cause == 0)
        adopt(workers, &arrival);
    return cause;
}

static void on_door(struct ev_loop *ev UNUSED, ev_io *watcher, int events UNUSED)
{
    static struct log_throttle throttle;
    struct workers *workers = CONTAINER_OF(watcher, struct workers, door_watcher);
    int cause = 0;
    for (unsigned i = 0; i < CLIENTS_AT_ONCE && cause == 0 && !workers->doorkeeper; i++)
        cause = accept_client(workers);
    workers->pauses = cause == EBUSY ? workers->pauses + 1 : 0;
    if (cause == 0 || cause == EAGAIN)
        return;
    if (cause != EBUSY)
        log_throttled(&throttle, LOG_WARNING, "new clients must wait: %s", strerror(cause));
    /* The door stays readable, so watching it would spin. */
    loop_set_timer(workers->loop, &workers->shortage, SHORTAGE_PAUSE);
    update_watcher(workers);
}

static void on_pause_over(struct ev_loop *ev UNUSED, ev_timer *timer, int events UNUSED)
{
    update_watcher(CONTAINER_OF(timer, struct workers, shortage));
}

struct door *workers_door(struct workers *workers)
{
    return &workers->door;
}

/* All together. */

struct workers *workers_new(struct loop *loop, struct admission *admission, struct issuer *issuer,
                            struct config *config)
{
    struct door door;
    if (!door_init(&door))
        return NULL;
    struct workers *workers = malloc(sizeof *workers);
    if (!workers || !upstream_global_init()) {
        door_destroy(&door);
        free(workers);
        return NULL;
    }
    *workers = (struct workers){
        .loop = loop,
        .admission = admission,
        .issuer = issuer,
        .config = config_hold(config),
        .most = workers_most(config),
        .door = door,
    };
    ev_io_init(&workers->door_watcher, on_door, door.fd, 0);
    ev_init(&workers->shortage, on_pause_over);
    update_watcher(workers);
    return workers;
}

void workers_free(struct workers *workers)
{
    upstream_global_cleanup();
    ev_io_stop(workers->loop->ev, &workers->door_watcher);
    ev_timer_stop(workers->loop->ev, &workers->shortage);
    door_destroy(&workers->door);
    config_release(workers->config);
    free(workers);
}

void workers_configure(struct workers *workers, struct config *config)
{
    config_release(workers->config);
    workers->config = config_hold(config);
    findings_forget();
    struct worker *worker = NULL;
    DL_FOREACH (workers->active, worker)
        if (!worker_configure(worker, config))
            log_line(LOG_ERR, "a worker keeps the old settings for lack of memory; reload again");
}

void workers_cancel(struct workers *workers, const char *host)
{
    struct worker *worker = NULL;
    DL_FOREACH (workers->active, worker)
        if (!worker_cancel(worker, host))
            log_line(LOG_ERR, "some calls were not cancelled, for lack of memory");
}

void workers_drain(struct workers *workers, struct task *on_drained)
{
    workers->on_drained = on_drained;
    struct worker *worker = NULL;
    DL_FOREACH (workers->active, worker)
        loop_post(&worker->loop, &worker->drain);
    if (workers->threads == 0)
        loop_defer(workers->loop, on_drained);
}

void workers_abandon(struct workers *workers)
{
    struct worker *worker = NULL;
    DL_FOREACH (workers->active, worker)
        loop_post(&worker->loop, &worker->abandon);
}

bool workers_is_responsive(struct workers *workers)
{
    bool all_answered = true;
    struct worker *worker = NULL;
    DL_FOREACH (workers->active, worker)
        all_answered &= worker_ping(worker);
    return all_answered;
}
