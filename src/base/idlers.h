/* One thread's idle connections, which make way for new ones when descriptors run short. */
#pragma once

#include "base/clock.h"
#include "base/common.h"

#include <stdatomic.h>

/* One that has been idle for less is likely to be in the middle of something. */
#define SHORTEST_IDLENESS (100 * MILLISECOND)

struct idler {
    void (*close)(struct idler *idler);
    nanos since;
    struct idler *prev, *next; /* prev is set while it is idle */
};

struct idlers {
    struct idler *oldest;
    _Atomic nanos oldest_since; /* 0 if there is none; any thread may read it */
};

/* Does nothing if it already is as said. Before it is freed, it must not be idle. */
void idler_set(struct idlers *idlers, struct idler *idler, bool is_idle);

/* For a newcomer: if descriptors are running short, closes more than that will take. */
void idlers_make_way(struct idlers *idlers);
