/*
 * What one host, or one group of hosts, is allowed: a limit and its allowances, and the lines of
 * calls that wait for them.
 */
#pragma once

#include "dispatch/adaptive.h"
#include "dispatch/allowances.h"
#include "dispatch/ranking.h"
#include "dispatch/share.h"

#include <uthash.h>

/* Who has yet to be told of a change to allowances, as bits. */
enum news {
    NEWS_FOR_FILE = 1,
    NEWS_FOR_FLEET = 2,
    NEWS_FOR_NEW_GATE = 4, /* of a host that a reload moves */
};

/* Calls in order of serial. Nearly all come in that order, and need no heap. */
struct line {
    struct call *calls;
    struct heap strays;
};

/* What every call touches comes first: with many hosts, a call's time goes to cache misses. */
struct gate {
    unsigned max_requests;
    unsigned running;  /* calls that hold one of its slots */
    unsigned released; /* counts the slots given back */
    bool paused;       /* by the operator */
    bool adapts;
    bool follows_announced;
    uint8_t news; /* of its own allowances */
    struct allowances allowances;
    struct share *share;                /* among them; NULL if the gate is not shared */
    struct host_policy *per_credential; /* NULL unless each has the rate and the quotas */
    struct credential *credentials;     /* the last changed first */
    struct adaptive adaptive;

    struct heap *heap; /* the one that `node` is in, or NULL */
    struct heap_node node;
    unsigned waiting; /* in its lines */
    unsigned parked;
    struct ranking ranking;
    struct line lines[RANKS];

    nanos interval; /* of its rate, or its credentials'; 0 if there is none */
    nanos max_pause;
    nanos credentials_whole_at;
    struct last_pause last_pause;
    struct gate_mark {
        struct gate_mark *prev, *next; /* prev is set while it is in the list */
    } changed, unsaved;

    unsigned credential_count;
    unsigned hosts; /* that point to it */
    bool is_group;
    UT_hash_handle hh;
    char name[];
};

/* Whether the call, once running, counts against limits. */
static inline bool call_holds_slot(const struct call *call)
{
    return !call->is_exempt && call->ask.kind != CALL_DIAL;
}

/* The one question: may this gate start a call now, and if not, why and until when? */
struct verdict gate_verdict(const struct gate *gate, nanos now);

/* The limit that the gate sets itself, and the one in force once the fleet has had its say. */
unsigned gate_own_limit(const struct gate *gate);
unsigned gate_limit(const struct gate *gate);

/* When forgetting the gate would no longer grant anything. */
nanos gate_free_at(const struct gate *gate);

/* `fleet` is NULL if there is none. False for lack of memory. */
bool gate_configure(struct gate *gate, const struct host_policy *policy,
                    const struct fleet_status *fleet, nanos now);
void gate_set_limit(struct gate *gate, unsigned limit);

void gate_join(struct gate *gate, struct call *call);
void gate_leave(struct gate *gate, struct call *call);

/* The first call of a line that is not empty. */
struct call *gate_first(const struct gate *gate, unsigned rank);

/* The line whose first call goes next. Some call must be waiting. */
struct choice gate_choose(const struct gate *gate);

/* Gives a call a slot, and takes it back. */
void gate_start(struct gate *gate, struct call *call);
void gate_release(struct gate *gate, struct call *call);
