#include "dispatch/dispatcher.h"

#include <utlist.h>

const struct hold_info holds[HOLD_COUNT] = {
#define X(constant, name, words) {name, words},
    HOLDS(X)
#undef X
};

const char *const fleet_state_names[] = {
    [FLEET_NONE] = "none",
    [FLEET_CONNECTING] = "connecting",
    [FLEET_CONNECTED] = "connected",
    [FLEET_DEGRADED] = "degraded",
};

static size_t count_calls(const struct totals *totals, bool with_calls)
{
    return with_calls ? (size_t)totals->running + totals->queued + totals->dialling : 0;
}

size_t dispatcher_snapshot_size(const struct dispatcher *dispatcher, bool with_calls)
{
    return sizeof(struct snapshot) +
           HASH_COUNT(dispatcher->hosts.by_name) * sizeof(struct host_snapshot) +
           count_calls(&dispatcher->totals, with_calls) * sizeof(struct call_snapshot) +
           dispatcher->member_count * sizeof(struct fleet_member) + dispatcher->hosts.name_bytes;
}

static struct verdict explain(const struct totals *totals, const struct host *host, nanos now)
{
    struct verdict verdict = gate_verdict(host->gate, now);
    const struct call *oldest = host->queued_calls;
    if (verdict.hold == HOLD_PAUSED || verdict.hold == HOLD_BACK_OFF)
        return verdict;
    if (!oldest)
        return (struct verdict){HOLD_NONE, NEVER};
    if (totals->paused)
        return (struct verdict){HOLD_PAUSED, NEVER};
    if (host->gate->waiting)
        return verdict.hold == HOLD_NONE ? (struct verdict){HOLD_GLOBAL_LIMIT, NEVER} : verdict;
    if (oldest->place == PLACE_DELAY)
        return (struct verdict){HOLD_RETRY_DELAY, oldest->delay.key};
    return (struct verdict){HOLD_DIAL_WINDOW, NEVER};
}

static const char *copy_name(char **space, const char *name)
{
    char *copy = *space;
    *space = stpcpy(copy, name) + 1;
    return copy;
}

static struct host_snapshot copy_host(const struct totals *totals, const struct host *host,
                                      char **names, nanos now)
{
    const struct gate *gate = host->gate;
    struct verdict verdict = explain(totals, host, now);
    const char *group = gate->is_group ? copy_name(names, gate->name) : NULL;
    return (struct host_snapshot){
        .name = copy_name(names, host->name),
        .group = group,
        .running = host->running,
        .queued = host->queued,
        .limit = gate_limit(gate),
        .unlimited = host->unlimited,
        .estimated = host->estimated,
        .paused = gate->paused,
        .hold = verdict.hold,
        .hold_left = verdict.until == NEVER ? 0 : verdict.until - now,
        .oldest_wait = host->queued_calls ? now - host->queued_calls->since : 0,
        .longest_wait = host->longest_wait,
        .peak = host->peak,
        .interval = gate->interval,
        .history = host->history,
        .shared = gate->share.fleet != NULL,
        .knows_fleet = gate->share.fleet && now < gate->share.grant.expires_at,
        .fleet_running = gate->share.grant.running,
        .fleet_queued = gate->share.grant.queued,
    };
}

static void copy_calls(struct snapshot *snapshot, const struct call *calls, const char *host,
                       nanos now)
{
    const struct call *call;
    DL_FOREACH2 (calls, call, host_next) {
        struct call_snapshot *copy = &snapshot->calls[snapshot->call_count++];
        *copy = (struct call_snapshot){
            .host = host,
            .age = now - call->since,
            .kind = call->ask.kind,
            .state = call->state,
            .unlimited = call->is_exempt,
        };
        if (call->client)
            copy->client = *call->client;
        if (call->method)
            memcpy(copy->method, call->method, strnlen(call->method, sizeof copy->method - 1));
    }
}

void dispatcher_snapshot(const struct dispatcher *dispatcher, struct snapshot *block,
                         bool with_calls)
{
    nanos now = dispatcher->now;
    struct host_snapshot *hosts = (void *)(block + 1);
    struct call_snapshot *calls = (void *)(hosts + HASH_COUNT(dispatcher->hosts.by_name));
    struct fleet_member *members = (void *)(calls + count_calls(&dispatcher->totals, with_calls));
    char *names = (void *)(members + dispatcher->member_count);
    *block = (struct snapshot){
        .totals = dispatcher->totals,
        .hosts = hosts,
        .calls = calls,
        .members = members,
    };

    for (; block->member_count < dispatcher->member_count; block->member_count++)
        members[block->member_count] = dispatcher->members[block->member_count];

    for (const struct host *host = dispatcher->hosts.by_name; host; host = host->hh.next) {
        struct host_snapshot *copy = &hosts[block->host_count++];
        *copy = copy_host(&dispatcher->totals, host, &names, now);
        if (with_calls) {
            copy_calls(block, host->running_calls, copy->name, now);
            copy_calls(block, host->queued_calls, copy->name, now);
        }
    }
}

void snapshot_free(struct snapshot *snapshot)
{
    free(snapshot);
}
