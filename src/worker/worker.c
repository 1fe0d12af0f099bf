#include "worker/worker.h"

#include "base/descriptors.h"
#include "base/thread.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

static const nanos UNUSED_FOR = 60 * SECOND;
static const nanos LOAD_SAMPLE = 100 * MILLISECOND;

enum {
    BUSY_PERCENT = 60,
    /* Connections stay where they are put, and this many may all wake at once. */
    BUSY_USERS = 256,
};

/* Mail with an argument, from the main thread. */
struct letter {
    struct task task;
    struct proxy *proxy;
    union {
        struct arrival arrival;
        struct config *config;
        char host[AUTHORITY_TEXT_SIZE]; /* empty for every host */
    };
};

static struct letter *new_letter(struct worker *worker, void (*run)(struct task *))
{
    struct letter *letter = malloc(sizeof *letter);
    if (letter)
        *letter = (struct letter){.task.run = run, .proxy = &worker->proxy};
    return letter;
}

static void adopt(struct task *task)
{
    struct letter *letter = CONTAINER_OF(task, struct letter, task);
    const struct arrival *arrival = &letter->arrival;
    proxy_adopt(letter->proxy, arrival->fd, &arrival->client, &arrival->listener);
    /* Its session has taken its own. */
    descriptors_count(-1);
    proxy_release(letter->proxy);
    free(letter);
}

bool worker_adopt(struct worker *worker, const struct arrival *arrival)
{
    struct letter *letter = new_letter(worker, adopt);
    if (!letter)
        return false;
    letter->arrival = *arrival;
    /* Not earlier: only the worker may give a hold back, since it may be the last. */
    proxy_hold(&worker->proxy);
    loop_post(&worker->loop, &letter->task);
    return true;
}

static void configure(struct task *task)
{
    struct letter *letter = CONTAINER_OF(task, struct letter, task);
    proxy_configure(letter->proxy, letter->config);
    config_release(letter->config);
    free(letter);
}

bool worker_configure(struct worker *worker, struct config *config)
{
    struct letter *letter = new_letter(worker, configure);
    if (!letter)
        return false;
    letter->config = config_hold(config);
    loop_post(&worker->loop, &letter->task);
    return true;
}

static void cancel(struct task *task)
{
    struct letter *letter = CONTAINER_OF(task, struct letter, task);
    proxy_cancel(letter->proxy, letter->host[0] ? letter->host : NULL);
    free(letter);
}

bool worker_cancel(struct worker *worker, const char *host)
{
    struct letter *letter = new_letter(worker, cancel);
    if (!letter)
        return false;
    snprintf(letter->host, sizeof letter->host, "%s", host ? host : "");
    loop_post(&worker->loop, &letter->task);
    return true;
}

static bool is_busy(const struct worker *worker, pthread_t thread, struct cpu_sample *load)
{
    nanos now = clock_now();
    clockid_t clock = 0;
    if (now - load->sampled_at >= LOAD_SAMPLE && pthread_getcpuclockid(thread, &clock) == 0) {
        nanos cpu = clock_read(clock);
        load->was_busy =
            (cpu - load->cpu_at_sample) / BUSY_PERCENT > (now - load->sampled_at) / 100;
        load->cpu_at_sample = cpu;
        load->sampled_at = now;
    }
    return load->was_busy || worker->proxy.users >= BUSY_USERS;
}

static void give_door_back(struct worker *worker)
{
    if (!ev_is_active(&worker->door_watcher))
        return;
    ev_io_stop(worker->loop.ev, &worker->door_watcher);
    loop_post(worker->main_loop, &worker->events.door_back);
}

static bool may_keep_door(struct worker *worker)
{
    return !worker->proxy.draining && descriptors_crowding() == DESCRIPTORS_PLENTY &&
           (worker->is_alone || !is_busy(worker, pthread_self(), &worker->own_load));
}

