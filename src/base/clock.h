/* Moments and durations. */
#pragma once

#include <stdint.h>
#include <time.h>

typedef int64_t nanos;

#define MILLISECOND ((nanos)1000000)
#define SECOND (1000 * MILLISECOND)
#define NEVER INT64_MAX

static inline nanos clock_read(clockid_t clock)
{
    struct timespec time = {0};
    clock_gettime(clock, &time);
    return time.tv_sec * SECOND + time.tv_nsec;
}

static inline nanos clock_now(void)
{
    return clock_read(CLOCK_MONOTONIC);
}

static inline double to_seconds(nanos duration)
{
    return (double)duration / (double)SECOND;
}
