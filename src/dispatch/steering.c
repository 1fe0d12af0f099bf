/* Changes from outside: the operator's and the fleet's. The rare ones may visit every host. */
#include "dispatch/dispatcher.h"

#include <utlist.h>

static void reconsider_all(struct dispatcher *dispatcher, nanos now)
{
    for (struct host *host = dispatcher->hosts.by_name; host; host = host->hh.next) {
        dispatcher_promote_dials(dispatcher, host, now);
        dispatcher_place(dispatcher, host->gate, now);
    }
    dispatcher_advance(dispatcher, now);
}

/* Takes every call out of its line, and returns them as one list. */
static struct call *empty_lines(struct dispatcher *dispatcher, nanos now)
{
    struct call *calls = NULL;
    for (struct host *host = dispatcher->hosts.by_name; host; host = host->hh.next) {
        DL_CONCAT(calls, host->dial_line);
        host->dial_line = NULL;
        struct call *gates_calls = gate_empty_lines(host->gate);
        DL_CONCAT(calls, gates_calls);
        dispatcher_place(dispatcher, host->gate, now);
    }
    return calls;
}

bool dispatcher_configure(struct dispatcher *dispatcher, const struct dispatcher_settings *settings,
                          nanos now)
{
    if (settings->max_requests == 0)
        return false;
    dispatcher->totals.max_requests = settings->max_requests;
    dispatcher->totals.max_queued = settings->max_queued;
    dispatcher->max_pause = settings->max_pause;

    /* A host may change its gate or lose its limits, so its calls line up again. */
    struct call *calls = empty_lines(dispatcher, now);
    hosts_configure(&dispatcher->hosts, settings->policies, now);
    dispatcher_line_up(dispatcher, calls, now);
    reconsider_all(dispatcher, now);
    return true;
}

static struct gate *gate_to_steer(struct dispatcher *dispatcher, const char *host_name, nanos now)
{
    struct host *host = hosts_get(&dispatcher->hosts, host_name, now);
    if (!host)
        return NULL;
    host->steered = true;
    return host->gate;
}

bool dispatcher_pause(struct dispatcher *dispatcher, const char *host_name, nanos now)
{
    if (!host_name) {
        dispatcher->totals.paused = true;
        return true;
    }
    struct gate *gate = gate_to_steer(dispatcher, host_name, now);
    if (!gate)
        return false;
    gate->paused = true;
    dispatcher_place(dispatcher, gate, now);
    return true;
}

void dispatcher_resume(struct dispatcher *dispatcher, const char *host_name, nanos now)
{
    if (host_name) {
        /* Not a mere look-up: the host may be new, and its group paused. */
        struct host *host = hosts_get(&dispatcher->hosts, host_name, now);
        if (!host)
            return;
        host->gate->paused = false;
        hosts_put(&dispatcher->hosts, host, now);
    } else {
        dispatcher->totals.paused = false;
        for (struct host *host = dispatcher->hosts.by_name; host; host = host->hh.next)
            host->gate->paused = false;
    }
    reconsider_all(dispatcher, now);
}

bool dispatcher_set_limit(struct dispatcher *dispatcher, const char *host_name, unsigned limit,
                          nanos now)
{
    if (limit == 0)
        return false;
    if (host_name) {
        struct gate *gate = gate_to_steer(dispatcher, host_name, now);
        if (!gate)
            return false;
        gate_set_limit(gate, limit);
    } else {
        dispatcher->totals.max_requests = limit;
    }
    reconsider_all(dispatcher, now);
    return true;
}

void dispatcher_set_fleet(struct dispatcher *dispatcher, struct fleet_status status, nanos now)
{
    bool is_new_state = status.state != dispatcher->totals.fleet.state;
    dispatcher->totals.fleet = status;
    dispatcher->hosts.fleet = &dispatcher->totals.fleet;
    if (is_new_state)
        reconsider_all(dispatcher, now);
}

bool dispatcher_take_changed(struct dispatcher *dispatcher, struct gate_name *name)
{
    struct gate *gate = dispatcher->hosts.changed;
    if (!gate)
        return false;
    hosts_mark_changed(&dispatcher->hosts, gate, false);
    *name = (struct gate_name){.is_group = gate->is_group};
    memcpy(name->text, gate->name, strnlen(gate->name, sizeof name->text - 1));
    return true;
}

static struct gate *find_shared(struct dispatcher *dispatcher, const struct gate_name *name)
{
    struct gate *gate = hosts_find_gate(&dispatcher->hosts, name->text, name->is_group);
    return gate && gate->hosts && gate->share.fleet ? gate : NULL;
}

struct claim dispatcher_claim(struct dispatcher *dispatcher, const struct gate_name *name,
                              nanos now)
{
    struct gate *gate = find_shared(dispatcher, name);
    if (!gate)
        return (struct claim){0};
    struct claim claim = share_claim(gate, &dispatcher->totals, now);
    dispatcher_place(dispatcher, gate, now);
    hosts_mark_changed(&dispatcher->hosts, gate, false);
    dispatcher_advance(dispatcher, now);
    return claim;
}

void dispatcher_grant(struct dispatcher *dispatcher, const struct gate_name *name,
                      const struct grant *grant, nanos now)
{
    struct gate *gate = find_shared(dispatcher, name);
    if (!gate)
        return;
    share_grant(gate, grant, now);
    dispatcher_place(dispatcher, gate, now);
    dispatcher_advance(dispatcher, now);
}
