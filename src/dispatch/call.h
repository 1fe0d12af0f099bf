/* One request for a slot. Its owner embeds it and keeps it in place until it has finished. */
#pragma once

#include "base/address.h"
#include "base/clock.h"
#include "base/heap.h"

enum call_kind {
    CALL_REQUEST,    /* a request that the proxy can see */
    CALL_TURN,       /* one request and its answer in a tunnel, as far as can be told */
    CALL_CONNECTION, /* a tunnel's whole life */
    CALL_DIAL,       /* leave to dial a tunnel ahead of its first turn; takes no slot */
};

enum call_state {
    CALL_IDLE, /* not submitted, or finished */
    CALL_QUEUED,
    CALL_RUNNING,
};

/* Where a call is linked in, besides its host's list. */
enum call_place {
    PLACE_NONE,
    PLACE_LINE,  /* queued, in a line of its gate */
    PLACE_DELAY, /* queued, waiting out the delay before a retry */
    PLACE_INBOX, /* running, and its owner has yet to hear of it */
};

/* What a call asks for. */
struct ask {
    const char *host; /* as authority_host writes it; read only during the submission */
    enum call_kind kind;
    uint8_t level;  /* below PRIORITY_LEVELS; higher goes first */
    bool unlimited; /* by its listener */
    bool may_wait;  /* if false it starts at once or is refused */
    bool under_way; /* it goes on with an earlier call: it takes a slot at once, even past limits */
};

/* What the origin made of it. */
struct answer {
    unsigned status;
    nanos wait; /* negative if it names none */
};

struct call {
    /* Set by the owner before it submits the call. */
    struct ask ask;
    const char *method;
    const struct endpoint *client;
    struct inbox *inbox;
    void (*start)(struct call *call); /* run by the inbox's loop if the call had to wait */

    /* The dispatcher's, and changed by other threads: zero them once, then leave them alone. */
    enum call_state state;
    enum call_place place;
    uint8_t rank;      /* of the line in which it waits */
    bool is_exempt;    /* unlimited, by its listener or its host */
    bool is_resumed;   /* its start was paid for by the call that it goes on with */
    bool is_probe;     /* the first after a pause, and not yet answered */
    bool is_leased;    /* it started on one of the fleet's permits */
    bool gave_up;      /* it finished because its client would wait no longer */
    unsigned refusals; /* by the origin, of all its attempts */
    struct host *host;
    nanos since;    /* when it began to wait or to run */
    int64_t serial; /* drawn when it joins a line or starts; lower is older */
    struct call *host_prev, *host_next;
    union {
        struct {
            struct call *prev, *next; /* in a line or an inbox */
        };
        struct heap_node delay;
    };
};

enum submission {
    SUBMISSION_STARTED,
    SUBMISSION_STARTED_UNLIMITED,
    SUBMISSION_QUEUED,
    SUBMISSION_QUEUE_FULL, /* or the call may not wait */
    SUBMISSION_TOO_MANY_HOSTS,
    SUBMISSION_NO_MEMORY,
    SUBMISSION_CLOSED,
};

/* Whether it has been submitted and has not finished. Only its owner may ask. */
static inline bool call_is_live(const struct call *call)
{
    return call->host != NULL;
}

/* The call's host, as submitted; valid until the call finishes. */
const char *call_host(const struct call *call);
