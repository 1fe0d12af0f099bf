/* One thread with one loop and one proxy. Every function here is for the main thread. */
#pragma once

#include "proxy/lifecycle.h"
#include "worker/door.h"

struct worker;

struct worker_events {
    /* It has had no users for a minute or, while draining, has none. It may have some again. */
    void (*on_unused)(struct worker *worker);
    /* After worker_lend_door; always before on_unused. */
    void (*on_door_back)(struct worker *worker);
    /* Its thread is ending, after worker_retire. */
    void (*on_exit)(struct worker *worker);
};

struct cpu_sample {
    nanos sampled_at, cpu_at_sample;
    bool was_busy;
};

struct worker {
    /* For workers.c. */
    struct workers *workers;
    struct worker *prev, *next;
    bool is_retired;

    struct loop *main_loop;
    const struct worker_events *events;
    struct task tell_unused, tell_door_back, tell_exit;
    struct cpu_sample load;
    struct door *door;
    bool is_alone; /* there can be no other worker */

    pthread_t thread;
    struct loop loop;
    struct proxy proxy;
    struct task on_unused, retire, drain, abandon, make_way, take_door, answer_ping;
    ev_io door_watcher;
    struct cpu_sample own_load;
    ev_timer unused_timer;
    atomic_bool is_pinged;
};

/* NULL if it cannot be started. */
struct worker *worker_start(struct loop *main_loop, struct admission *admission,
                            struct issuer *issuer, struct config *config,
                            const struct worker_events *events);
/* After on_exit. */
void worker_free(struct worker *worker);

/* These three return false for lack of memory. */
bool worker_adopt(struct worker *worker, const struct arrival *arrival);
bool worker_configure(struct worker *worker, struct config *config);
bool worker_cancel(struct worker *worker, const char *host);

/* It then accepts clients itself, which spares each a switch of threads, until it is busy or
 * unused, or descriptors run short. */
void worker_lend_door(struct worker *worker, struct door *door, bool is_alone);

void worker_drain(struct worker *worker);
void worker_abandon(struct worker *worker);
/* Closes idle connections, if descriptors are running short. */
void worker_make_way(struct worker *worker);
/* It must have no users, and be given nothing more. */
void worker_retire(struct worker *worker);

/* Whether a new client would be better off on another thread. */
bool worker_is_busy(struct worker *worker);

/* Whether it has answered the last ping. */
bool worker_ping(struct worker *worker);
