/* `headgate status`. */
#include "report/view.h"

#include "report/access_log.h"
#include "report/cell.h"
#include "report/counters.h"

#include <inttypes.h>

enum {
    MOST_IDLE_ROWS = 10
};

static void print_totals(FILE *out, const struct totals *totals)
{
    struct tally total = counters_total();
    fprintf(out, "%u/%u running", totals->running - totals->unlimited, totals->max_requests);
    if (totals->unlimited)
        fprintf(out, ", %u unlimited", totals->unlimited);
    fprintf(out, ", %u queued, %" PRIu64 " done, %" PRIu64 " failed\n", totals->queued, total.calls,
            total.errors);
    if (totals->paused)
        fputs("All hosts are paused until 'headgate resume'.\n", out);
    if (access_log_dropped())
        fprintf(out, "Lines dropped from the access log: %" PRIu64 ".\n", access_log_dropped());
}

static void print_fleet(FILE *out, const struct snapshot *snapshot)
{
    const struct fleet_status *fleet = &snapshot->totals.fleet;
    fprintf(out, "Fleet of %u: ", fleet->members);
    if (fleet->state != FLEET_CONNECTED) {
        fprintf(out, "Redis is unreachable; shared hosts %s.\n",
                fleet->state == FLEET_DEGRADED ? "get this daemon's share" : "wait");
        return;
    }
    fprintf(out, "%u running, %u queued for shared hosts\n", fleet->running, fleet->queued);
    for (size_t i = 0; i < snapshot->member_count; i++) {
        const struct fleet_member *member = &snapshot->members[i];
        fprintf(out, "  %s: %u running, %u queued\n", cell_text(member->name).text, member->running,
                member->queued);
    }
}

static void print_hold(FILE *out, const struct host_snapshot *host)
{
    fputs(host->hold == HOLD_NONE ? "-" : holds[host->hold].words, out);
    if (host->hold == HOLD_RATE && host->interval)
        fprintf(out, " %s", cell_rate(host->interval).text);
    if (host->hold_left >= SECOND)
        fprintf(out, ", %s left", cell_duration(host->hold_left).text);
    if (host->group)
        fprintf(out, " (group %s)", cell_text(host->group).text);
    if (host->knows_fleet)
        fprintf(out, " (fleet: %u running, %u queued)", host->fleet_running, host->fleet_queued);
}

static void print_host(FILE *out, int width, const struct host_snapshot *host)
{
    char slots[32];
    if (host->unlimited)
        snprintf(slots, sizeof slots, "%u/-", host->running);
    else
        snprintf(slots, sizeof slots, "%u/%u", host->running, host->limit);
    fprintf(out, "%-*s %8s %7u %7s %7" PRIu64 " %7" PRIu64 "  %-9s  ", width,
            cell_text(host->name).text, slots, host->queued,
            host->queued ? cell_duration(host->oldest_wait).text : "-", host->finished,
            host->errors, host->estimated ? "estimated" : "exact");
    print_hold(out, host);
    fputc('\n', out);
}

static bool is_idle(const struct host_snapshot *host)
{
    return !host->running && !host->queued && host->hold == HOLD_NONE;
}

static void print_hosts(FILE *out, const struct snapshot *snapshot)
{
    size_t rows = 0;
    int width = cell_widen(0, "HOST");
    for (size_t idle = 0; rows < snapshot->host_count && idle < MOST_IDLE_ROWS; rows++) {
        idle += is_idle(&snapshot->hosts[rows]);
        width = cell_widen(width, snapshot->hosts[rows].name);
    }
    fprintf(out, "\n%-*s  RUNNING  QUEUED  OLDEST    DONE  ERRORS  COUNT      HELD BY\n", width,
            "HOST");
    for (size_t i = 0; i < rows; i++)
        print_host(out, width, &snapshot->hosts[i]);
    if (rows < snapshot->host_count)
        fprintf(out, "(and %zu more, all idle)\n", snapshot->host_count - rows);
}

static void print_calls(FILE *out, const struct snapshot *snapshot)
{
    int width = cell_widen(0, "HOST");
    for (size_t i = 0; i < snapshot->call_count; i++)
        width = cell_widen(width, snapshot->calls[i].host);
    fprintf(out, "\n%-*s  STATE        FOR  KIND        METHOD   CLIENT\n", width, "HOST");
    for (size_t i = 0; i < snapshot->call_count; i++) {
        const struct call_snapshot *call = &snapshot->calls[i];
        char client[ENDPOINT_TEXT_SIZE];
        fprintf(out, "%-*s  %-8s %7s  %-10s  %-7s  %s\n", width, cell_text(call->host).text,
                view_call_state(call), cell_duration(call->age).text, view_call_kind(call),
                cell_text(call->method).text,
                call->client.port ? endpoint_format(&call->client, client) : "-");
    }
}

bool view_table(FILE *out, const struct snapshot *snapshot, bool with_calls)
{
    print_totals(out, &snapshot->totals);
    if (snapshot->totals.fleet.state != FLEET_NONE)
        print_fleet(out, snapshot);
    if (snapshot->host_count > 0)
        print_hosts(out, snapshot);
    if (with_calls && snapshot->call_count > 0)
        print_calls(out, snapshot);
    return true;
}
