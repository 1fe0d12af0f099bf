/*
 * An origin closes a connection whose next request waits too long, and the request is lost. So no
 * request on a used connection waits longer than the origin is known to allow: it is hurried to the
 * head of the line. In a longer queue that would starve the calls on new connections, and so a
 * tunnel is retired: the end of its answer is kept back, which keeps the client from asking again.
 *
 * One tunnel retires as a trial, for about as long as calls wait. While the origin keeps it open,
 * those answered later may wait as long. If the origin closes it, the client gets the close with
 * the answer and queues with a new connection; if that goes well, others retire too.
 */
#pragma once

#include "tunnel/habits.h"

/* A zeroed one is that of a new tunnel. */
struct keepalive {
    enum {
        KEEPALIVE_CALM,
        KEEPALIVE_AT_RISK, /* a request waits on a connection that has been used */
        KEEPALIVE_RETIRING,
        KEEPALIVE_RETIRED, /* and the client has yet to show what it makes of that */
    } state;
    bool is_hasty;               /* the client may ask again before it looks for a close */
    nanos asked_at, admitted_at; /* of the last turn */
    nanos idle_before;           /* how long the connection had lain idle by then */
    nanos patience;              /* how long the answer's end is kept back at most */
};

/* An answer begins. `expected_wait` is that of a call that joined the host's queue now. */
void keepalive_answered(struct keepalive *keepalive, const struct habits *habits,
                        nanos expected_wait, nanos now);

/* When to hurry the waiting request, or to stop retiring. The origin last spoke at `heard_at`. */
nanos keepalive_deadline(const struct keepalive *keepalive, const struct habits *habits,
                         nanos heard_at);
