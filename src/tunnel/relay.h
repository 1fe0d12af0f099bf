/*
 * Carries bytes both ways between two streams, with back-pressure and half-close. Small amounts
 * are copied through the loop's one buffer and bulk is spliced, so an idle relay owns nothing but
 * its two sockets.
 *
 * When one end fails, what it had sent is still delivered, and then the other end is reset.
 */
#pragma once

#include "base/buffer.h"
#include "base/stream.h"
#include "tunnel/batch.h"
#include "tunnel/side.h"

struct relay;

/* The first two may be NULL: then everything passes. */
struct relay_hooks {
    /* Sees each byte before it is sent on, and returns how many may go. The rest is offered again
     * when more has come behind it, and after relay_resume. `data` is NULL for spliced bytes, all
     * of which go. */
    size_t (*inspect)(struct relay *relay, enum side from, const uint8_t *data, size_t size);
    /* Whether the next bytes may be spliced. */
    bool (*may_skip)(struct relay *relay, enum side from);
    /* After each round of work. Of the hooks, only this one may call the functions below. */
    void (*on_change)(struct relay *relay);
};

enum flow {
    FLOW_OPEN,
    FLOW_ENDED,    /* nothing more will be read, though some may be left to send on */
    FLOW_FINISHED, /* and the other peer has been told so */
};

enum relay_state {
    RELAY_CARRYING,
    RELAY_WINDING_UP, /* an end has failed, and the other is still to get what it had sent */
    RELAY_OVER,       /* nothing is left but to close it */
};

/* One stream, and the bytes on their way from it to the other. */
struct relay_end {
    struct stream stream;
    ev_io watcher;
    enum hangup {
        HANGUP_UNWATCHED, /* it shows at the next read */
        HANGUP_WATCHED,
        HANGUP_CLOSED, /* the peer's sending side, at least */
        HANGUP_FAILED, /* a reset, or keep-alive went unanswered */
    } hangup;
    struct buffer backlog; /* read, and not yet sent on */
    size_t cleared;        /* how much of the backlog has passed inspection */
    size_t kept_back;      /* see relay_keep_back */
    struct pipe *pipe;     /* only while it holds bytes, and then the backlog is empty */
    uint64_t carried;      /* bytes read from it; the owner may reset the count */
    int error;             /* why it failed, or 0 */
    enum flow flow;
    bool is_held;       /* the rest of the backlog awaits relay_resume */
    bool is_bulky;      /* the last read was large */
    bool may_have_more; /* in its layer, where the socket does not show it */
};

struct relay {
    struct relay_commons *commons;
    const struct relay_hooks *hooks;
    struct relay_end ends[SIDE_COUNT];
    struct task task;
    struct batch batch;
    ev_timer half_close; /* runs from the first end on */
    enum relay_state state;
};

/* What the relays of one loop share. NULL on failure. */
struct relay_commons *relay_commons_new(struct loop *loop);
void relay_commons_free(struct relay_commons *commons);

void relay_init(struct relay *relay, struct relay_commons *commons,
                const struct relay_hooks *hooks);

/* Takes over a stream and, unless NULL, the bytes already read from it. Attach both at once. */
void relay_attach(struct relay *relay, enum side side, struct stream *stream, struct buffer *early);

void relay_resume(struct relay *relay, enum side from);
/* Until this side ends, its last `size` bytes stay behind. Any hook may call it. */
void relay_keep_back(struct relay *relay, enum side from, size_t size);
/* Has on_change called soon. */
void relay_wake(struct relay *relay);

/* Closes both streams; with `reset`, so that neither peer can take it for a clean end. */
void relay_close(struct relay *relay, bool reset);

/* How much of the backlog may be sent now. */
static inline size_t relay_sendable(const struct relay_end *from)
{
    return from->cleared - (from->flow != FLOW_OPEN ? 0 : MIN(from->cleared, from->kept_back));
}

/* Whether bytes from this side are waiting for the other to take them. */
static inline bool relay_is_backed_up(const struct relay *relay, enum side from)
{
    return relay_sendable(&relay->ends[from]) > 0 || relay->ends[from].pipe;
}

/* Whether this side's peer is known to have stopped sending, though bytes may be left to read. */
static inline bool relay_peer_has_closed(const struct relay *relay, enum side side)
{
    return relay->ends[side].flow != FLOW_OPEN || relay->ends[side].hangup >= HANGUP_CLOSED;
}
