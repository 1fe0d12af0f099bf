/*
 * An origin closes a connection whose next request waits too long, and the request is lost. So such
 * a request is hurried to the head of the line; but if all were, the calls on new connections would
 * starve. So in a long queue a tunnel is retired: the end of its answer is kept back until the
 * origin closes, and the client, which gets both together, queues with a new connection.
 *
 * Some clients send their next request before they look for the close, and lose it. So the first
 * tunnel to retire is a trial: those that follow it turn back in time unless it has gone well, and
 * none retires once it has not.
 */
#pragma once

#include "tunnel/habits.h"

/* A zeroed one is that of a new tunnel. */
struct keepalive {
    enum {
        KEEPALIVE_CALM,
        KEEPALIVE_AT_RISK, /* a request waits on a connection that has been used */
        KEEPALIVE_RETIRING,
        KEEPALIVE_FOLLOWING, /* retiring, behind a trial */
        KEEPALIVE_RETIRED,   /* and the client has yet to show what it makes of that */
    } state;
    /* Set by the owner. Unless the origin says goodbye in TLS, the client overlooks the close, and
     * its request fails before a byte of it could show that. */
    bool needs_goodbye;
    nanos asked_at, admitted_at; /* of the last turn */
    nanos idle_limit;            /* as it was expected to be when the tunnel began to retire */
};

/* An answer begins. `expected_wait` is that of a call that joined the host's queue now. */
void keepalive_answered(struct keepalive *keepalive, const struct habits *habits,
                        nanos expected_wait, nanos now);

/* When to hurry the waiting request, or to stop retiring. The origin last spoke at `heard_at`. */
nanos keepalive_deadline(const struct keepalive *keepalive, const struct habits *habits,
                         nanos heard_at);

static inline bool keepalive_is_retiring(const struct keepalive *keepalive)
{
    return keepalive->state == KEEPALIVE_RETIRING || keepalive->state == KEEPALIVE_FOLLOWING;
}
