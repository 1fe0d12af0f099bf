/* /metrics, in the text format of Prometheus. */
#include "report/view.h"

#include "report/access_log.h"
#include "report/cell.h"
#include "report/counters.h"

#include <inttypes.h>

struct family {
    const char *name, *type, *help;
};

/* What the snapshot says of the hosts in one slot of the counters. */
struct host_load {
    unsigned running, queued, limit;
    nanos oldest_wait;
};

static void print_family(FILE *out, const struct family *family)
{
    fprintf(out, "# HELP headgate_%s %s.\n", family->name, family->help);
    fprintf(out, "# TYPE headgate_%s %s\n", family->name, family->type);
}

static void print_labelled(FILE *out, const struct family *family, const char *label,
                           const char *text, double value)
{
    struct cell escaped = cell_text(text);
    fprintf(out, "headgate_%s{%s=\"", family->name, label);
    for (const char *at = escaped.text; *at; at++) {
        if (*at == '"' || *at == '\\')
            fputc('\\', out);
        fputc(*at, out);
    }
    fprintf(out, "\"} %.15g\n", value);
}

struct unlabelled {
    struct family family;
    uint64_t value;
};

static void print_unlabelled(FILE *out, const struct unlabelled *rows, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        print_family(out, &rows[i].family);
        fprintf(out, "headgate_%s %" PRIu64 "\n", rows[i].family.name, rows[i].value);
    }
}

static void print_totals(FILE *out, const struct totals *totals, const struct call_counts *total)
{
    const struct unlabelled rows[] = {
        {{"calls_running", "gauge", "Calls running, the unlimited ones included"}, totals->running},
        {{"calls_unlimited", "gauge", "Unlimited calls running"}, totals->unlimited},
        {{"calls_queued", "gauge", "Calls waiting"}, totals->queued},
        {{"max_requests", "gauge", "The global limit on running calls"}, totals->max_requests},
        {{"max_queued", "gauge", "The limit on waiting calls"}, totals->max_queued},
        {{"paused", "gauge", "Whether all hosts are paused"}, totals->paused},
        {{"workers", "gauge", "Worker threads"}, (uint64_t)report_gauge_value(GAUGE_WORKERS)},
        {{"clients", "gauge", "Client connections that speak HTTP"},
         (uint64_t)report_gauge_value(GAUGE_CLIENTS)},
        {{"tunnels", "gauge", "Open tunnels"}, (uint64_t)report_gauge_value(GAUGE_TUNNELS)},
        {{"up_bytes_total", "counter", "Bytes carried from clients"}, total->bytes_up},
        {{"down_bytes_total", "counter", "Bytes carried to clients"}, total->bytes_down},
        {{"access_log_dropped_total", "counter", "Lines of the access log that were not written"},
         access_log_dropped()},
    };
    print_unlabelled(out, rows, COUNT_OF(rows));
}

static void print_fleet(FILE *out, const struct fleet_status *fleet)
{
    const struct unlabelled rows[] = {
        {{"fleet_connected", "gauge", "Whether Redis is in use"}, fleet->state == FLEET_CONNECTED},
        {{"fleet_members", "gauge", "Daemons in the fleet, as last known"}, fleet->members},
        {{"fleet_calls_running", "gauge", "The fleet's calls to shared hosts"}, fleet->running},
        {{"fleet_calls_queued", "gauge", "The fleet's calls that wait for them"}, fleet->queued},
    };
    print_unlabelled(out, rows, COUNT_OF(rows));
}

static void print_endings(FILE *out, const struct counters *counters)
{
    const struct family calls = {"calls_total", "counter", "Calls ended, by outcome"};
    print_family(out, &calls);
    for (size_t i = 0; i < OUTCOME_COUNT; i++)
        print_labelled(out, &calls, "outcome", outcomes[i].name, (double)counters->outcomes[i]);

    const struct family responses = {"responses_total", "counter", "Statuses sent, by class"};
    print_family(out, &responses);
    for (char class[] = "1xx"; class[0] <= '5'; class[0]++)
        print_labelled(out, &responses, "class", class,
                       (double)counters->responses[class[0] - '0']);
}

