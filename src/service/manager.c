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
    struct totals totals = admission_totals(manager->service->admission);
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
    struct totals totals = admission_totals(manager->service->admission);
    if (totals.running != manager->running || totals.queued != manager->queued)
        notify(manager, "");
    else if (totals_are_idle(&totals)) {
        ev_timer_stop(ev, timer);
        service_watch(manager->service, &manager->busy);
    }
}

static void on_busy(struct service_watch *watch, enum service_event event UNUSED)
{
    struct manager *manager = CONTAINER_OF(watch, struct manager, busy);
    service_unwatch(manager->service, watch);
    ev_timer_again(manager->service->loop.ev, &manager->status_timer);
}

static void on_change(struct service_watch *watch, enum service_event event)
{
    struct manager *manager = CONTAINER_OF(watch, struct manager, changes);
    if (event == SERVICE_RELOADING) {
        sd_notifyf(false, "RELOADING=1\nMONOTONIC_USEC=%" PRId64, clock_now() / MICROSECOND);
    } else if (event == SERVICE_RELOADED) {
        notify(manager, "READY=1\n");
    } else {
        nanos longest = manager->service->config->timeouts.drain + TIME_TO_EXIT;
        notify(manager, "STOPPING=1\n");
        sd_notifyf(false, "EXTEND_TIMEOUT_USEC=%" PRId64, longest / MICROSECOND);
    }
}

static void on_watchdog_due(struct ev_loop *ev UNUSED, ev_timer *timer, int events UNUSED)
{
    static struct log_throttle throttle;
    struct manager *manager = CONTAINER_OF(timer, struct manager, watchdog_timer);
    if (workers_is_responsive(manager->service->workers))
        sd_notify(false, "WATCHDOG=1");
    else
        log_throttled(&throttle, LOG_ERR, "a worker is stuck; not feeding the watchdog");
}

void manager_start(struct manager *manager, struct service *service)
{
    *manager = (struct manager){
        .service = service,
        .busy = {SERVICE_BUSY, .notify = on_busy},
        .changes = {SERVICE_RELOADING | SERVICE_RELOADED | SERVICE_STOPPING, .notify = on_change},
    };
    if (!getenv("NOTIFY_SOCKET"))
        return;

    ev_timer_init(&manager->status_timer, on_status_due, 0, to_seconds(STATUS_INTERVAL));
    service_watch(service, &manager->busy);
    service_watch(service, &manager->changes);

    uint64_t period = 0;
    if (sd_watchdog_enabled(false, &period) > 0) {
        double interval =
            (double)period * to_seconds(MICROSECOND) / (double)CHECKS_PER_WATCHDOG_PERIOD;
        ev_timer_init(&manager->watchdog_timer, on_watchdog_due, 0, interval);
        ev_timer_start(service->loop.ev, &manager->watchdog_timer);
    }
    notify(manager, "READY=1\n");
}

void manager_stop(struct manager *manager)
{
    struct ev_loop *ev = manager->service->loop.ev;
    ev_timer_stop(ev, &manager->status_timer);
    ev_timer_stop(ev, &manager->watchdog_timer);
    service_unwatch(manager->service, &manager->busy);
}