static void on_door(struct ev_loop *ev UNUSED, ev_io *watcher, int events UNUSED)
{
    struct worker *worker = CONTAINER_OF(watcher, struct worker, door_watcher);
    struct arrival arrival;
    int cause = 0;
    for (unsigned i = 0; i < CLIENTS_AT_ONCE && cause == 0; i++) {
        cause = may_keep_door(worker) ? door_accept(worker->door, &arrival) : EBUSY;
        if (cause == 0)
            proxy_adopt(&worker->proxy, arrival.fd, &arrival.client, &arrival.listener);
    }
    if (cause != 0 && cause != EAGAIN)
        give_door_back(worker);
}

static void take_door(struct task *task)
{
    struct worker *worker = CONTAINER_OF(task, struct worker, take_door);
    ev_io_init(&worker->door_watcher, on_door, worker->door->fd, EV_READ);
    ev_io_start(worker->loop.ev, &worker->door_watcher);
}

static void on_unused(struct task *task)
{
    struct worker *worker = CONTAINER_OF(task, struct worker, on_unused);
    loop_set_timer(&worker->loop, &worker->unused_timer, worker->proxy.draining ? 0 : UNUSED_FOR);
}

static void on_unused_timer(struct ev_loop *ev UNUSED, ev_timer *timer, int events UNUSED)
{
    struct worker *worker = CONTAINER_OF(timer, struct worker, unused_timer);
    if (worker->proxy.users > 0)
        return;
    give_door_back(worker);
    loop_post(worker->main_loop, &worker->events.unused);
}

static void drain(struct task *task)
{
    struct worker *worker = CONTAINER_OF(task, struct worker, drain);
    proxy_drain(&worker->proxy);
    on_unused(&worker->on_unused);
}

static void abandon(struct task *task)
{
    proxy_abandon(&CONTAINER_OF(task, struct worker, abandon)->proxy);
}

static void make_way(struct task *task)
{
    idlers_make_way(&CONTAINER_OF(task, struct worker, make_way)->proxy.idlers);
}

static void retire(struct task *task)
{
    ev_break(CONTAINER_OF(task, struct worker, retire)->loop.ev, EVBREAK_ALL);
}

static void answer_ping(struct task *task)
{
    CONTAINER_OF(task, struct worker, answer_ping)->is_pinged = false;
}

static void *run(void *context)
{
    struct worker *worker = context;
    pthread_setname_np(pthread_self(), "worker");
    inbox_claim(worker->proxy.inbox);
    on_unused(&worker->on_unused);
    ev_run(worker->loop.ev, 0);
    proxy_destroy(&worker->proxy);
    loop_post(worker->main_loop, &worker->events.exit);
    return NULL;
}

struct worker *worker_start(struct loop *main_loop, struct admission *admission,
                            struct issuer *issuer, struct config *config,
                            const struct worker_events *events)
{
    struct worker *worker = malloc(sizeof *worker);
    if (!worker)
        return NULL;
    *worker = (struct worker){
        .main_loop = main_loop,
        .events = *events,
        .load.sampled_at = clock_now(),
        .own_load.sampled_at = clock_now(),
        .take_door.run = take_door,
        .on_unused.run = on_unused,
        .retire.run = retire,
        .drain.run = drain,
        .abandon.run = abandon,
        .make_way.run = make_way,
        .answer_ping.run = answer_ping,
    };
    ev_timer_init(&worker->unused_timer, on_unused_timer, 0, 0);

    if (loop_init(&worker->loop)) {
        if (proxy_init(&worker->proxy, &worker->loop, admission, issuer, config,
                       &worker->on_unused)) {
            if (thread_start(&worker->thread, run, worker))
                return worker;
            proxy_destroy(&worker->proxy);
        }
        loop_destroy(&worker->loop);
    }
    free(worker);
    return NULL;
}

void worker_free(struct worker *worker)
{
    pthread_join(worker->thread, NULL);
    loop_destroy(&worker->loop);
    free(worker);
}

bool worker_is_busy(struct worker *worker)
{
    return is_busy(worker, worker->thread, &worker->load);
}

void worker_lend_door(struct worker *worker, struct door *door, bool is_alone)
{
    worker->door = door;
    worker->is_alone = is_alone;
    loop_post(&worker->loop, &worker->take_door);
}

bool worker_ping(struct worker *worker)
{
    if (atomic_exchange(&worker->is_pinged, true))
        return false;
    loop_post(&worker->loop, &worker->answer_ping);
    return true;
}
