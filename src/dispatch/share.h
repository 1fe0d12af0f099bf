/*
 * A shared gate's part in the fleet. The gate states a claim, the fleet answers with a grant, and
 * each call that starts uses one permit of that grant. This is the deciding half; src/fleet carries
 * claims to Redis and grants back.
 */
#pragma once

#include "base/authority.h"
#include "dispatch/allowance.h"

struct gate_name {
    bool is_group;
    char text[AUTHORITY_TEXT_SIZE];
};

/* A gate's whole state as the fleet should know it, so that any one claim repairs a lost one. */
struct claim {
    unsigned held;   /* running calls and unused permits */
    unsigned wanted; /* further permits that it could use at once */
    unsigned queued;
    unsigned limit;
    nanos interval;
    unsigned burst;
    unsigned permits; /* of those held, the unused ones */
    bool takes_turns; /* its starts draw on allowances that the members must count together */
    bool has_news;    /* of those */
    int64_t version;  /* of the last record that it has merged */
    bool is_stale;    /* a call has started some time after its lease began */
};

struct grant {
    unsigned permits;
    nanos first_at; /* when the first may be used, or could be had; the rest follow `interval` apart
                     */
    nanos resume_at; /* of a pause that Redis holds in the first format */
    int64_t version;
    nanos expires_at;

    /* The strictest in the fleet, and the fleet's totals. */
    unsigned limit;
    nanos interval;
    unsigned running, queued;
};

/* The allowance that the fleet grants. */
struct share {
    struct allowance base;
    const struct fleet_status *fleet;
    const unsigned *running, *max_requests; /* the gate's */
    nanos interval;                         /* the gate's */
    unsigned burst;
    struct grant grant; /* the latest, but with the permits that are left */
    nanos granted_at;
    nanos leased_since; /* without a break */
    bool is_stale;
};

extern const struct allowance_kind share_kind;

/* Whether the slot of a running call may have been given to another daemon. */
bool share_has_lapsed(const struct share *share, const struct call *call, nanos now);

/* The limit, as far as the fleet has a say in it. */
unsigned share_limit(const struct share *share);

/* Gives up the permits beyond those that the gate can use, and states the rest. */
struct claim share_claim(struct share *share, unsigned usable, nanos now);
void share_grant(struct share *share, const struct grant *grant, nanos now);
