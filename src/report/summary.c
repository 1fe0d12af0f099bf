#include "report/summary.h"

#include "report/multiplexed.h"
#include "report/words.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_HOST_ROWS = 10
};

static int most_calls_first(const void *left, const void *right)
{
    const struct host_counts *a = left;
    const struct host_counts *b = right;
    if (a->counts.calls != b->counts.calls)
        return a->counts.calls > b->counts.calls ? -1 : 1;
    return strcmp(a->name, b->name);
}

/* Refusals and clients that gave up have columns only if the run had any. */
static void print_row(FILE *out, int width, const struct host_counts *host,
                      const struct call_counts *total)
{
    const struct call_counts *counts = &host->counts;
    fprintf(out, "  %-*s %7" PRIu64 " %7" PRIu64 " %9s %9s %13s", width, cell_text(host->name).text,
            counts->calls, counts->errors, cell_size(counts->bytes_up).text,
            cell_size(counts->bytes_down).text, cell_duration(counts->longest_wait).text);
    if (total->refusals)
        fprintf(out, " %8" PRIu64, counts->refusals);
    if (total->gave_up)
        fprintf(out, " %8" PRIu64, counts->gave_up);
    fputc('\n', out);
}

/* All but the first hosts, by subtraction: in a long run some have given up their slots. */
static struct host_counts the_rest(const struct counters *counters, size_t first)
{
    struct host_counts rest = counters->hosts[OTHER_HOSTS];
    rest.counts = counters->total;
    rest.counts.longest_wait = 0;
    for (size_t i = 0; i < first; i++) {
        const struct call_counts *shown = &counters->hosts[i].counts;
        rest.counts.calls -= shown->calls;
        rest.counts.errors -= shown->errors;
        rest.counts.refusals -= shown->refusals;
        rest.counts.gave_up -= shown->gave_up;
        rest.counts.bytes_up -= shown->bytes_up;
        rest.counts.bytes_down -= shown->bytes_down;
    }
    for (size_t i = first; i < HOST_SLOTS; i++)
        rest.counts.longest_wait =
            MAX(rest.counts.longest_wait, counters->hosts[i].counts.longest_wait);
    return rest;
}

static void print_hosts(FILE *out, struct counters *counters)
{
    struct host_counts *hosts = counters->hosts;
    qsort(hosts, NAMED_HOSTS, sizeof *hosts, most_calls_first);
    size_t rows = 0;
    int width = cell_widen(0, hosts[OTHER_HOSTS].name);
    for (; rows < MOST_HOST_ROWS && hosts[rows].counts.calls; rows++)
        width = cell_widen(width, hosts[rows].name);

    const struct call_counts *total = &counters->total;
    fprintf(out, "  %-*s   CALLS  ERRORS      SENT  RECEIVED  LONGEST WAIT%s%s\n", width, "HOST",
            total->refusals ? "  REFUSED" : "", total->gave_up ? "  GAVE UP" : "");
    for (size_t i = 0; i < rows; i++)
        print_row(out, width, &hosts[i], total);
    struct host_counts rest = the_rest(counters, rows);
    if (rest.counts.calls)
        print_row(out, width, &rest, total);
}

static void print_errors(FILE *out, const struct counters *counters)
{
    const char *before = "; failed: ";
    for (size_t i = 0; i < OUTCOME_COUNT; i++) {
        if (outcomes[i].status && counters->outcomes[i]) {
            fprintf(out, "%s%" PRIu64 " %s", before, counters->outcomes[i], outcomes[i].name);
            before = ", ";
        }
    }
}

static void print_multiplexed(FILE *out)
{
    struct multiplexed_history history = multiplexed_history();
    if (history.count == 0)
        return;
    fputs("headgate: multiplexed HTTP/2 may have exceeded the limit of ", out);
    for (size_t i = 0; i < history.count; i++)
        fprintf(out, "%s%s", i ? ", " : "", cell_text(history.names[i]).text);
    fprintf(out, "%s; " MULTIPLEXED_REMEDY_RUN "\n", history.has_more ? " and others" : "");
}

void summary_print(FILE *out, nanos duration)
{
    struct counters counters;
    counters_copy(&counters);
    const struct call_counts *total = &counters.total;
    if (!total->calls && !total->bytes_up && !total->bytes_down) {
        fputs("headgate: nothing came through the proxy: the command made no request, or ignores "
              "http_proxy and https_proxy\n",
              out);
        return;
    }
    fprintf(out, "headgate: %s in %s%s", cell_count(total->calls, "call").text,
            cell_duration(duration).text, words_setbacks(total).text);
    print_errors(out, &counters);
    fputc('\n', out);
    if (total->calls)
        print_hosts(out, &counters);
    print_multiplexed(out);
}
