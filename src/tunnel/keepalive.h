/*
 * An origin closes a connection whose next request waits too long, and the request is lost. So such
 * a request is hurried to the head of the line; but if all were, the calls on new connections would
 * starve. So in a long queue a tunnel is retired: the end of its answer is kept back until the
 * origin closes, and the client, which gets both together, queues with a new connection.
 */
#pragma once

#include "tunnel/habits.h"

/* A zeroed one is that of a new tunnel. */
struct keepalive {
    enum {
        KEEPALIVE_CALM,
        KEEPALIVE_AT_RISK, /* a request waits on a connection that has been used */
        KEEPALIVE_RETIRING,
    } state;
    nanos asked_at, admitted_at; /* of the last turn */
    nanos idle_limit;            /* as it was expected to be when the tunnel began to retire */
};

/* An answer begins. `expected_wait` is that of a call that joined the host's queue now. */
void keepalive_answered(struct keepalive *keepalive, const struct habits *habits,
                        nanos expected_wait, nanos now);

/* When to hurry the waiting request, or to stop retiring. The origin last spoke at `heard_at`. */
nanos keepalive_deadline(const struct keepalive *keepalive, const struct habits *habits,
                         nanos heard_at);
