#include "report/summary.h"

#include "report/cell.h"
#include "report/counters.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_HOST_ROWS = 10
};

static int most_calls_first(const void *left, const void *right)
{
    const struct host_tally *a = left;
    const struct host_tally *b = right;
    if (a->tally.calls != b->tally.calls)
        return a->tally.calls > b->tally.calls ? -1 : 1;
    return strcmp(a->name, b->name);
}

static void print_row(FILE *out, int width, const struct host_tally *host)
{
    const struct tally *tally = &host->tally;
    fprintf(out, "  %-*s %7" PRIu64 " %7" PRIu64 " %9s %9s %13s\n", width,
            cell_text(host->name).text, tally->calls, tally->errors,
            cell_size(tally->bytes_up).text, cell_size(tally->bytes_down).text,
            cell_duration(tally->longest_wait).text);
}

/* All but the first hosts, by subtraction: in a long run some have given up their slots. */
static struct host_tally the_rest(const struct counters *counters, size_t first)
{
    struct host_tally rest = counters->hosts[OTHER_HOSTS];
    rest.tally = counters->total;
    rest.tally.longest_wait = 0;
    for (size_t i = 0; i < first; i++) {
        const struct tally *shown = &counters->hosts[i].tally;
        rest.tally.calls -= shown->calls;
        rest.tally.errors -= shown->errors;
        rest.tally.bytes_up -= shown->bytes_up;
        rest.tally.bytes_down -= shown->bytes_down;
    }
    for (size_t i = first; i < HOST_SLOTS; i++)
        rest.tally.longest_wait =
            MAX(rest.tally.longest_wait, counters->hosts[i].tally.longest_wait);
    return rest;
}

static void print_hosts(FILE *out, struct counters *counters)
{
    struct host_tally *hosts = counters->hosts;
    qsort(hosts, NAMED_HOSTS, sizeof *hosts, most_calls_first);
    size_t rows = 0;
    int width = cell_widen(0, hosts[OTHER_HOSTS].name);
    for (; rows < MOST_HOST_ROWS && hosts[rows].tally.calls; rows++)
        width = cell_widen(width, hosts[rows].name);

    fprintf(out, "  %-*s   CALLS  ERRORS      SENT  RECEIVED  LONGEST WAIT\n", width, "HOST");
    for (size_t i = 0; i < rows; i++)
        print_row(out, width, &hosts[i]);
    struct host_tally rest = the_rest(counters, rows);
    if (rest.tally.calls)
        print_row(out, width, &rest);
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

void summary_print(FILE *out, nanos duration)
{
    struct counters counters;
    counters_copy(&counters);
    const struct tally *total = &counters.total;
    if (!total->calls && !total->bytes_up && !total->bytes_down) {
        fputs("headgate: nothing came through the proxy: the command made no request, or ignores "
              "http_proxy and https_proxy\n",
              out);
        return;
    }
    fprintf(out, "headgate: %" PRIu64 " call%s in %s", total->calls, total->calls == 1 ? "" : "s",
            cell_duration(duration).text);
    print_errors(out, &counters);
    fputc('\n', out);
    if (total->calls)
        print_hosts(out, &counters);
}
