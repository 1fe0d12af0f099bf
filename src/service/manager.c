#include "service/manager.h"

#include "base/log.h"

#include <inttypes.h>
#include <stdlib.h>
#include <systemd/sd-daemon.h>

#define MICROSECOND (MILLISECOND / 1000)
#define STATUS_INTERVAL (500 * MILLISECOND)
#define TIME_TO_EXIT (10 * SECOND) /* asked for on top of timeouts.drain */

enum {
    CHECKS_PER_WATCHDOG_PERIOD = 4 /* so that one late answer from a worker is not fatal */
};

/* Sends `assignments`, each ending with a newline, together with the status line. */
static void notify(struct manager *manager, const char *assignments)
{
    struct totals totals = admission_totals(service_admission(manager->service));
    manager->running = totals.running;
    manager->queued = totals.queued;
    sd_notifyf(false, "%sSTATUS=%s%u running, %u queued", assignments,
               service_is_stopping(manager->service) ? "Stopping: " : "", totals.running,
               totals.queued);
}

/* The counts are sampled while there are calls; at rest, the first call restarts the sampling. */
static void on_status_due(struct ev_loop *ev, ev_timer *timer, int events UNUSED)
{
    struct manager *manager = CONTAINER_OF(timer, struct manager, status_timer);
    struct totals totals = admission_totals(service_admission(manager->service));
    if (totals.running != manager->running || totals.queued != manager->queued)
        notify(manager, "");
    else if (totals_are_idle(&totals)) {
        ev_timer_stop(ev, timer);
        service_watch(manager->service, &manager->busy);
    }
}

static void on_busy(struct service_watch *watch)
{
    struct manager *manager = CONTAINER_OF(watch, struct manager, busy);
    service_unwatch(manager->service, watch);
    ev_timer_again(service_loop(manager->service)->ev, &manager->status_timer);
}

static void on_reloading(struct service_watch *watch UNUSED)
{
    sd_notifyf(false, "RELOADING=1\nMONOTONIC_USEC=%" PRId64, clock_now() / MICROSECOND);
}

static void on_reloaded(struct service_watch *watch)
{
    notify(CONTAINER_OF(watch, struct manager, reloaded), "READY=1\n");
}

static void on_stopping(struct service_watch *watch)
{
    struct manager *manager = CONTAINER_OF(watch, struct manager, stopping);
    nanos longest = service_config(manager->service)->timeouts.drain + TIME_TO_EXIT;
    notify(manager, "STOPPING=1\n");
    sd_notifyf(false, "EXTEND_TIMEOUT_USEC=%" PRId64, longest / MICROSECOND);
}

static void on_watchdog_due(struct ev_loop *ev UNUSED, ev_timer *timer, int events UNUSED)
{
    static struct log_throttle throttle;
    struct manager *manager = CONTAINER_OF(timer, struct manager, watchdog_timer);
    if (workers_is_responsive(service_workers(manager->service)))
        sd_notify(false, "WATCHDOG=1");
    else
        log_throttled(&throttle, LOG_ERR, "a worker is stuck; not feeding the watchdog");
}

void manager_start(struct manager *manager, struct service *service)
{
    *manager = (struct manager){
        .service = service,
        .busy = {.event = SERVICE_BUSY, .notify = on_busy},
        .reloading = {.event = SERVICE_RELOADING, .notify = on_reloading},
        .reloaded = {.event = SERVICE_RELOADED, .notify = on_reloaded},
        .stopping = {.event = SERVICE_STOPPING, .notify = on_stopping},
    };
    if (!getenv("NOTIFY_SOCKET"))
        return;

    ev_timer_init(&manager->status_timer, on_status_due, 0, to_seconds(STATUS_INTERVAL));
    service_watch(service, &manager->busy);
    service_watch(service, &manager->reloading);
    service_watch(service, &manager->reloaded);
    service_watch(service, &manager->stopping);

    uint64_t period = 0;
    if (sd_watchdog_enabled(false, &period) > 0) {
        double interval =
            (double)period * to_seconds(MICROSECOND) / (double)CHECKS_PER_WATCHDOG_PERIOD;
        ev_timer_init(&manager->watchdog_timer, on_watchdog_due, 0, interval);
        ev_timer_start(service_loop(service)->ev, &manager->watchdog_timer);
    }
    notify(manager, "READY=1\n");
}

void manager_stop(struct manager *manager)
{
    struct ev_loop *ev = service_loop(manager->service)->ev;
    ev_timer_stop(ev, &manager->status_timer);
    ev_timer_stop(ev, &manager->watchdog_timer);
    service_unwatch(manager->service, &manager->busy);
    service_unwatch(manager->service, &manager->reloading);
    service_unwatch(manager->service, &manager->reloaded);
    service_unwatch(manager->service, &manager->stopping);
}
