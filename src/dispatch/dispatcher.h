/*
 * Decides which call runs next. Its model is OkHttp's Dispatcher: a limit in all and one for each
 * host, the oldest call first, a full host skipped, and a finishing call promotes the next. It
 * differs in that calls have priorities, hosts can form groups, a call may also have to wait for
 * time to pass, and promotion never scans the queue. It knows no sockets, no clock and no lock.
 *
 * States. A call is idle, queued or running, and set_state alone changes that:
 *
 *     idle --submit--> queued --promotion--> running --finish--> idle
 *       |                |  ^------retry-------' ^
 *       |                '--finish--> idle       |
 *       '--submit, with room---------------------'
 *
 * A queued call is in exactly one place: a line of its host's gate, a scope where it is parked
 * (see parking.h), or the heap
 * of retries that wait out a delay. A running call holds a slot of its gate and one of the
 * global limit, unless it is unlimited or a dial.
 *
 * No scanning. A gate with calls in line is in at most one heap, according to its verdict: `ready`
 * if it may start a call, by that call's rank and serial; `timed` if only time holds it; and none
 * if it waits for one of its own calls or for the operator. Every function here ends by promoting
 * from `ready` until that is empty or the global limit is reached. So when a new call finds room,
 * nobody who could use that room is waiting for it.
 *
 * Owners. A call's memory is its owner's; the dispatcher links it in from submission to finish,
 * and allocates only hosts, gates and what hangs on them. Finishing is the one way out, from any
 * state, and only the owner does it: a cancelled call keeps its slot until its transfer has really
 * ended.
 *
 * Locking. admission.c holds one mutex around every use of this structure, of its hosts and gates,
 * of the inboxes' lists and of the dispatcher's fields in a call. A promoted call goes from
 * `admitted` to its owner's inbox before that mutex is released, so a finish always finds it either
 * there or delivered. No owner's code runs under the mutex.
 */
#pragma once

#include "base/outcome.h"
#include "dispatch/hosts.h"

#define FIRST_RETRY_DELAY (250 * MILLISECOND)

enum {
    MOST_RETRY_DOUBLINGS = 7
};

/* What the dispatcher made of an answer. */
struct reaction {
    bool may_retry;   /* it is a refusal, and the ban will be waited out */
    nanos paused_for; /* 0 unless a pause, or the wait for a spent quota, begins with it */
    enum pause_scope scope;
};

/* Zero it, then configure it. */
struct dispatcher {
    nanos now; /* its user sets this, and never back */
    struct totals totals;
    unsigned dial_window;
    bool closed; /* submissions give SUBMISSION_CLOSED; calls that wait still get their turn */
    int64_t last_serial;
    struct hosts hosts;

    struct ranking ranking; /* of `ready` */
    struct heap ready[RANKS];
    struct heap timed;
    struct heap delayed; /* of calls */
    struct heap parked;  /* of scopes that only time keeps from having room */

    const struct fleet_member *members; /* listed in snapshots */
    size_t member_count;

    struct call *admitted; /* promoted since dispatcher_take_admitted last returned NULL */
};

void dispatcher_destroy(struct dispatcher *dispatcher);

/* After any other function, take until NULL the calls that waited and now run, in that order. */
struct call *dispatcher_take_admitted(struct dispatcher *dispatcher);

/* When to call dispatcher_advance if nothing else happens; NEVER if time changes nothing. */
nanos dispatcher_deadline(const struct dispatcher *dispatcher);
void dispatcher_advance(struct dispatcher *dispatcher);

/* After a refusal the call is still idle. */
enum submission dispatcher_submit(struct dispatcher *dispatcher, struct call *call);

/* Moves a waiting call ahead of the others of its priority, behind those moved before it. Does
 * nothing if it no longer waits. */
void dispatcher_hurry(struct dispatcher *dispatcher, struct call *call);

/* The last word before a running call reaches its origin. False if its lease in the fleet has
 * lapsed since it started: it is then back at the head of its line. */
bool dispatcher_confirm(struct dispatcher *dispatcher, struct call *call);

/* Its request leaves now. Needed only if call->is_timed. */
void dispatcher_sent(struct dispatcher *dispatcher, struct call *call);

/* A running call has its final response head. */
struct reaction dispatcher_answered(struct dispatcher *dispatcher, struct call *call,
                                    const struct answer *answer);

/* Puts a running call that was refused back at the head of its line, to start again after the
 * pause or else a delay that doubles with `attempt`, counted from 1. */
void dispatcher_retry(struct dispatcher *dispatcher, struct call *call, unsigned attempt);

/* A running call needs one more start: it gives its slot back, and leads the line. */
void dispatcher_restart(struct dispatcher *dispatcher, struct call *call);

/* An answered call goes on like an unlimited one, or takes its slot back, even past the limits. */
void dispatcher_lend_slot(struct dispatcher *dispatcher, struct call *call, bool lent);

/* How long a call like this running one would wait in line if it came now: at the pace since it
 * started, or at that of a rate which holds the line. */
nanos dispatcher_expected_wait(const struct dispatcher *dispatcher, const struct call *call);

/* The one way out, queued or running. */
void dispatcher_finish(struct dispatcher *dispatcher, struct call *call, enum outcome outcome);

/* What the snapshot would say holds the call's host. */
enum hold dispatcher_explain(const struct dispatcher *dispatcher, const struct call *call);

/* How many bytes a snapshot needs now. */
size_t dispatcher_snapshot_size(const struct dispatcher *dispatcher, bool with_calls);

/* Writes a snapshot, and all that it points to, into a block of at least that size. */
void dispatcher_snapshot(const struct dispatcher *dispatcher, struct snapshot *block,
                         bool with_calls);
