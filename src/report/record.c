/* What is told to record.h, and the log's lines about it, which are few for any one host. */
#include "report/record.h"

#include "base/log.h"
#include "base/memo.h"
#include "report/access_log.h"
#include "report/cell.h"
#include "report/counters.h"

#define NOTICE_INTERVAL (10 * SECOND)
/* A shorter pause is routine; this one outlasts some clients' patience. */
#define LONG_PAUSE (5 * SECOND)

enum {
    MOST_HOSTS = 1024
};

struct last_notice {
    nanos next_at;
    unsigned skipped;
};

struct topic {
    struct memo hosts;
    struct log_throttle throttle; /* for when many hosts have the same trouble */
    int priority;
};

#define TOPIC(level)                                                                               \
    {                                                                                              \
        .hosts = MEMO_INITIALIZER(struct last_notice, MOST_HOSTS), .priority = (level)             \
    }

/* Two threads at once may cost a line too many, or a skipped one its count. */
static void notice(struct topic *topic, const char *host, const char *text)
{
    struct last_notice last = {0};
    memo_read(&topic->hosts, host, &last);
    nanos now = clock_now();
    if (now < last.next_at) {
        last.skipped++;
    } else {
        log_throttled(&topic->throttle, topic->priority, "%s: %s%s", host, text,
                      last.skipped
                          ? cell_printf(" (%u more since the last such line)", last.skipped).text
                          : "");
        last = (struct last_notice){.next_at = now + NOTICE_INTERVAL};
    }
    memo_write(&topic->hosts, host, &last);
}

/* No warning, which `run` would print whenever its command is interrupted; it has the summary. */
static void notice_giving_up(const char *host, nanos waited)
{
    static struct topic topic = TOPIC(LOG_NOTICE);
    struct cell text = cell_printf("a client gave up after waiting %s; give it a longer time-out, "
                                   "send fewer calls at once, or raise the limit",
                                   cell_duration(waited).text);
    notice(&topic, host, text.text);
}

static struct cell describe_scope(const struct pause_record *pause)
{
    if (pause->scope == PAUSE_BUCKET)
        return cell_printf("the bucket %s", pause->bucket);
    return cell_printf("%s", pause->scope == PAUSE_CREDENTIAL ? "one credential" : "all calls");
}

static struct cell describe_cause(const struct pause_record *pause)
{
    if (!pause->status)
        return cell_printf("the quota is spent");
    return cell_printf("the origin answered %u and %s", pause->status,
                       pause->is_asked ? "asked for a wait" : "named no wait");
}

void report_pause(const struct pause_record *pause)
{
    static struct topic spent_quotas = TOPIC(LOG_INFO);
    static struct topic short_ones = TOPIC(LOG_INFO);
    static struct topic long_ones = TOPIC(LOG_WARNING);
    struct cell text =
        cell_printf("a pause of %s begins for %s: %s", cell_duration(pause->length).text,
                    describe_scope(pause).text, describe_cause(pause).text);
    struct topic *refusals = pause->length < LONG_PAUSE ? &short_ones : &long_ones;
    notice(pause->status ? refusals : &spent_quotas, pause->host, text.text);
}

void report_call(const struct call_record *record)
{
    if (record->gave_up)
        notice_giving_up(record->host, record->wait);
    counters_add_call(record);
    access_log_write(record);
}

static atomic_long gauges[GAUGE_COUNT];
static _Atomic nanos emptied_at[GAUGE_COUNT];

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
