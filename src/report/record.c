#include "report/record.h"

#include "report/access_log.h"
#include "report/counters.h"
#include "report/notices.h"

#include <stdatomic.h>

static atomic_long gauges[GAUGE_COUNT];
static _Atomic nanos emptied_at[GAUGE_COUNT];

void report_call(const struct call_record *record)
{
    if (record->gave_up)
        notice_giving_up(record->host, record->wait);
    counters_add_call(record);
    access_log_write(record);
}

void report_bytes(const char *host, uint64_t up, uint64_t down)
{
    counters_add_bytes(host, up, down);
}

void report_gauge(enum gauge gauge, int change)
{
    if (atomic_fetch_add(&gauges[gauge], change) + change == 0)
        emptied_at[gauge] = clock_now();
}

long report_gauge_value(enum gauge gauge)
{
    return gauges[gauge];
}

nanos report_gauge_emptied_at(enum gauge gauge)
{
    return emptied_at[gauge];
}
