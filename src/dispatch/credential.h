/*
 * What is known of one credential at one gate: its own allowances, its buckets with theirs, and
 * which routes draw on which bucket. Calls without a credential share the one whose id is 0.
 */
#pragma once

#include "dispatch/allowances.h"
#include "dispatch/ranking.h"

#include <uthash.h>

enum {
    MOST_BUCKETS = 64, /* of one credential */
    MOST_ROUTES = 64,
    BUCKETS_PER_ROUTE = 3,
};

/* The allowances of a credential or a bucket, and the calls that they hold; see parking.h. */
struct scope {
    struct allowances allowances;
    struct credential *credential;
    struct heap parked[RANKS];
    unsigned occupied;      /* a bit for each of those */
    struct verdict verdict; /* why they are; `timer` is in a heap unless this ends NEVER */
    struct heap_node timer;

    /* A bucket's. */
    uint32_t id;
    unsigned users; /* calls that point to it */
    char name[BUCKET_NAME_SIZE];
    struct scope *next;
};

/* The buckets that answered lately, the last first. Each model of an API may have its own. */
struct route_note {
    uint32_t route;
    uint32_t buckets[BUCKETS_PER_ROUTE];
    nanos seen_at[BUCKETS_PER_ROUTE];
};

struct credential {
    struct credential_key {
        struct gate *gate;
        uint64_t id;
    } key;
    unsigned number; /* by which the status calls it */
    struct scope own;
    struct scope *buckets;
    struct route_note *routes;
    unsigned bucket_count, route_count;
    struct last_pause last_pause;

    /* For credential_table.c. */
    unsigned users, counted_parts;
    uint8_t news;
    struct heap_node unused;
    struct credential *prev, *next;
    UT_hash_handle hh;
};

/* Frees all that it points to. */
void credential_clear(struct credential *credential);
nanos credential_whole_at(const struct credential *credential);

/* The bucket that the call would draw on, or NULL: of its route's, the first with room. */
struct scope *credential_choose(struct credential *credential, const struct call *call, nanos now);

/* The bucket that an answer speaks of, which is added if it is new; for a fresh answer that speaks
 * of none, its route's; else NULL. Notes that the route leads there, and says whether that is news.
 */
struct scope *credential_learn(struct credential *credential, const struct call *call,
                               const struct answer *answer, bool *is_news, nanos now);

/* Points the call to a bucket, or with NULL to none. */
void call_set_bucket(struct call *call, struct scope *bucket);

json_t *credential_save(const struct credential *credential, nanos shift);
void credential_merge(struct credential *credential, json_t *saved, const struct provenance *from);
