/*
 * The descriptor budget. Clients, tunnels and unlimited calls are counted against it; the rest of
 * the process's limit is kept for limited calls, so that a waiting call can always run.
 */
#pragma once

#include "base/common.h"

/* Raises the soft limit to the hard one. */
void descriptors_raise_limit(void);

/* Divides the limit, and returns how many calls can wait within it. */
unsigned descriptors_plan(unsigned max_requests, unsigned workers);

/* How many unused upstream connections each worker may keep. */
unsigned descriptors_per_pool(void);

/* Counts descriptors as opened or, if negative, as closed. */
void descriptors_count(int change);

enum crowding {
    DESCRIPTORS_PLENTY,
    DESCRIPTORS_CROWDED,      /* idle connections make way for new ones */
    DESCRIPTORS_NEARLY_SHORT, /* and new ones wait for that */
    DESCRIPTORS_SHORT,        /* only pages, and limited calls that can start at once, are served */
    DESCRIPTORS_GONE,         /* no client can be accepted, not even to be refused */
};

enum crowding descriptors_crowding(void);

static inline bool descriptors_are_short(void)
{
    return descriptors_crowding() >= DESCRIPTORS_SHORT;
}
