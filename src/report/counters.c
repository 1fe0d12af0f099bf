#include "report/counters.h"

#include <pthread.h>
#include <string.h>
#include <uthash.h>

#define SWEEP_INTERVAL (600 * SECOND)

const nanos bucket_limits[BUCKET_COUNT] = {
    MILLISECOND,       5 * MILLISECOND,
    25 * MILLISECOND,  50 * MILLISECOND,
    100 * MILLISECOND, 250 * MILLISECOND,
    500 * MILLISECOND, SECOND,
    2 * SECOND,        5 * SECOND,
    15 * SECOND,       60 * SECOND,
    300 * SECOND,      NEVER,
};

/* One lock costs a call less than a dozen atomic additions, and readers see sums that agree. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct counters counters = {.hosts[OTHER_HOSTS].name = "(other)"};

/* One for each of counters.hosts that can be named. */
static struct slot {
    UT_hash_handle hh;
    bool used; /* since the last sweep */
} slots[NAMED_HOSTS], *slots_by_name;

static void sweep_if_due(void)
{
    static nanos due;
    nanos now = clock_read(CLOCK_MONOTONIC_COARSE);
    if (now < due)
        return;
    due = now + SWEEP_INTERVAL;

    struct slot *slot = NULL;
    struct slot *next = NULL;
    HASH_ITER (hh, slots_by_name, slot, next) {
        if (!slot->used) {
            HASH_DEL(slots_by_name, slot);
            counters.hosts[slot - slots] = (struct host_counts){0};
        }
        slot->used = false;
    }
}

/* NULL if there is no room. */
static struct slot *claim_slot(const char *host, size_t length)
{
    if (HASH_COUNT(slots_by_name) == NAMED_HOSTS)
        sweep_if_due();
    if (HASH_COUNT(slots_by_name) == NAMED_HOSTS || length >= AUTHORITY_TEXT_SIZE)
        return NULL;

    size_t index = 0;
    while (counters.hosts[index].name[0])
        index++;
    struct slot *slot = &slots[index];
    char *name = memcpy(counters.hosts[index].name, host, length + 1);
    HASH_ADD_KEYPTR(hh, slots_by_name, name, (unsigned)length, slot);
    if (slot->hh.tbl)
        return slot;
    name[0] = '\0';
    return NULL;
}

static size_t find_slot(const char *host)
{
    size_t length = host ? strlen(host) : 0;
    if (length == 0)
        return OTHER_HOSTS;
    struct slot *slot = NULL;
    HASH_FIND(hh, slots_by_name, host, (unsigned)length, slot);
    if (!slot)
        slot = claim_slot(host, length);
    if (!slot)
        return OTHER_HOSTS;
    slot->used = true;
    return (size_t)(slot - slots);
}

static void tally_add(struct call_counts *sum, const struct call_counts *part)
{
    sum->calls += part->calls;
    sum->errors += part->errors;
    sum->refusals += part->refusals;
    sum->gave_up += part->gave_up;
    sum->bytes_up += part->bytes_up;
    sum->bytes_down += part->bytes_down;
    sum->longest_wait = MAX(sum->longest_wait, part->longest_wait);
}

static void count(const char *host, const struct call_counts *part)
{
    tally_add(&counters.total, part);
    tally_add(&counters.hosts[find_slot(host)].counts, part);
}

static void add_to_histogram(struct histogram *histogram, nanos duration)
{
    size_t bucket = 0;
    while (duration > bucket_limits[bucket])
        bucket++;
    histogram->buckets[bucket]++;
    histogram->seconds += to_seconds(duration);
}

void counters_add_call(const struct call_record *record)
{
    const struct call_counts call = {
        .calls = 1,
        .errors = outcomes[record->outcome].status != 0,
        .refusals = record->refusals,
        .gave_up = record->gave_up,
        .bytes_up = record->bytes_up,
        .bytes_down = record->bytes_down,
        .longest_wait = record->wait,
    };
    pthread_mutex_lock(&lock);
    count(record->host, &call);
    counters.outcomes[record->outcome]++;
    counters.responses[record->status / 100 % STATUS_CLASSES]++;
    if (record->started || record->wait > 0)
        add_to_histogram(&counters.wait, record->wait);
    if (record->started)
        add_to_histogram(&counters.upstream_time, record->upstream_time);
    pthread_mutex_unlock(&lock);
}

void report_bytes(const char *host, uint64_t up, uint64_t down)
{
    pthread_mutex_lock(&lock);
    count(host, &(struct call_counts){.bytes_up = up, .bytes_down = down});
    pthread_mutex_unlock(&lock);
}

size_t counters_host_slot(const char *host)
{
    pthread_mutex_lock(&lock);
    size_t slot = find_slot(host);
    pthread_mutex_unlock(&lock);
    return slot;
}

struct call_counts counters_total(void)
{
    pthread_mutex_lock(&lock);
    struct call_counts total = counters.total;
    pthread_mutex_unlock(&lock);
    return total;
}

void counters_copy(struct counters *copy)
{
    pthread_mutex_lock(&lock);
    *copy = counters;
    pthread_mutex_unlock(&lock);
}
