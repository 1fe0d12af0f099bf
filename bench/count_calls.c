/* Prints the CPU time, in microseconds, that the counters take for one call. */
#include "report/counters.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    CALLS = 2000000,
    HOSTS = 2 * NAMED_HOSTS, /* half of them have to be counted as others */
};

int main(void)
{
    static char hosts[HOSTS][AUTHORITY_TEXT_SIZE];
    for (int i = 0; i < HOSTS; i++)
        snprintf(hosts[i], sizeof hosts[i], "host%d.bench.test", i);

    struct call_record record = {.status = 200, .started = true, .bytes_down = KIB};
    nanos began = clock_read(CLOCK_PROCESS_CPUTIME_ID);
    for (int i = 0; i < CALLS; i++) {
        record.host = hosts[i % HOSTS];
        record.wait = record.upstream_time = i % 997 * MILLISECOND;
        report_call(&record);
    }
    nanos spent = clock_read(CLOCK_PROCESS_CPUTIME_ID) - began;
    printf("%f\n", to_seconds(spent) * 1e6 / CALLS);
    return counters_total().calls == CALLS ? EXIT_SUCCESS : EXIT_FAILURE;
}
