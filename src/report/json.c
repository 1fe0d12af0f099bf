/* /status and `status --json`. */
#include "report/view.h"

#include "report/access_log.h"
#include "report/cell.h"
#include "report/counters.h"

#include <jansson.h>

enum {
    /* Enough digits for the milliseconds of a month. */
    DUMP_FLAGS = JSON_COMPACT | JSON_REAL_PRECISION(10),
    /* Holds any one object: each has at most two strings from outside. */
    OBJECT_SIZE = 4 * sizeof(struct cell) + 1024,
};

static json_t *string_or_null(const char *text)
{
    return text ? json_string(cell_text(text).text) : json_null();
}

static double rounded_seconds(nanos duration)
{
    return to_seconds(duration - duration % MILLISECOND);
}

/* clang-format off */

static json_t *describe_totals(const struct totals *totals)
{
    struct tally total = counters_total();
    return json_pack("{si si si si si sb sI sI sI sI sI sI}",
        "running", totals->running,
        "queued", totals->queued,
        "unlimited", totals->unlimited,
        "max_requests", totals->max_requests,
        "max_queued", totals->max_queued,
        "paused", totals->paused,
        "finished", (json_int_t)total.calls,
        "errors", (json_int_t)total.errors,
        "workers", (json_int_t)report_gauge_value(GAUGE_WORKERS),
        "clients", (json_int_t)report_gauge_value(GAUGE_CLIENTS),
        "tunnels", (json_int_t)report_gauge_value(GAUGE_TUNNELS),
        "access_log_dropped", (json_int_t)access_log_dropped());
}

static json_t *describe_fleet(const struct fleet_status *fleet)
{
    return json_pack("{ss si si si}",
        "state", fleet_state_names[fleet->state],
        "members", fleet->members,
        "running", fleet->running,
        "queued", fleet->queued);
}

static json_t *describe_member(const struct fleet_member *member)
{
    return json_pack("{so si si}",
        "name", string_or_null(member->name),
        "running", member->running,
        "queued", member->queued);
}

static json_t *describe_host(const struct host_snapshot *host)
{
    return json_pack("{so si si si sb so so sf ss sf sb sb sI sI sI si sf so* so* so*}",
        "host", string_or_null(host->name),
        "running", host->running,
        "queued", host->queued,
        "limit", host->limit,
        "unlimited", host->unlimited,
        "group", string_or_null(host->group),
        "rate", host->interval ? json_real(1 / to_seconds(host->interval)) : json_null(),
        "oldest_wait", rounded_seconds(host->oldest_wait),
        "held_by", holds[host->hold].name,
        "held_for", rounded_seconds(host->hold_left),
        "paused", host->paused,
        "exact", !host->estimated,
        "finished", (json_int_t)host->finished,
        "errors", (json_int_t)host->errors,
        "refusals", (json_int_t)host->refusals,
        "peak", host->peak,
        "longest_wait", rounded_seconds(host->longest_wait),
        "shared", host->shared ? json_true() : NULL,
        "fleet_running", host->knows_fleet ? json_integer(host->fleet_running) : NULL,
        "fleet_queued", host->knows_fleet ? json_integer(host->fleet_queued) : NULL);
}

static json_t *describe_call(const struct call_snapshot *call)
{
    char client[ENDPOINT_TEXT_SIZE];
    return json_pack("{so ss ss so ss? sf sb}",
        "host", string_or_null(call->host),
        "state", view_call_state(call),
        "kind", view_call_kind(call),
        "method", string_or_null(call->method),
        "client", call->client.port ? endpoint_format(&call->client, client) : NULL,
        "age", rounded_seconds(call->age),
        "unlimited", call->unlimited);
}

/* clang-format on */

/* Takes over `object`, which may be NULL after a failure. */
static bool print_object(FILE *out, const char *before, json_t *object, size_t flags)
{
    char text[OBJECT_SIZE];
    size_t length = json_dumpb(object, text, sizeof text, DUMP_FLAGS | flags);
    json_decref(object);
    if (length == 0 || length > sizeof text)
        return false;
    fputs(before, out);
    fwrite(text, 1, length, out);
    return true;
}

static bool print_fleet(FILE *out, const struct snapshot *snapshot)
{
    bool ok =
        print_object(out, ",\"fleet\":{", describe_fleet(&snapshot->totals.fleet), JSON_EMBED);
    fputs(",\"daemons\":[", out);
    for (size_t i = 0; ok && i < snapshot->member_count; i++)
        ok = print_object(out, i ? "," : "", describe_member(&snapshot->members[i]), 0);
    fputs("]}", out);
    return ok;
}

/* One object at a time: a tree of 10,000 hosts would take many times the memory of its text. */
bool view_json(FILE *out, const struct snapshot *snapshot, bool with_calls)
{
    bool ok = print_object(out, "{", describe_totals(&snapshot->totals), JSON_EMBED);
    if (snapshot->totals.fleet.state != FLEET_NONE)
        ok = ok && print_fleet(out, snapshot);
    fputs(",\"hosts\":[", out);
    for (size_t i = 0; ok && i < snapshot->host_count; i++)
        ok = print_object(out, i ? "," : "", describe_host(&snapshot->hosts[i]), 0);
    if (with_calls)
        fputs("],\"calls\":[", out);
    for (size_t i = 0; ok && i < snapshot->call_count; i++)
        ok = print_object(out, i ? "," : "", describe_call(&snapshot->calls[i]), 0);
    fputs("]}\n", out);
    return ok;
}
