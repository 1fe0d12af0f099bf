#include "base/descriptors.h"

#include <limits.h>
#include <stdatomic.h>
#include <sys/resource.h>

enum {
    FOR_THE_SERVICE = 32, /* listeners, logs, the control socket */
    PER_WORKER = 8,
    PER_RUNNING_CALL = 4, /* two racing connection attempts, or a name look-up's */
    SMALLEST_POOL = 256,
    FOR_REFUSALS = 256,
};

static atomic_long counted;
static atomic_long short_at = LONG_MAX;
static atomic_long full_at = LONG_MAX;
static atomic_uint pool_size = SMALLEST_POOL;

void descriptors_raise_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

unsigned descriptors_plan(unsigned max_requests, unsigned workers)
{
    struct rlimit process = {0};
    getrlimit(RLIMIT_NOFILE, &process);
    long limit = (long)MIN(process.rlim_cur, (rlim_t)INT_MAX);

    long pool = MAX(1, MIN(MAX((long)max_requests, SMALLEST_POOL), limit / 16 / workers));
    long for_calls = MIN((long)max_requests * PER_RUNNING_CALL, limit / 2);
    long reserve = FOR_THE_SERVICE + for_calls + workers * (pool + PER_WORKER);
    long full = MAX(limit - reserve, limit / 8);
    long scarce = full - MIN(FOR_REFUSALS, full / 4);

    pool_size = (unsigned)pool;
    full_at = full;
    short_at = scarce;
    return (unsigned)scarce;
}

unsigned descriptors_per_pool(void)
{
    return pool_size;
}

void descriptors_count(int change)
{
    counted += change;
}

enum crowding descriptors_crowding(void)
{
    long used = counted;
    long scarce = short_at;
    if (used <= scarce - scarce / 8)
        return DESCRIPTORS_PLENTY;
    if (used <= scarce - scarce / 16)
        return DESCRIPTORS_CROWDED;
    if (used <= scarce)
        return DESCRIPTORS_NEARLY_SHORT;
    return used < full_at ? DESCRIPTORS_SHORT : DESCRIPTORS_GONE;
}
