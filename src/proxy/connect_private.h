/*
 * One tunnel, as connect.c (its life) and connect_turns.c (its calls)
 * share it. Any of their functions that takes a tunnel may end it, unless it says otherwise.
 */
#pragma once

#include "proxy/connect.h"
#include "proxy/ticket.h"
#include "tunnel/relay.h"
#include "tunnel/turns.h"

enum counting {
    COUNTING_NOTHING, /* an upgraded connection */
    COUNTING_TURNS,
    COUNTING_LIFE, /* its turns are still followed, but only to tell when it is idle */
};

struct tunnel {
    struct tunnels *tunnels;
    struct tunnel *prev, *next;
    struct relay relay;
    struct permit *permit; /* until its first turn, or for life if that is what counts */
    struct idler idler;
    enum counting counting;
    bool is_recounted;    /* the running call continues one that has been reported */
    bool has_reported;    /* some call */
    bool has_logged_wait; /* of a client that gave up */
    struct caller caller;
    struct ticket ticket;
    struct turns turns;
    ev_timer timer;
    nanos timer_due;
    char host[];
};

struct tunnels {
    struct proxy *proxy;
    struct tunnel *all;
    struct relay_commons commons;
};

/* connect.c */

/* Ends the tunnel. With a fault, the client gets a reset. */
void tunnel_end(struct tunnel *tunnel, const struct fault *fault);
/* Carries out what follows from an event, and ends the tunnel if it is over. */
void tunnel_advance(struct tunnel *tunnel);
/* Never ends the tunnel. */
void tunnel_drop_permit(struct tunnel *tunnel);

/* connect_turns.c; none of these ends the tunnel. */

void counting_init(struct tunnel *tunnel);
/* Carries out the decisions of the turn counter. False, with the fault, if a call is refused. */
bool counting_advance(struct tunnel *tunnel, struct fault *fault);
/* Finishes and reports whatever call the tunnel has. */
void counting_end(struct tunnel *tunnel, enum outcome outcome);
