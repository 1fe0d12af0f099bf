/*
 * Counts requests in a tunnel that cannot be read. A turn is what the client says and what the
 * origin answers; it needs a slot from its first byte until the answer has gone quiet.
 *
 *            the client speaks       admitted          the origin speaks
 *      NONE ------------------> WAITING ------> ASKING ----------------> ANSWERING
 *       ^ |                      ^   ^           |  |                     | | ^
 *       | |                      |   +- HTTP/2 --+  |                     | | |
 *       | |                      +------------------|- the client speaks -+ | |
 *       +-|----------- timeouts.turn ---------------+----- quiet -----------+ |
 *         +---------------------- the origin speaks again --------------------+
 *
 * Some turns are followed without a call, only to tell when the tunnel is idle: a stream of
 * events, and all but the opening of a protocol that is not HTTP.
 *
 * Bytes and time go in, and decisions come out: nothing here touches a socket, a clock or the
 * dispatcher. After each event the owner takes the decisions and carries them out.
 */
#pragma once

#include "tunnel/held.h"
#include "tunnel/keepalive.h"
#include "tunnel/rhythm.h"

enum turn_phase {
    TURN_NONE,
    TURN_DELAYED,  /* a first request, kept back until the origin's greeting is out of the way */
    TURN_WAITING,  /* for a slot */
    TURN_FORSAKEN, /* the client seems to have said goodbye behind its request */
    TURN_ASKING,
    TURN_ANSWERING,
};

enum turns_state {
    TURNS_OPEN,
    TURNS_CLOSING, /* no turn but the first may begin */
    TURNS_ENDED,   /* nothing can be answered any more */
};

/* Flags, to be carried out in this order. */
enum decision {
    DECIDE_LEARN = 1 << 0,       /* add `lesson` to the host's habits, and clear it */
    DECIDE_RELEASE = 1 << 1,     /* finish the call */
    DECIDE_RECOUNT = 1 << 2,     /* take a slot at once: the origin is at work already */
    DECIDE_HURRY = 1 << 3,       /* let the waiting call go first */
    DECIDE_END_DIAL = 1 << 4,    /* the tunnel is no longer dialled ahead of its first turn */
    DECIDE_MULTIPLEXED = 1 << 5, /* it may carry more requests than it has slots */
    DECIDE_RESUME = 1 << 6,      /* offer the client's held bytes again */
    DECIDE_RESTART = 1 << 7,     /* have the running call admitted once more */
    DECIDE_SUBMIT = 1 << 8,      /* ask for a slot; after either, call turns_admitted */
};

/* The present or last turn. */
struct turn {
    size_t first_length; /* of the record that began it */
    unsigned starts;     /* how often it has been admitted */
    bool has_call;
    bool has_body;
};

struct turns {
    /* Set by the owner, and afresh at each tick and lesson and ahead of each answer. */
    struct habits habits;
    nanos timeout;       /* timeouts.turn */
    nanos expected_wait; /* of a call that joined the host's queue now */

    /* For the owner to read. */
    struct lesson lesson;
    enum turn_phase phase;
    bool is_dialled_ahead;

    bool makes_calls;
    bool is_backed_up[SIDE_COUNT];
    unsigned count; /* of the turns that have been admitted */
    enum turns_state state;
    unsigned decisions;
    enum meaning origin_meaning; /* of the record that it is sending */
    struct record_reader readers[SIDE_COUNT];
    struct classifier classifier;
    struct turn turn;
    struct rhythm answer;
    struct held held;
    struct keepalive keepalive;
    size_t admitted_size; /* records that begin within so many of the client's bytes may pass */
    nanos spoke_at;       /* when the client, or the origin's handshake, last moved */
    nanos phase_ends_at;  /* a turn's time-out; before the first, the end of any delay */
    nanos duplex_until;   /* while the client may speak on in an answered turn */
};

void turns_init(struct turns *turns, bool makes_calls, nanos now);

/*
 * Returns how many of the bytes may pass. Offer the rest again, with whatever has come behind it,
 * when more arrives and at DECIDE_RESUME. `data` may be NULL, for bytes that pass unread, when
 * turns_may_skip says so.
 */
size_t turns_client_sent(struct turns *turns, const uint8_t *data, size_t size, nanos now);
/* The origin's bytes always pass, though see turns_is_retiring. */
void turns_origin_sent(struct turns *turns, const uint8_t *data, size_t size, nanos now);
bool turns_may_skip(const struct turns *turns, enum side from, nanos now);

/* Whether bytes from this side are waiting for the other to take them. */
void turns_backed_up(struct turns *turns, enum side from, bool is_backed_up, nanos now);
void turns_admitted(struct turns *turns, nanos now);
/* The origin has closed, and not because the client did. */
void turns_origin_left(struct turns *turns, nanos now);

/* Lets the present or first turn finish, and holds any later one for good. */
void turns_close(struct turns *turns);
/* Nothing more can be answered: gives up whatever it holds. */
void turns_end(struct turns *turns);

/* When to call turns_tick, which may also be called early; NEVER for an idle tunnel. */
nanos turns_deadline(const struct turns *turns, nanos now);
void turns_tick(struct turns *turns, nanos now);

/* The flags of enum decision that have been raised since the last time. */
unsigned turns_take_decisions(struct turns *turns);

/* Whether to keep back the origin's last bytes until it closes; see keepalive.h. */
static inline bool turns_is_retiring(const struct turns *turns)
{
    return turns->keepalive.state == KEEPALIVE_RETIRING;
}

static inline bool turns_is_tls(const struct turns *turns)
{
    return turns->readers[SIDE_CLIENT].is_tls;
}

static inline bool turns_is_idle(const struct turns *turns)
{
    return turns->phase == TURN_NONE && !turns->is_dialled_ahead && !turns_is_retiring(turns);
}
