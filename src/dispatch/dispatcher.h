/*
 * Decides which call runs next. It knows no sockets, no clock and no lock: time is passed in, and
 * must never go back.
 *
 * States. A call is idle, queued or running, and set_state alone changes that:
 *
 *     idle --submit--> queued --promotion--> running --finish--> idle
 *       |                |  ^------retry-------' ^
 *       |                '--finish--> idle       |
 *       '--submit, with room---------------------'
 *
 * A queued call is in exactly one place: a line of its host's gate, its host's line of dials, or
 * the heap of retries that wait out a delay. A running call holds a slot of its gate and one of the
 * global limit, unless it is unlimited or a dial.
 *
 * No scanning. A gate with calls in line is in at most one heap, according to its verdict: `ready`
 * if it may start a call, by that call's rank and ticket; `timed` if only time holds it; and none
 * if it waits for one of its own calls or for the operator. Every function here ends by promoting
 * from `ready` until that is empty or the global limit is reached. So when a new call finds room,
 * nobody who could use that room is waiting for it.
 *
 * Owners. A call's memory is its owner's; the dispatcher links it in from submission to finish,
 * and allocates only hosts and gates. Finishing is the one way out, from any state, and only the
 * owner does it: a cancelled call keeps its slot until its transfer has really ended.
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

struct dispatcher_settings {
    unsigned max_requests;
    unsigned max_queued;
    nanos max_pause;
    struct policies policies;
};

/* Zero it, then configure it. */
struct dispatcher {
    struct totals totals;
    nanos max_pause;
    bool closed;
    int64_t last_ticket;
    struct hosts hosts;

    struct ranking ranking; /* of `ready` */
    struct heap ready[RANKS];
    struct heap timed;
    struct heap delayed; /* of calls */

    const struct fleet_member *members; /* listed in snapshots */
    size_t member_count;

    struct call *admitted; /* promoted since dispatcher_take_admitted last returned NULL */
};

/* False, and nothing changes, if the global limit is 0. The policies must outlive their use. */
bool dispatcher_configure(struct dispatcher *dispatcher, const struct dispatcher_settings *settings,
                          nanos now);
void dispatcher_destroy(struct dispatcher *dispatcher);

/* After any other function, take until NULL the calls that waited and now run, in that order. */
struct call *dispatcher_take_admitted(struct dispatcher *dispatcher);

/* When to call dispatcher_advance if nothing else happens; NEVER if time changes nothing. */
nanos dispatcher_deadline(const struct dispatcher *dispatcher);
void dispatcher_advance(struct dispatcher *dispatcher, nanos now);

/* These do what admission.h says of their namesakes. `dial_window` matters only to a dial. */
enum submission dispatcher_submit(struct dispatcher *dispatcher, struct call *call,
                                  const char *host_name, unsigned dial_window, nanos now);
void dispatcher_finish(struct dispatcher *dispatcher, struct call *call, enum outcome outcome,
                       nanos now);
void dispatcher_answered(struct dispatcher *dispatcher, struct call *call, unsigned status,
                         nanos retry_after, nanos now);
void dispatcher_retry(struct dispatcher *dispatcher, struct call *call, unsigned attempt,
                      nanos now);
bool dispatcher_confirm(struct dispatcher *dispatcher, struct call *call, nanos now);
void dispatcher_hurry(struct dispatcher *dispatcher, struct call *call, nanos patience, nanos now);
bool dispatcher_pause(struct dispatcher *dispatcher, const char *host_name, nanos now);
void dispatcher_resume(struct dispatcher *dispatcher, const char *host_name, nanos now);
bool dispatcher_set_limit(struct dispatcher *dispatcher, const char *host_name, unsigned limit,
                          nanos now);
void dispatcher_set_fleet(struct dispatcher *dispatcher, struct fleet_status status, nanos now);
bool dispatcher_take_changed(struct dispatcher *dispatcher, struct gate_name *name);
struct claim dispatcher_claim(struct dispatcher *dispatcher, const struct gate_name *name,
                              nanos now);
void dispatcher_grant(struct dispatcher *dispatcher, const struct gate_name *name,
                      const struct grant *grant, nanos now);

/* Puts a gate where its verdict says. Needed after any change to it, and then an advance. */
void dispatcher_place(struct dispatcher *dispatcher, struct gate *gate, nanos now);

/* Puts a list of queued calls that have no place at the ends of their lines, oldest first. */
void dispatcher_line_up(struct dispatcher *dispatcher, struct call *calls, nanos now);

/* Lets as many of the host's dials run as its window allows. */
void dispatcher_promote_dials(struct dispatcher *dispatcher, struct host *host, nanos now);

/* How many bytes a snapshot needs now. */
size_t dispatcher_snapshot_size(const struct dispatcher *dispatcher, bool with_calls);

/* Writes a snapshot, and all that it points to, into a block of at least that size. */
void dispatcher_snapshot(const struct dispatcher *dispatcher, struct snapshot *block,
                         bool with_calls, nanos now);
