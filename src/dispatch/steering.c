#include "dispatch/steering.h"

#include "dispatch/dials.h"
#include "dispatch/promotion.h"

#include <utlist.h>

static void reconsider_all(struct dispatcher *dispatcher)
{
    for (struct host *host = dispatcher->hosts.by_name; host; host = host->hh.next) {
        dials_promote(dispatcher, host);
        dispatcher_place(dispatcher, host->gate);
    }
    dispatcher_advance(dispatcher);
}

/* Takes every call out of its line, and returns them as one list. */
static struct call *empty_lines(struct dispatcher *dispatcher)
{
    struct call *calls = NULL;
    for (struct host *host = dispatcher->hosts.by_name; host; host = host->hh.next) {
        struct call *gates_calls = gate_empty_lines(host->gate);
        DL_CONCAT(calls, gates_calls);
        dispatcher_place(dispatcher, host->gate);
    }
    return calls;
}

bool dispatcher_configure(struct dispatcher *dispatcher, const struct dispatcher_settings *settings)
{
    if (settings->max_requests == 0)
        return false;
    dispatcher->totals.max_requests = settings->max_requests;
    dispatcher->totals.max_queued = settings->max_queued;
    dispatcher->dial_window = settings->dial_window;
    dispatcher->max_pause = settings->max_pause;

    /* A host may change its gate or lose its limits, so its calls line up again. */
    struct call *calls = empty_lines(dispatcher);
    hosts_configure(&dispatcher->hosts, settings->policies, dispatcher->now);
    dispatcher_line_up(dispatcher, calls);
    reconsider_all(dispatcher);
    return true;
}

static struct gate *gate_to_steer(struct dispatcher *dispatcher, const char *host_name)
{
    struct host *host = hosts_get(&dispatcher->hosts, host_name, dispatcher->now);
    if (!host)
        return NULL;
    host->steered = true;
    return host->gate;
}

bool dispatcher_pause(struct dispatcher *dispatcher, const char *host_name)
{
    if (!host_name) {
        dispatcher->totals.paused = true;
        return true;
    }
    struct gate *gate = gate_to_steer(dispatcher, host_name);
    if (!gate)
        return false;
    gate->paused = true;
    dispatcher_place(dispatcher, gate);
    return true;
}

void dispatcher_resume(struct dispatcher *dispatcher, const char *host_name)
{
    if (host_name) {
        /* Not a mere look-up: the host may be new, and its group paused. */
        struct host *host = hosts_get(&dispatcher->hosts, host_name, dispatcher->now);
        if (!host)
            return;
        host->gate->paused = false;
        hosts_put(&dispatcher->hosts, host, dispatcher->now);
    } else {
        dispatcher->totals.paused = false;
        for (struct host *host = dispatcher->hosts.by_name; host; host = host->hh.next)
            host->gate->paused = false;
    }
    reconsider_all(dispatcher);
}

bool dispatcher_set_limit(struct dispatcher *dispatcher, const char *host_name, unsigned limit)
{
    if (limit == 0)
        return false;
    if (host_name) {
        struct gate *gate = gate_to_steer(dispatcher, host_name);
        if (!gate)
            return false;
        gate_set_limit(gate, limit);
    } else {
        dispatcher->totals.max_requests = limit;
    }
    reconsider_all(dispatcher);
    return true;
}

void dispatcher_set_fleet(struct dispatcher *dispatcher, struct fleet_status status)
{
    bool is_new_state = status.state != dispatcher->totals.fleet.state;
    dispatcher->totals.fleet = status;
    dispatcher->hosts.fleet = &dispatcher->totals.fleet;
    if (is_new_state)
        reconsider_all(dispatcher);
}

bool dispatcher_has_seen(struct dispatcher *dispatcher, const char *host_name)
{
    const struct host *host = hosts_find(&dispatcher->hosts, host_name);
    return host && (host->history.finished || host->running_calls || host->queued_calls);
}
