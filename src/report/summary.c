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
    const struct host_tally *a = left;
    const struct host_tally *b = right;
    if (a->tally.calls != b->tally.calls)
        return a->tally.calls > b->tally.calls ? -1 : 1;
    return strcmp(a->name, b->name);
}

/* Refusals and clients that gave up have columns only if the run had any. */
static void print_row(FILE *out, int width, const struct host_tally *host,
                      const struct tally *total)
{
    const struct tally *tally = &host->tally;
    fprintf(out, "  %-*s %7" PRIu64 " %7" PRIu64 " %9s %9s %13s", width, cell_text(host->name).text,
            tally->calls, tally->errors, cell_size(tally->bytes_up).text,
            cell_size(tally->bytes_down).text, cell_duration(tally->longest_wait).text);
    if (total->refusals)
        fprintf(out, " %8" PRIu64, tally->refusals);
    if (total->gave_up)
        fprintf(out, " %8" PRIu64, tally->gave_up);
    fputc('\n', out);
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
        rest.tally.refusals -= shown->refusals;
        rest.tally.gave_up -= shown->gave_up;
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

    const struct tally *total = &counters->total;
    fprintf(out, "  %-*s   CALLS  ERRORS      SENT  RECEIVED  LONGEST WAIT%s%s\n", width, "HOST",
            total->refusals ? "  REFUSED" : "", total->gave_up ? "  GAVE UP" : "");
    for (size_t i = 0; i < rows; i++)
        print_row(out, width, &hosts[i], total);
    struct host_tally rest = the_rest(counters, rows);
    if (rest.tally.calls)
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
    const struct tally *total = &counters.total;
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
