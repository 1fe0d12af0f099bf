#include "service/idle_exit.h"

#include "base/log.h"
#include "report/record.h"

/*
 * A client that has just been accepted has no call yet. So before stopping, no one new is accepted
 * for this long; if a call turns up meanwhile, the service carries on. Stopping at once would
 * serve that call too, but only within timeouts.drain, and with all later clients kept waiting.
 */
#define LAST_CHANCE (200 * MILLISECOND)

static nanos idle_for(struct service *service)
{
    struct totals totals = admission_totals(service->admission);
    if (!totals_are_idle(&totals) || report_gauge_value(GAUGE_TUNNELS) > 0)
        return 0;
    return clock_now() - MAX(totals.idle_since, report_gauge_emptied_at(GAUGE_TUNNELS));
}

static void hold_clients(struct idle_exit *idle, bool held)
{
    idle->is_holding_clients = held;
    listeners_hold(&idle->service->listeners, held);
}

/* Looks again at the earliest moment at which the time could be up, so traffic costs nothing. */
static void consider(struct idle_exit *idle)
{
    struct loop *loop = &idle->service->loop;
    nanos limit = idle->service->config->exit_on_idle;
    nanos left = limit - idle_for(idle->service);

    if (limit == 0 || service_is_stopping(idle->service)) {
        hold_clients(idle, false);
        ev_timer_stop(loop->ev, &idle->timer);
    } else if (left > 0) {
        hold_clients(idle, false);
        loop_set_timer(loop, &idle->timer, MAX(left, LAST_CHANCE));
    } else if (!idle->is_holding_clients) {
        hold_clients(idle, true);
        loop_set_timer(loop, &idle->timer, LAST_CHANCE);
    } else {
        log_line(LOG_INFO, "stopping: idle for %g s (exit_on_idle)", to_seconds(limit));
        service_stop(idle->service);
    }
}

static void on_timer(struct ev_loop *ev UNUSED, ev_timer *timer, int events UNUSED)
{
    consider(CONTAINER_OF(timer, struct idle_exit, timer));
}

static void on_reloaded(struct service_watch *watch, enum service_event event UNUSED)
{
    struct idle_exit *idle = CONTAINER_OF(watch, struct idle_exit, reloaded);
    hold_clients(idle, false);
    consider(idle);
}

void idle_exit_start(struct idle_exit *idle, struct service *service)
{
    *idle = (struct idle_exit){
        .service = service,
        .reloaded = {SERVICE_RELOADED, .notify = on_reloaded},
    };
    ev_init(&idle->timer, on_timer);
    service_watch(service, &idle->reloaded);
    /* Not before the first turn of the loop: the client that woke the daemon comes first. */
    if (service->config->exit_on_idle > 0)
        loop_set_timer(&service->loop, &idle->timer, LAST_CHANCE);
}
