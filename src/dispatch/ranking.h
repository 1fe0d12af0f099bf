/*
 * The order of service, both among a gate's lines and among gates: the highest rank goes first,
 * but every eighth start that would overtake an older call goes to the oldest instead.
 */
#pragma once

#include "config/host_policy.h"

enum {
    /* Each priority has a rank for ordinary calls, and the next for those moved to the front. */
    RANKS = 2 * PRIORITY_LEVELS,
    FRONT_RANKS = 0x2aaaaaaa, /* as bits */
    MOST_OVERTAKES = 7,
};

struct ranking {
    unsigned occupied;  /* a bit for each rank at which something waits */
    unsigned overtakes; /* since the oldest last went out of turn */
};

struct choice {
    unsigned rank;
    unsigned overtakes; /* the ranking's count once this choice is acted on */
};

static inline uint8_t rank_of(unsigned level, bool at_front)
{
    return (uint8_t)(2 * level + at_front);
}

static inline void ranking_mark(struct ranking *ranking, unsigned rank, bool occupied)
{
    ranking->occupied = (ranking->occupied & ~(1U << rank)) | (unsigned)occupied << rank;
}

/* Some rank must be occupied. `first_serial` gives the lowest serial at an occupied rank. */
static inline struct choice ranking_choose(const struct ranking *ranking, const void *ranks,
                                           int64_t (*first_serial)(const void *ranks,
                                                                   unsigned rank))
{
    unsigned highest = (unsigned)__builtin_ctz(ranking->occupied);
    unsigned oldest = highest;
    for (unsigned rest = ranking->occupied; (rest &= rest - 1);) {
        highest = (unsigned)__builtin_ctz(rest);
        if (first_serial(ranks, highest) < first_serial(ranks, oldest))
            oldest = highest;
    }
    if (highest == oldest)
        return (struct choice){highest, ranking->overtakes};
    if (ranking->overtakes == MOST_OVERTAKES)
        return (struct choice){oldest, 0};
    return (struct choice){highest, ranking->overtakes + 1};
}
