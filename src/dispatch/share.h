/*
 * A shared gate's part in the fleet. The gate states a claim, the fleet answers with a grant, and
 * each call that starts uses one permit of that grant. This is the deciding half; src/fleet carries
 * claims to Redis and grants back.
 */
#pragma once

#include "base/authority.h"
#include "dispatch/snapshot.h"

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
    nanos resume_at; /* of a pause that the server asked of this daemon */
    bool on_trial;
    bool is_stale; /* a call has started some time after its lease began */
};

struct grant {
    unsigned permits;
    nanos first_at;    /* when the first may be used; the rest follow `interval` apart */
    nanos resume_at;   /* of the fleet's pause */
    bool is_probe;     /* this daemon makes the first call after that pause */
    bool probe_passed; /* some daemon's first call was accepted */
    nanos expires_at;

    /* The strictest in the fleet, and the fleet's totals. */
    unsigned limit;
    nanos interval;
    unsigned running, queued;
};

struct share {
    const struct fleet_status *fleet; /* NULL if the gate is not shared */
    struct grant grant;               /* the latest, but with the permits that are left */
    nanos granted_at;
    nanos leased_since; /* without a break */
    nanos own_resume_at;
    bool is_stale;
    struct gate *prev, *next; /* prev is set while its claim may have changed */
};

struct gate;

/* The fleet's half of gate_verdict, and of gate_start. */
struct verdict share_verdict(const struct gate *gate, nanos now);
void share_start(struct gate *gate, struct call *call, nanos now);

/* Whether the slot of a running call may have been given to another daemon. */
bool share_has_lapsed(const struct gate *gate, const struct call *call, nanos now);

/* The limit, as far as the fleet has a say in it. */
unsigned share_limit(const struct gate *gate);

/* Gives up the permits that the gate cannot use, and states the rest. */
struct claim share_claim(struct gate *gate, const struct totals *totals, nanos now);
void share_grant(struct gate *gate, const struct grant *grant, nanos now);
