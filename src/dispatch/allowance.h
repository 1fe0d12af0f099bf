/*
 * An allowance is something that starts use up and that comes back with time: a rate, a quota, the
 * restart after a pause, a lease in the fleet. A call starts when each one that it draws on has
 * room. This is the interface of a kind; allowances.c lists the kinds and works on lists of them.
 */
#pragma once

#include "config/host_policy.h"
#include "dispatch/answer.h"
#include "dispatch/snapshot.h"

#include <jansson.h>

/* The first member of a kind's own structure. */
struct allowance {
    const struct allowance_kind *kind;
    struct allowance *next;
};

/* How a record, which is allowances as JSON, relates to this daemon. */
struct provenance {
    nanos now;
    nanos shift;     /* its times less the dispatcher's */
    uint32_t member; /* of the fleet that wrote it; 0 if the writer's calls have all ended */
    nanos lease;     /* for how long that member's running calls are believed in */
};

/* Only `check` and `start` are required. Those that return bool say whether it has changed. */
struct allowance_kind {
    const char *name; /* in records */
    size_t size;      /* of its structure, which begins zeroed */

    struct verdict (*check)(const struct allowance *allowance, const struct call *call, nanos now);
    bool (*start)(struct allowance *allowance, struct call *call, nanos now);
    /* The request leaves for the origin. */
    bool (*send)(struct allowance *allowance, const struct call *call, nanos now);
    /* Once after each start, with the answer or with NULL. The start may precede the allowance. */
    bool (*end)(struct allowance *allowance, const struct call *call, const struct answer *answer,
                nanos now);

    /* From when on forgetting it would grant nothing. */
    nanos (*whole_at)(const struct allowance *allowance);
    /* Fills in up to MOST_ANNOUNCED, and returns how many. */
    size_t (*show)(const struct allowance *allowance, struct quota_snapshot *into, nanos now);

    /* Merging keeps the stricter of two states, so a record may come twice or out of order. */
    json_t *(*save)(const struct allowance *allowance, nanos shift);
    void (*merge)(struct allowance *allowance, json_t *saved, const struct provenance *from);
    void (*destroy)(struct allowance *allowance);

    /* What an origin has said holds calls for at most this long from now. */
    void (*set_max_pause)(struct allowance *allowance, nanos max_pause, nanos now);
};

/* How differently the members of a fleet may date one moment. */
#define CLOCK_TOLERANCE (50 * MILLISECOND)

/* Far enough from overflow that a few can be added. */
#define LONGEST_SPAN (NEVER / 8)

#define NO_HOLD ((struct verdict){HOLD_NONE, NEVER})

static inline struct verdict hold_until(enum hold hold, nanos until, nanos now)
{
    return now < until ? (struct verdict){hold, until} : NO_HOLD;
}

/* The time that this many starts take. */
static inline nanos span_of(double starts, nanos interval)
{
    const nanos longest = LONGEST_SPAN;
    return (nanos)MIN(starts * (double)interval, (double)longest);
}

/* A record may be damaged, so each number is held within bounds. */
static inline int64_t saved_number(const json_t *number, int64_t most)
{
    return MAX(0, MIN(json_integer_value(number), most));
}

static inline nanos saved_time(const json_t *number, const struct provenance *from)
{
    return saved_number(number, NEVER / 2) - from->shift;
}

static inline json_int_t time_to_save(nanos time, nanos shift)
{
    return time + shift;
}
