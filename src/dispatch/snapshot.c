#include "dispatch/dispatcher.h"

#include <utlist.h>

#define TROUBLE_MEMORY (300 * SECOND)

enum {
    QUOTAS_LISTED = 8,         /* for each host */
    CREDENTIALS_EXAMINED = 64, /* the last used; each of the rest counts as one left out */
};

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

static bool may_have_quotas(const struct host *host)
{
    return host->gate->credentials || allowances_find(&host->gate->allowances, &quota_kind);
}

static size_t room_for_quotas(const struct dispatcher *dispatcher)
{
    size_t room = 0;
    if (!dispatcher->hosts.has_quotas && !dispatcher->hosts.credentials.by_key)
        return 0;
    for (const struct host *host = dispatcher->hosts.by_name; host; host = host->hh.next)
        room += may_have_quotas(host) ? QUOTAS_LISTED : 0;
    return room;
}

size_t dispatcher_snapshot_size(const struct dispatcher *dispatcher, bool with_calls)
{
    return sizeof(struct snapshot) + room_for_quotas(dispatcher) * sizeof(struct quota_snapshot) +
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
    if (oldest->place == PLACE_PARKED)
        return oldest->parked_at->verdict;
    if (oldest->place == PLACE_DELAY)
        return (struct verdict){HOLD_RETRY_DELAY, oldest->node.key};
    return (struct verdict){HOLD_DIAL_WINDOW, NEVER};
}

enum hold dispatcher_explain(const struct dispatcher *dispatcher, const struct call *call)
{
    return explain(&dispatcher->totals, call->host, dispatcher->now).hold;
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
    nanos troubled_at = host->history.troubled_at;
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
        .had_trouble = troubled_at && now - troubled_at < TROUBLE_MEMORY,
        .hold = verdict.hold,
        .hold_left = verdict.until == NEVER ? 0 : verdict.until - now,
        .oldest_wait = host->queued_calls ? now - host->queued_calls->since : 0,
        .longest_wait = host->longest_wait,
        .peak = host->peak,
        .interval = gate->interval,
        .history = host->history,
        .sharing = !gate->share                          ? SHARING_NONE
                   : now < gate->share->grant.expires_at ? SHARING_HEARD
                                                         : SHARING_UNHEARD,
        .fleet_running = gate->share ? gate->share->grant.running : 0,
        .fleet_queued = gate->share ? gate->share->grant.queued : 0,
    };
}

static double share_left(const struct quota_snapshot *quota)
{
    return quota->paused_for ? -1
           : quota->size > 0 ? quota->level / quota->size
                             : quota->level >= 1;
}

static void list_quota(struct host_snapshot *host, const struct quota_snapshot *quota)
{
    size_t place = host->quota_count;
    if (place < QUOTAS_LISTED)
        host->quota_count++;
    else
        host->quotas_left_out++;
    for (; place > 0 && share_left(&host->quotas[place - 1]) > share_left(quota); place--)
        if (place < QUOTAS_LISTED)
            host->quotas[place] = host->quotas[place - 1];
    if (place < QUOTAS_LISTED)
        host->quotas[place] = *quota;
}

/* A pause is shown with the quotas that it holds, or else by itself. */
static void list_scope(struct host_snapshot *host, const struct scope *scope, nanos now)
{
    const struct credential *credential = scope->credential;
    struct quota_snapshot shown[MOST_SHOWN];
    size_t count = allowances_show(&scope->allowances, shown, now);
    nanos own = allowances_resume_at(&scope->allowances);
    nanos resume_at = MAX(own, allowances_resume_at(&credential->own.allowances));
    if (!count && own > now && (scope != &credential->own || !credential->buckets))
        shown[count++] = (struct quota_snapshot){.unit = "requests", .announced = true};
    for (size_t i = 0; i < count; i++) {
        shown[i].credential = credential->number;
        shown[i].paused_for = MAX(0, resume_at - now);
        memcpy(shown[i].bucket, scope->name, sizeof shown[i].bucket);
        list_quota(host, &shown[i]);
    }
}

static void list_quotas(struct host_snapshot *host, const struct gate *gate, nanos now)
{
    struct quota_snapshot shown[MOST_SHOWN];
    for (size_t i = 0, count = allowances_show(&gate->allowances, shown, now); i < count; i++)
        list_quota(host, &shown[i]);
    unsigned examined = 0;
    for (const struct credential *each = gate->credentials; each && examined < CREDENTIALS_EXAMINED;
         each = each->next, examined++) {
        list_scope(host, &each->own, now);
        for (const struct scope *bucket = each->buckets; bucket; bucket = bucket->next)
            list_scope(host, bucket, now);
    }
    host->quotas_left_out += gate->credential_count - examined;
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
    struct quota_snapshot *quotas = (void *)(calls + count_calls(&dispatcher->totals, with_calls));
    struct fleet_member *members = (void *)(quotas + room_for_quotas(dispatcher));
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
        if (may_have_quotas(host)) {
            copy->quotas = quotas;
            quotas += QUOTAS_LISTED;
            list_quotas(copy, host->gate, now);
        }
        if (with_calls) {
            copy_calls(block, host->running_calls, copy->name, now);
            copy_calls(block, host->queued_calls, copy->name, now);
        }
    }
}
