/* The sums of all that record.h is told. Any thread may call these. */
#pragma once

#include "base/authority.h"
#include "report/record.h"

enum {
    /* So many hosts are counted by name, and the rest together. When all names are taken, those
     * unused for ten minutes or so make way. */
    NAMED_HOSTS = 100,
    OTHER_HOSTS = NAMED_HOSTS,
    HOST_SLOTS,
};

enum {
    BUCKET_COUNT = 14,
    STATUS_CLASSES = 10, /* by first digit */
};

/* The longest duration in each bucket; the last is NEVER. */
extern const nanos bucket_limits[BUCKET_COUNT];

struct histogram {
    uint64_t buckets[BUCKET_COUNT];
    double seconds; /* the sum, which under a long queue would overflow as nanoseconds */
};

struct call_counts {
    uint64_t calls, errors, refusals, gave_up;
    uint64_t bytes_up, bytes_down;
    nanos longest_wait;
};

struct host_counts {
    struct call_counts counts;
    char name[AUTHORITY_TEXT_SIZE]; /* empty if the slot is free */
};

struct counters {
    struct call_counts total;
    uint64_t outcomes[OUTCOME_COUNT];
    uint64_t responses[STATUS_CLASSES];
    struct histogram wait, upstream_time;
    struct host_counts hosts[HOST_SLOTS];
};

void counters_add_call(const struct call_record *record);

/* The index in `hosts` under which this host is counted from now on. */
size_t counters_host_slot(const char *host);

struct call_counts counters_total(void);
void counters_copy(struct counters *copy);
