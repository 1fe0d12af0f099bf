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

static void print_hosts(FILE *out, struct counters *counters)
{
    struct host_tally *hosts = counters->hosts;
    qsort(hosts, NAMED_HOSTS, sizeof *hosts, most_calls_first);
    struct host_tally *other = &hosts[OTHER_HOSTS];
    for (size_t i = MOST_HOST_ROWS; i < NAMED_HOSTS; i++)
        tally_add(&other->tally, &hosts[i].tally);

    size_t rows = 0;
    int width = cell_widen(0, other->name);
    for (; rows < MOST_HOST_ROWS && hosts[rows].tally.calls; rows++)
        width = cell_widen(width, hosts[rows].name);
    fprintf(out, "  %-*s   CALLS  ERRORS      SENT  RECEIVED  LONGEST WAIT\n", width, "HOST");
    for (size_t i = 0; i < rows; i++)
        print_row(out, width, &hosts[i]);
    if (other->tally.calls)
        print_row(out, width, other);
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
