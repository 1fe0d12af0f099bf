/*
 * Counts requests in a tunnel that cannot be read. A turn is what the client says and what the
 * origin answers; it needs a slot from its first byte until the answer has gone quiet.
 *
 *            the client speaks       admitted          the origin speaks
 *      NONE ------------------> WAITING ------> ASKING ----------------> ANSWERING
 *       ^ |                        ^              |                       | | ^
 *       | |                        +--------------|-- the client speaks --+ | |
 *       +-|----------- timeouts.turn -------------+------- quiet -----------+ |
 *         +---------------------- the origin speaks again --------------------+
 *
 * Bytes and time go in, and decisions come out: nothing here touches a socket, a clock or the
 * dispatcher. After each event the owner takes the decisions and carries them out.
 */
#pragma once

#include "tunnel/habits.h"
#include "tunnel/handshake.h"
#include "tunnel/side.h"

enum turn_phase {
    TURN_NONE,
    TURN_DELAYED, /* a first request, kept back until the origin's greeting is out of the way */
    TURN_WAITING,
    TURN_ASKING,
    TURN_ANSWERING,
};

/* Flags, to be carried out in this order. */
enum decision {
    DECIDE_LEARN = 1 << 0,    /* add `lesson` to the host's habits, and clear it */
    DECIDE_RELEASE = 1 << 1,  /* finish the call */
    DECIDE_SUBMIT = 1 << 2,   /* ask for a slot; call turns_admitted once it is there */
    DECIDE_RECOUNT = 1 << 3,  /* take a slot at once: the origin is at work already */
    DECIDE_HURRY = 1 << 4,    /* let the waiting call go first */
    DECIDE_END_DIAL = 1 << 5, /* the tunnel is no longer dialled ahead of its first turn */
};

struct turns {
    /* Set by the owner, and afresh at each tick, lesson and call. */
    struct habits habits;
    nanos timeout; /* timeouts.turn */

    /* For the owner to read. */
    struct lesson lesson;
    enum turn_phase phase;
    bool is_dialled_ahead;

    unsigned decisions;
    struct record_reader readers[SIDE_COUNT];
    struct handshake handshake;
    bool is_backed_up[SIDE_COUNT];
    bool has_asked;         /* some turn has been admitted */
    bool is_answered;       /* the last that was */
    bool record_is_answer;  /* the one that the origin is sending */
    bool may_resume;        /* more from the origin belongs to the last turn */
    bool is_prompted;       /* the client's last short record may draw a short reply */
    bool is_hurried;        /* the waiting call */
    bool is_greeted;        /* the origin spoke between the handshake and the first request */
    bool is_closed;         /* no more turns begin */
    bool is_refusing;       /* and the client has tried to begin one */
    bool origin_has_ended;  /* nothing can be answered any more */
    uint8_t records_heard;  /* long ones since the handshake, while they may be tickets */
    uint16_t ticket_length; /* of the last of them */
    nanos spoke_at;         /* when the client, or the origin's handshake, last moved */
    nanos heard_at;         /* when the origin last said something that counts */
    nanos phase_ends_at;    /* a turn's time-out; before the first, the end of any delay */
    nanos duplex_until;     /* while the client may speak on in an answered turn */
    nanos idle_before;      /* how long the origin had been silent when the turn was admitted */
    nanos pause;            /* the longest within this turn's answer */
    nanos doubtful_pause;   /* one that ended with what may be the origin's goodbye */
    nanos taught_pause;     /* what the host was told of this turn; negative if nothing */
};

void turns_init(struct turns *turns, nanos now);

/*
 * Returns how many of the bytes may pass; offer the rest again once turns_holds_client is false.
 * `data` may be NULL, for bytes that pass unread, when turns_may_skip says so.
 */
size_t turns_client_sent(struct turns *turns, const uint8_t *data, size_t size, nanos now);
/* The origin's bytes always pass. */
void turns_origin_sent(struct turns *turns, const uint8_t *data, size_t size, nanos now);
bool turns_may_skip(const struct turns *turns, enum side from, nanos now);

/* Whether bytes from this side are waiting for the other to take them. */
void turns_backed_up(struct turns *turns, enum side from, bool is_backed_up, nanos now);
void turns_admitted(struct turns *turns, nanos now);
void turns_origin_ended(struct turns *turns);

/* Lets the present or first turn finish, and holds any later one for good. */
void turns_close(struct turns *turns);
/* The tunnel is gone: gives up whatever it holds. */
void turns_end(struct turns *turns);

/* When to call turns_tick, which may also be called early; NEVER for an idle tunnel. */
nanos turns_deadline(const struct turns *turns, nanos now);
void turns_tick(struct turns *turns, nanos now);

/* The flags of enum decision that have been raised since the last time. */
unsigned turns_take_decisions(struct turns *turns);

static inline bool turns_holds_client(const struct turns *turns)
{
    return turns->phase == TURN_DELAYED || turns->phase == TURN_WAITING || turns->is_refusing;
}

static inline bool turns_is_idle(const struct turns *turns)
{
    return turns->phase == TURN_NONE && !turns->is_dialled_ahead;
}
