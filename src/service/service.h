/*
 * A running proxy: listeners, the dispatcher and the workers. The caller runs its loop, which
 * returns once the service has stopped. Signals, the control socket and the service manager are the
 * caller's too. Everything here belongs to that loop's thread.
 */
#pragma once

#include "base/loop.h"
#include "config/config.h"
#include "dispatch/admission.h"
#include "inspect/issuer.h"
#include "service/listeners.h"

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
};

struct service {
    /* The caller may use these. */
    struct loop loop;
    struct config *config; /* replaced by a reload */
    struct admission *admission;
    struct issuer *issuer;
    struct workers *workers;
    struct listeners listeners;

    struct service_options options;
    struct config *first_config;   /* still in force for what a reload cannot change */
    struct fleet *fleet;           /* NULL if none is configured */
    struct state_file *state_file; /* NULL if it keeps none */
    enum {
        PHASE_SERVING,
        PHASE_DRAINING,
        PHASE_ABANDONING,
        PHASE_STOPPED,
    } phase;
    ev_timer drain_deadline, tidy_timer;
    struct task drained, stopped;
    struct service_watch *watches;
    struct task became_busy, became_idle;
};

/* Raises the descriptor limit, ignores SIGPIPE and starts to listen. Holds its own reference to the
 * config. If it fails, there is nothing to free. */
bool service_start(struct service *service, struct config *config,
                   const struct service_options *options, struct config_error *error);

/* Once the loop has returned, or if it has not run. */
void service_free(struct service *service);

/* Reads the settings again and logs the result. If that fails, nothing has changed. On success
 * `report` is empty, or names the settings that will change only with a restart. */
bool service_reload(struct service *service, struct config_error *report);

/* Stops accepting and lets calls finish within timeouts.drain. */
void service_stop(struct service *service);
/* Stops without waiting: what runs or waits is answered with 503. */
void service_stop_now(struct service *service);

static inline bool service_is_stopping(const struct service *service)
{
    return service->phase != PHASE_SERVING;
}

/* Keeps enough descriptors in reserve for this many running calls, until the next reload. */
void service_plan_descriptors(struct service *service, unsigned max_requests);

/* Loads or makes the inspection CA where this config says, unless the issuer has one. */
bool service_obtain_ca(struct service *service, const struct config *config,
                       struct config_error *error);

enum service_event {
    SERVICE_BUSY = 1 << 0,      /* a call runs or waits */
    SERVICE_IDLE = 1 << 1,      /* none does */
    SERVICE_RELOADING = 1 << 2, /* always followed by the next, whatever the result */
    SERVICE_RELOADED = 1 << 3,
    SERVICE_STOPPING = 1 << 4,
    SERVICE_ABANDONING = 1 << 5, /* the drain has been cut short */
};

/*
 * A wish to be told of events. The first two also count if they are already the case. Its owner
 * keeps it in place until service_free, or until service_unwatch, which does nothing to one that is
 * not watching. `notify` may unwatch its own watch, but no other.
 */
struct service_watch {
    unsigned events;
    void (*notify)(struct service_watch *watch, enum service_event event);
    struct service_watch *prev, *next;
};

void service_watch(struct service *service, struct service_watch *watch);
void service_unwatch(struct service *service, struct service_watch *watch);
