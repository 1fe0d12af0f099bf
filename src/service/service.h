/*
 * A running proxy: listeners, the dispatcher and the workers, driven by the caller's loop. Signals,
 * the control socket and the service manager are the caller's. Everything here belongs to that
 * loop's thread.
 */
#pragma once

#include "base/loop.h"
#include "config/config.h"
#include "dispatch/admission.h"
#include "worker/workers.h"

struct service_options {
    /* What a reload passes to config_load; both must outlive the service. */
    const char *config_path;
    const struct config_overrides *overrides;
    /* Listening sockets to take over, as descriptors from SD_LISTEN_FDS_START on. */
    int inherited_sockets;
    /* If it inspects, it does so with a CA that is made for it and is never stored. */
    bool has_own_ca;
    /* It keeps what is spent and paused in the state directory. */
    bool keeps_state;
    /* Deferred once, when the service has stopped and can be freed. */
    struct task *on_stopped;
};

struct service;

/*
 * Raises the descriptor limit, ignores SIGPIPE and starts to listen; or returns NULL and the error.
 * Holds its own reference to the config.
 */
struct service *service_start(struct loop *loop, struct config *config,
                              const struct service_options *options, struct config_error *error);

/* After on_stopped, or if the loop has not run. */
void service_free(struct service *service);

/* Reads the settings again and logs the result. If that fails, nothing has changed. On success
 * `report` is empty, or names the settings that will change only with a restart. */
bool service_reload(struct service *service, struct config_error *report);

/* Stops accepting and lets calls finish within timeouts.drain. */
void service_stop(struct service *service);
/* Stops without waiting: what runs or waits is answered with 503. */
void service_stop_now(struct service *service);
bool service_is_stopping(const struct service *service);

/* Keeps enough descriptors in reserve for this many running calls, until the next reload. */
void service_plan_descriptors(struct service *service, unsigned max_requests);

/* While clients are held, new ones wait in the kernel's backlog. */
void service_hold_clients(struct service *service, bool held);

/*
 * A wish to be told of an event; its owner keeps it in place until service_unwatch, which does
 * nothing to one that is not watching. The first two also count if they are already the case.
 */
struct service_watch {
    enum service_event {
        SERVICE_BUSY,      /* a call runs or waits */
        SERVICE_IDLE,      /* none does */
        SERVICE_RELOADING, /* always followed by the next, whatever the result */
        SERVICE_RELOADED,
        SERVICE_STOPPING,
        SERVICE_ABANDONING, /* the drain has been cut short */
    } event;
    void (*notify)(struct service_watch *watch); /* may unwatch itself, but no other */
    struct service_watch *prev, *next;
};

void service_watch(struct service *service, struct service_watch *watch);
void service_unwatch(struct service *service, struct service_watch *watch);

struct loop *service_loop(const struct service *service);
struct admission *service_admission(const struct service *service);
struct workers *service_workers(const struct service *service);
/* Loads or makes the inspection CA, unless a setting has already asked for it. */
bool service_obtain_ca(struct service *service, struct config_error *error);
/* NULL until then. */
const struct ca *service_ca(const struct service *service);
/* Valid until the next reload. */
struct config *service_config(const struct service *service);
/* The first listener's address, with its real port; not once the service is stopping. */
const struct endpoint *service_endpoint(const struct service *service);