static void print_histogram(FILE *out, const char *name, const char *help,
                            const struct histogram *histogram)
{
    print_family(out, &(struct family){name, "histogram", help});
    uint64_t count = 0;
    for (size_t i = 0; i < BUCKET_COUNT; i++) {
        char limit[32] = "+Inf";
        if (bucket_limits[i] != NEVER)
            snprintf(limit, sizeof limit, "%g", to_seconds(bucket_limits[i]));
        count += histogram->buckets[i];
        fprintf(out, "headgate_%s_bucket{le=\"%s\"} %" PRIu64 "\n", name, limit, count);
    }
    fprintf(out, "headgate_%s_sum %.6f\n", name, histogram->seconds);
    fprintf(out, "headgate_%s_count %" PRIu64 "\n", name, count);
}

/* The name, type, help and value of each metric that has a host label. */
#define HOST_METRICS(X)                                                                            \
    X("host_calls_running", "gauge", "Calls running", load->running)                               \
    X("host_calls_queued", "gauge", "Calls waiting", load->queued)                                 \
    X("host_limit", "gauge", "The limit in force; 0 if there is none", load->limit)                \
    X("host_oldest_wait_seconds", "gauge", "Age of the oldest waiting call",                       \
      to_seconds(load->oldest_wait))                                                               \
    X("host_calls_total", "counter", "Calls ended", counts->calls)                                 \
    X("host_errors_total", "counter", "Calls ended by an error of the proxy", counts->errors)      \
    X("host_refusals_total", "counter", "Answers that were refusals", counts->refusals)            \
    X("host_gave_up_total", "counter", "Calls whose client left while they waited",                \
      counts->gave_up)                                                                             \
    X("host_up_bytes_total", "counter", "Bytes carried from clients", counts->bytes_up)            \
    X("host_down_bytes_total", "counter", "Bytes carried to clients", counts->bytes_down)

static double host_value(size_t metric, const struct host_load *load,
                         const struct call_counts *counts)
{
#define X(name, type, help, value) (double)(value),
    const double values[] = {HOST_METRICS(X)};
#undef X
    return values[metric];
}

static void print_hosts(FILE *out, const struct counters *counters, const struct host_load *loads)
{
#define X(name, type, help, value) {name, type, help},
    static const struct family families[] = {HOST_METRICS(X)};
#undef X
    for (size_t metric = 0; metric < COUNT_OF(families); metric++) {
        print_family(out, &families[metric]);
        for (size_t slot = 0; slot < HOST_SLOTS; slot++) {
            const struct host_counts *host = &counters->hosts[slot];
            if (host->name[0])
                print_labelled(out, &families[metric], "host", host->name,
                               host_value(metric, &loads[slot], &host->counts));
        }
    }
}

static void sum_loads(const struct snapshot *snapshot, struct host_load *loads)
{
    for (size_t i = 0; i < snapshot->host_count; i++) {
        const struct host_snapshot *host = &snapshot->hosts[i];
        size_t slot = counters_host_slot(host->name);
        struct host_load *load = &loads[slot];
        load->running += host->running;
        load->queued += host->queued;
        load->oldest_wait = MAX(load->oldest_wait, host->oldest_wait);
        if (slot != OTHER_HOSTS && !host->unlimited)
            load->limit = host->limit;
    }
}

bool view_metrics(FILE *out, const struct snapshot *snapshot, bool with_calls UNUSED)
{
    struct host_load loads[HOST_SLOTS] = {0};
    sum_loads(snapshot, loads);
    struct counters counters;
    counters_copy(&counters);

    print_totals(out, &snapshot->totals, &counters.total);
    if (snapshot->totals.fleet.state != FLEET_NONE)
        print_fleet(out, &snapshot->totals.fleet);
    print_endings(out, &counters);
    print_histogram(out, "queue_wait_seconds", "Time that calls waited", &counters.wait);
    print_histogram(out, "upstream_seconds", "Time that calls ran", &counters.upstream_time);
    print_hosts(out, &counters, loads);
    return true;
}
