#include "worker/pool.h"

#include "base/descriptors.h"
#include "base/log.h"
#include "report/record.h"
#include "upstream/upstream.h"
#include "worker/worker.h"

#include <sched.h>
#include <stdlib.h>
#include <unistd.h>
#include <utlist.h>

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
};

unsigned pool_most_workers(const struct config *config)
{
    cpu_set_t cpus;
    if (config->workers > 0)
        return config->workers;
    return sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? (unsigned)CPU_COUNT(&cpus) : 1;
}

struct pool *pool_new(struct loop *loop, struct admission *admission, struct issuer *issuer,
                      struct config *config)
{
    struct pool *pool = malloc(sizeof *pool);
    if (!pool || !upstream_global_init()) {
        free(pool);
        return NULL;
    }
    *pool = (struct pool){
        .loop = loop,
        .admission = admission,
        .issuer = issuer,
        .config = config_hold(config),
        .most = pool_most_workers(config),
    };
    return pool;
}

void pool_free(struct pool *pool)
{
    upstream_global_cleanup();
    config_release(pool->config);
    free(pool);
}

/* Only this thread gives a worker its first user, so one that has none here will get none. */
static void on_unused(struct worker *worker)
{
    struct pool *pool = worker->pool;
    if (worker->is_retired || worker->proxy.users > 0)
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
    static const struct worker_events events = {on_unused, on_worker_exit};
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

bool pool_make_way(struct pool *pool)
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

void pool_adopt(struct pool *pool, int fd, const struct endpoint *client,
                const struct endpoint *listener)
{
    static struct log_throttle throttle;
    struct worker *worker = choose_worker(pool);
    descriptors_count(1);
    if (worker && worker_adopt(worker, fd, client, listener))
        return;
    descriptors_count(-1);
    close(fd);
    log_throttled(&throttle, LOG_ERR, "turned a client away for lack of memory or descriptors");
}

void pool_configure(struct pool *pool, struct config *config)
{
    config_release(pool->config);
    pool->config = config_hold(config);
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
