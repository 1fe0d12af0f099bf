/* One request for a slot. Its owner embeds it and keeps it in place until it has finished. */
#pragma once

#include "base/address.h"
#include "base/clock.h"
#include "base/heap.h"

#include <uthash.h>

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
    PLACE_LINE,   /* queued, in a line of its gate */
    PLACE_STRAYS, /* likewise, but it came later than its serial says */
    PLACE_PARKED, /* queued, held by its credential or its bucket */
    PLACE_DELAY,  /* queued, waiting out the delay before a retry */
    PLACE_INBOX,  /* running, and its owner has yet to hear of it */
};

/* The hash of what `hash` stands for, followed by these bytes. Routes and buckets are stored under
 * these, so the function must not change. */
static inline uint32_t hash_more(uint32_t hash, const void *bytes, size_t size)
{
    unsigned more;
    HASH_FNV(bytes, size, more);
    return hash * 31 + more;
}

/* What becomes of a new call for which there is no room. */
enum if_full {
    IF_FULL_REFUSE,
    IF_FULL_WAIT,
    IF_FULL_GO_ON, /* with an earlier call: it takes a slot at once, even past limits */
};

/* What a call asks for. */
struct ask {
    const char *host;    /* as authority_host writes it; read only during the submission */
    uint64_t credential; /* a hash; 0 if it has none, or none can be seen */
    uint32_t route;      /* a hash; 0 if it cannot be seen */
    uint64_t size;       /* of its body, if known */
    nanos arrived_at;    /* if it has waited elsewhere, it lines up as of then; else 0 */
    enum call_kind kind;
    enum if_full if_full;
    uint8_t level;  /* below PRIORITY_LEVELS; higher goes first */
    bool unlimited; /* by its listener */
};

struct call {
    /* Set by the owner before it submits the call. */
    struct ask ask;
    const char *method;
    const struct endpoint *client;
    struct inbox *inbox;
    void (*start)(struct call *call); /* run by the inbox's loop if the call had to wait */
    bool gave_up; /* set before it is finished: its client would wait no longer */

    /* The dispatcher's, and changed by other threads: zero them once, then leave them alone.
     * The booleans are no further states: each is set by another part, and ends at its own time. */
    enum call_state state;
    enum call_place place;
    uint8_t rank;             /* of the line in which it waits */
    bool is_exempt;           /* unlimited, by its listener or its host */
    bool has_drawn;           /* on allowances, which have yet to hear of its end */
    bool is_timed;            /* one of them wants to know when it is sent */
    bool is_leased;           /* it started on one of the fleet's permits */
    unsigned refusals;        /* by the origin, of all its attempts */
    unsigned retries;         /* that its host's rule allows */
    unsigned released_before; /* its gate's count when it started */
    uint32_t refused_in;      /* the bucket, which its retry then draws on */
    nanos resume_at;          /* the end of the pause that its refusal has caused or met; else 0 */
    struct host *host;
    struct credential *credential; /* NULL unless something is known of it */
    struct scope *bucket; /* the one that it draws on or, while queued, was last parked at */
    struct scope *parked_at;
    nanos since;    /* when it began to wait or to run */
    int64_t serial; /* the time when it joined a line or started, made unique */
    struct call *host_prev, *host_next;
    union {
        struct {
            struct call *prev, *next; /* in a line or an inbox */
        };
        struct heap_node node; /* in its other places */
    };
};

enum submission {
    SUBMISSION_STARTED,
    SUBMISSION_STARTED_UNLIMITED,
    SUBMISSION_QUEUED,
    SUBMISSION_QUEUE_FULL, /* or the call is IF_FULL_REFUSE */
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
