/* `headgate status`. */
#include "report/view.h"

#include "report/access_log.h"
#include "report/multiplexed.h"
#include "report/put.h"
#include "report/words.h"

#include <inttypes.h>
#include <math.h>

enum {
    MOST_IDLE_ROWS = 10
};

static void print_totals(FILE *out, const struct totals *totals)
{
    struct call_counts total = counters_total();
    fprintf(out, "%u/%u running%s", totals->running - totals->unlimited, totals->max_requests,
            words_unless_none(totals->unlimited, "unlimited").text);
    fprintf(out, ", %u queued, %" PRIu64 " done, %" PRIu64 " failed%s\n", totals->queued,
            total.calls, total.errors, words_setbacks(&total).text);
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
        fprintf(out, "Redis %s; shared hosts %s.\n", fleet->trouble,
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
    fputs(host->hold == HOLD_NONE ? "-" : words_hold(host).text, out);
    if (host->group)
        fprintf(out, " (group %s)", cell_text(host->group).text);
    if (host->sharing == SHARING_HEARD)
        fprintf(out, " (fleet: %u running, %u queued)", host->fleet_running, host->fleet_queued);
}

static const char *accuracy(const struct host_snapshot *host)
{
    if (multiplexed_now(host->name))
        return "multiplexed";
    return host->estimated ? "estimated" : "exact";
}

/* Each host has a part in each of three tables, and a table without rows is left out. */
struct table {
    FILE *out;
    int width;           /* of the first column */
    const char *heading; /* of the others; NULL once it is printed */
};

/* As "%*s" would. With thousands of rows, printf took most of the time. */
static void print_column(FILE *out, int width, const char *text)
{
    int length = (int)strlen(text);
    for (int i = length; i < width; i++)
        putc_unlocked(' ', out);
    fputs(text, out);
    for (int i = length; i < -width; i++)
        putc_unlocked(' ', out);
}

static void print_count(FILE *out, int width, uint64_t count)
{
    char text[sizeof " 18446744073709551615"];
    *put_number(put(text, " "), count) = '\0';
    print_column(out, 1 + width, text);
}

static void begin_row(struct table *table, const struct host_snapshot *host)
{
    if (table->heading)
        fprintf(table->out, "\n%-*s  %s\n", table->width, "HOST", table->heading);
    table->heading = NULL;
    print_column(table->out, -table->width, cell_text(host->name).text);
    fputs("  ", table->out);
}

static void print_load(struct table *table, const struct host_snapshot *host)
{
    FILE *out = table->out;
    char running[sizeof "4294967295/4294967295"];
    char *limit = put(put_number(running, host->running), "/");
    *(host->unlimited ? put(limit, "-") : put_number(limit, host->limit)) = '\0';

    begin_row(table, host);
    print_column(out, 7, running);
    print_count(out, 7, host->queued);
    print_column(out, 8, host->queued ? cell_duration(host->oldest_wait).text : "-");
    print_count(out, 7, host->history.finished);
    print_count(out, 7, host->history.errors);
    print_count(out, 8, host->history.refusals);
    fputs("  ", out);
    print_column(out, -13, accuracy(host));
    print_hold(out, host);
    fputc('\n', out);
}

static void print_quotas(struct table *table, const struct host_snapshot *host)
{
    for (size_t i = 0; i < host->quota_count; i++) {
        const struct quota_snapshot *quota = &host->quotas[i];
        begin_row(table, host);
        if (quota->size > 0)
            fprintf(table->out, "%9.0f %9.0f", floor(quota->level), quota->size);
        else
            fprintf(table->out, "%9s %9s", "-", "-");
        fprintf(table->out, " %7s  %s", quota->reset ? cell_duration(quota->reset).text : "-",
                words_quota(quota).text);
        if (quota->paused_for)
            fprintf(table->out, " (paused, %s left)", cell_duration(quota->paused_for).text);
        fputc('\n', table->out);
    }
    if (host->quotas_left_out) {
        begin_row(table, host);
        fprintf(table->out, "(and %zu more)\n", host->quotas_left_out);
    }
}

static void print_troubles(struct table *table, const struct host_snapshot *host)
{
    struct troubles troubles;
    words_troubles(host, &troubles);
    for (size_t i = 0; i < troubles.count; i++) {
        begin_row(table, host);
        fprintf(table->out, "%s\n", troubles.sentences[i].text);
    }
}

/* Moves the hosts that are worth a row to the front, in order, and returns their number. */
static size_t choose_hosts(const struct snapshot *snapshot)
{
    size_t chosen = 0;
    size_t idle = 0;
    for (size_t i = 0; i < snapshot->host_count; i++) {
        const struct host_snapshot *host = &snapshot->hosts[i];
        if (host->running || host->queued || host->hold != HOLD_NONE ||
            multiplexed_now(host->name) || idle++ < MOST_IDLE_ROWS)
            snapshot->hosts[chosen++] = *host;
    }
    return chosen;
}

static void print_hosts(FILE *out, const struct snapshot *snapshot)
{
    const struct host_snapshot *hosts = snapshot->hosts;
    size_t count = choose_hosts(snapshot);
    struct table table = {.out = out, .width = cell_widen(0, "HOST")};
    for (size_t i = 0; i < count; i++)
        table.width = cell_widen(table.width, hosts[i].name);

    table.heading = "RUNNING  QUEUED  OLDEST    DONE  ERRORS  REFUSED  COUNT        HELD BY";
    for (size_t i = 0; i < count; i++)
        print_load(&table, &hosts[i]);
    if (count < snapshot->host_count)
        fprintf(out, "(and %zu more, all idle)\n", snapshot->host_count - count);

    table.heading = "     LEFT      SIZE   RESET  QUOTA";
    for (size_t i = 0; i < count; i++)
        print_quotas(&table, &hosts[i]);

    table.heading = "TROUBLE";
    for (size_t i = 0; i < count; i++)
        print_troubles(&table, &hosts[i]);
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
    print_hosts(out, snapshot);
    if (with_calls && snapshot->call_count > 0)
        print_calls(out, snapshot);
    return true;
}
