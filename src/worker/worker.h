/* One thread with one loop and one proxy. Every function here is for the main thread. */
#pragma once

#include "proxy/lifecycle.h"
#include "worker/door.h"

/* Tasks that a worker posts to the main loop. */
struct worker_events {
    /* It has had no users for a minute or, while draining, has none. It may have some again. */
    struct task unused;
    struct task door_back; /* after worker_lend_door; always before `unused` */
    struct task exit;      /* its thread is ending */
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
    struct worker_events events;
    struct cpu_sample load;
    struct door *door;
    bool is_alone; /* there can be no other worker */

    pthread_t thread;
    struct loop loop;
    struct proxy proxy;
    /* For the main thread to post to that loop. */
    struct task drain, abandon;
    struct task make_way; /* closes idle connections, if descriptors are running short */
    struct task retire;   /* it must have no users, and be given nothing more */

    struct task on_unused, take_door, answer_ping;
    ev_io door_watcher;
    struct cpu_sample own_load;
    ev_timer unused_timer;
    atomic_bool is_pinged;
};

/* NULL if it cannot be started. */
struct worker *worker_start(struct loop *main_loop, struct admission *admission,
                            struct issuer *issuer, struct config *config,
                            const struct worker_events *events);
/* After its exit. */
void worker_free(struct worker *worker);

/* These three return false for lack of memory. */
bool worker_adopt(struct worker *worker, const struct arrival *arrival);
bool worker_configure(struct worker *worker, struct config *config);
bool worker_cancel(struct worker *worker, const char *host);

/* It then accepts clients itself, which spares each a switch of threads, until it is busy or
 * unused, or descriptors run short. */
void worker_lend_door(struct worker *worker, struct door *door, bool is_alone);

/* Whether a new client would be better off on another thread. */
bool worker_is_busy(struct worker *worker);

/* Whether it has answered the last ping. */
bool worker_ping(struct worker *worker);
