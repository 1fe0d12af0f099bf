/* /status and `status --json`. */
#include "report/view.h"

#include "report/access_log.h"
#include "report/multiplexed.h"
#include "report/words.h"

#include <jansson.h>
#include <math.h>

enum {
    /* Enough digits for the milliseconds of a month. */
    DUMP_FLAGS = JSON_COMPACT | JSON_REAL_PRECISION(10),
};

static json_t *string_or_null(const char *text)
{
    return text ? json_string(cell_text(text).text) : json_null();
}

static double rounded_seconds(nanos duration)
{
    return to_seconds(duration - duration % MILLISECOND);
}

struct json_member {
    const char *key;
    json_t *value;
};

/* Takes over the values, and returns how many it has set. Those that are NULL it removes. */
static size_t set_members(json_t *object, const struct json_member *members, size_t count)
{
    size_t set = 0;
    for (const struct json_member *member = members; member < members + count; member++) {
        if (json_object_set_new_nocheck(object, member->key, member->value) == 0)
            set++;
        else
            json_object_del(object, member->key);
    }
    return set;
}

/* clang-format off */

static json_t *describe_totals(const struct totals *totals)
{
    struct call_counts total = counters_total();
    return json_pack("{si si si si si sb sI sI sI sI sI sI sI sI}",
        "running", totals->running,
        "queued", totals->queued,
        "unlimited", totals->unlimited,
        "max_requests", totals->max_requests,
        "max_queued", totals->max_queued,
        "paused", totals->paused,
        "finished", (json_int_t)total.calls,
        "errors", (json_int_t)total.errors,
        "refused", (json_int_t)total.refusals,
        "gave_up", (json_int_t)total.gave_up,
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

static json_t *describe_quota(const struct quota_snapshot *quota)
{
    return json_pack("{ss ss so so sb sf sf sf sf}",
        "name", words_quota(quota).text,
        "unit", quota->unit,
        "bucket", string_or_null(quota->bucket[0] ? quota->bucket : NULL),
        "credential", quota->credential ? json_integer(quota->credential) : json_null(),
        "announced", quota->announced,
        "level", floor(quota->level),
        "size", quota->size,
        "reset", rounded_seconds(quota->reset),
        "paused_for", rounded_seconds(quota->paused_for));
}

static json_t *list_quotas(const struct host_snapshot *host)
{
    json_t *list = host->quota_count ? json_array() : NULL;
    for (size_t i = 0; i < host->quota_count; i++)
        json_array_append_new(list, describe_quota(&host->quotas[i]));
    return list;
}

static json_t *list_troubles(const struct host_snapshot *host)
{
    struct troubles troubles;
    words_troubles(host, &troubles);
    json_t *list = troubles.count ? json_array() : NULL;
    for (size_t i = 0; i < troubles.count; i++)
        json_array_append_new(list, json_string(troubles.sentences[i].text));
    return list;
}

/* Making an object and its keys costs much, so one serves for each of thousands of hosts in turn.
 * What most hosts lack is left out. Returns a new reference, or NULL. */
static json_t *describe_host(json_t *object, const struct host_snapshot *host)
{
    const struct host_history *history = &host->history;
    bool knows_fleet = host->sharing == SHARING_HEARD;
    const struct json_member always[] = {
        {"host", string_or_null(host->name)},
        {"running", json_integer(host->running)},
        {"queued", json_integer(host->queued)},
        {"limit", json_integer(host->limit)},
        {"unlimited", json_boolean(host->unlimited)},
        {"group", string_or_null(host->group)},
        {"rate", host->interval ? json_real(1 / to_seconds(host->interval)) : json_null()},
        {"oldest_wait", json_real(rounded_seconds(host->oldest_wait))},
        {"held_by", json_string_nocheck(holds[host->hold].name)},
        {"held_by_text", json_string_nocheck(words_hold(host).text)},
        {"held_for", json_real(rounded_seconds(host->hold_left))},
        {"paused", json_boolean(host->paused)},
        {"exact", json_boolean(!host->estimated)},
        {"multiplexed", json_boolean(multiplexed_now(host->name))},
        {"finished", json_integer((json_int_t)history->finished)},
        {"errors", json_integer((json_int_t)history->errors)},
        {"last_error",
         string_or_null(history->last_error ? outcomes[history->last_error].name : NULL)},
        {"refused", json_integer((json_int_t)history->refusals)},
        {"refusals", json_integer((json_int_t)history->refusals)},
        {"gave_up", json_integer((json_int_t)history->gave_up)},
        {"peak", json_integer(host->peak)},
        {"longest_wait", json_real(rounded_seconds(host->longest_wait))},
    };
    const struct json_member if_any[] = {
        {"troubles", list_troubles(host)},
        {"troubled", view_is_troubled(host) ? json_true() : NULL},
        {"quotas", list_quotas(host)},
        {"quotas_left_out",
         host->quotas_left_out ? json_integer((json_int_t)host->quotas_left_out) : NULL},
        {"shared", host->sharing != SHARING_NONE ? json_true() : NULL},
        {"fleet_running", knows_fleet ? json_integer(host->fleet_running) : NULL},
        {"fleet_queued", knows_fleet ? json_integer(host->fleet_queued) : NULL},
    };
    bool is_whole = set_members(object, always, COUNT_OF(always)) == COUNT_OF(always);
    set_members(object, if_any, COUNT_OF(if_any));
    return is_whole ? json_incref(object) : NULL;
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
    char text[4 * KIB]; /* quicker than the stream, which takes a call for each comma */
    size_t size = json_dumpb(object, text, sizeof text, DUMP_FLAGS | flags);
    fputs(before, out);
    bool printed = size > sizeof text ? json_dumpf(object, out, DUMP_FLAGS | flags) == 0
                                      : fwrite(text, 1, size, out) > 0;
    json_decref(object);
    return printed;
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
    json_t *host = json_object();
    for (size_t i = 0; ok && i < snapshot->host_count; i++)
        ok = print_object(out, i ? "," : "", describe_host(host, &snapshot->hosts[i]), 0);
    json_decref(host);
    if (with_calls)
        fputs("],\"calls\":[", out);
    for (size_t i = 0; ok && i < snapshot->call_count; i++)
        ok = print_object(out, i ? "," : "", describe_call(&snapshot->calls[i]), 0);
    fputs("]}\n", out);
    return ok;
}
