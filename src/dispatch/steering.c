#include "dispatch/steering.h"

#include "dispatch/dials.h"
#include "dispatch/drawing.h"
#include "dispatch/promotion.h"
#include "dispatch/records.h"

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
        for (struct call *call = host->queued_calls; call; call = call->host_next) {
            if (call->ask.kind != CALL_DIAL && call->place != PLACE_DELAY) {
                dispatcher_leave_place(dispatcher, call);
                DL_APPEND(calls, call);
            }
            drawing_let_go(dispatcher, call);
        }
        dispatcher_place(dispatcher, host->gate);
    }
    return calls;
}

static int by_serial(const struct call *a, const struct call *b)
{
    return a->serial < b->serial ? -1 : 1;
}

/* A host takes its running calls to its new gate, and all that it owed at the former. */
static void on_move(struct hosts *hosts, struct host *host, struct gate *to)
{
    struct dispatcher *dispatcher = CONTAINER_OF(hosts, struct dispatcher, hosts);
    struct gate *from = host->gate;
    for (struct call *call = host->running_calls; call; call = call->host_next) {
        drawing_end(dispatcher, call, NULL);
        drawing_let_go(dispatcher, call);
        from->running -= call_holds_slot(call);
        to->running += call_holds_slot(call);
    }
    to->paused |= from->paused;

    const struct provenance own = {.now = dispatcher->now};
    records_repeat(from, NEWS_FOR_NEW_GATE, dispatcher->now);
    json_t *records = records_take(from, NEWS_FOR_NEW_GATE, SIZE_MAX, 0);
    for (size_t i = 0; i < json_array_size(records); i++)
        records_merge(dispatcher, to, json_array_get(records, i), &own);
    json_decref(records);
    records_repeat(to, NEWS_FOR_FILE, dispatcher->now);
    records_repeat(to, NEWS_FOR_FLEET, dispatcher->now);
    gate_mark(&hosts->unsaved, &to->unsaved, records_have_news(to, NEWS_FOR_FILE));
}

bool dispatcher_configure(struct dispatcher *dispatcher, const struct dispatcher_settings *settings)
{
    if (settings->max_requests == 0)
        return false;
    dispatcher->totals.max_requests = settings->max_requests;
    dispatcher->totals.max_queued = settings->max_queued;
    dispatcher->dial_window = settings->dial_window;

    /* A host may change its gate or lose its limits, so its calls line up again. */
    struct call *calls = empty_lines(dispatcher);
    hosts_configure(&dispatcher->hosts, settings->policies, on_move, dispatcher->now);
    DL_SORT(calls, by_serial);
    while (calls) {
        struct call *call = calls;
        DL_DELETE(calls, call);
        dispatcher_line_up(dispatcher, call);
    }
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
