/* A call as its worker holds it: with the queue time-out, its share of descriptors and its times.
 */
#pragma once

#include "dispatch/answer.h"
#include "proxy/proxy.h"
#include "report/record.h"

struct ticket;

struct ticket_events {
    /* A call that had to wait may start. */
    void (*on_start)(struct ticket *ticket);
    /* It has timed out in the queue or was cancelled. This must finish the ticket, and no other. */
    void (*on_abort)(struct ticket *ticket, const struct fault *fault);
};

enum ticket_state {
    TICKET_IDLE, /* not submitted, refused or finished */
    TICKET_WAITS,
    TICKET_RUNS,
    TICKET_REFUSED = TICKET_IDLE,
};

struct ticket {
    struct call call;
    struct proxy *proxy;
    const struct ticket_events *events;
    ev_timer queue_timer;
    nanos since; /* when it last began to wait or run */
    nanos wait, upstream_time;
    enum ticket_state state;
    bool started; /* at some time since it was submitted */
    bool holds_descriptors;
    struct ticket *prev, *next;
};

static inline bool ticket_waits(const struct ticket *ticket)
{
    return ticket->state == TICKET_WAITS;
}

static inline bool ticket_is_live(const struct ticket *ticket)
{
    return ticket->state != TICKET_IDLE;
}

/* `caller` and `method` must outlive the ticket. It may be submitted again after it finishes. */
void ticket_init(struct ticket *ticket, struct proxy *proxy, const struct caller *caller,
                 const char *method, const struct ticket_events *events);

/* While descriptors are short a request may not wait; a tunnel, which has its own already, may. */
enum ticket_state ticket_submit(struct ticket *ticket, enum call_kind kind, const char *host,
                                struct fault *fault);

/* Takes a slot again at once, even past the limits, for a turn that was wrongly thought over. */
bool ticket_resume(struct ticket *ticket, const char *host);

/* These do what dispatcher.h says of their namesakes. After a retry, a restart or a
 * confirmation that fails, the ticket waits. */
void ticket_hurry(struct ticket *ticket);
nanos ticket_expected_wait(const struct ticket *ticket);
void ticket_sent(struct ticket *ticket);
bool ticket_confirm(struct ticket *ticket);
void ticket_restart(struct ticket *ticket);
void ticket_retry(struct ticket *ticket, unsigned attempt);

/* Reports a pause that begins with it. Returns whether it is a refusal that may be retried. */
bool ticket_answered(struct ticket *ticket, const struct answer *answer);

/* A running call gives up its slot and goes on like an unlimited one, or takes the slot back. */
void ticket_lend_slot(struct ticket *ticket, bool lent);

/* What the waiting calls of a live ticket's host wait for, in the words of the status. */
const char *ticket_held_by(const struct ticket *ticket);

/* Leaves the queue or frees the slot. Does nothing to a ticket that holds neither. */
void ticket_finish(struct ticket *ticket, enum outcome outcome);

/* What the ticket knows of its last call; the owner adds the rest and reports it. */
struct call_record ticket_record(const struct ticket *ticket);

/* Logs a failure that the operator should know of, without flooding. */
void log_fault(const char *host, const struct fault *fault);
