/*
 * What one host, or one group of hosts, is allowed: a limit, a rate and a pause, and the lines of
 * calls that wait for them.
 */
#pragma once

#include "dispatch/adaptive.h"
#include "dispatch/ranking.h"
#include "dispatch/share.h"

#include <uthash.h>

struct gate {
    unsigned max_requests;
    unsigned running; /* calls that hold one of its slots */
    bool paused;      /* by the operator */

    nanos interval; /* between starts; 0 if there is no rate */
    unsigned burst;
    nanos paid_at; /* when the starts so far will have been earned at that rate */

    nanos resume_at; /* the end of the pause that the server asked for */
    bool on_trial;   /* no call has been accepted since that pause */
    unsigned probes; /* running calls that will tell */

    bool adapts;
    struct adaptive adaptive;

    struct share share;

    unsigned waiting;
    struct ranking ranking;
    struct call *lines[RANKS]; /* each in order of serial */

    struct heap *heap; /* the one that `node` is in, or NULL */
    struct heap_node node;

    unsigned hosts; /* that point to it */
    bool is_group;
    UT_hash_handle hh;
    char name[];
};

/* The time that this many starts take. It saturates far from overflow. */
static inline nanos span_of(double starts, nanos interval)
{
    const nanos longest = NEVER / 4;
    return (nanos)MIN(starts * (double)interval, (double)longest);
}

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

void gate_configure(struct gate *gate, const struct host_policy *policy, nanos now);
void gate_set_limit(struct gate *gate, unsigned limit);

/* Takes over what a host owed at its former gate. */
void gate_inherit(struct gate *gate, const struct gate *former, nanos now);

void gate_join(struct gate *gate, struct call *call);
void gate_leave(struct gate *gate, struct call *call);

/* Returns all the calls that were in line, as one list. */
struct call *gate_empty_lines(struct gate *gate);

/* The line whose first call goes next. Some call must be waiting. */
struct choice gate_choose(const struct gate *gate);

/* Gives a slot to a call that has waited since call->since, and takes it back. */
void gate_start(struct gate *gate, struct call *call, nanos now);
void gate_release(struct gate *gate, struct call *call);

/* What the server made of a running call. `last_serial` is the newest that any call has. */
void gate_accepted(struct gate *gate, struct call *call, nanos now);
void gate_refused(struct gate *gate, struct call *call, int64_t last_serial);
void gate_back_off(struct gate *gate, nanos until);
