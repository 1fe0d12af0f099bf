/*
 * One tunnel, as connect.c (its life), connect_dial.c (its opening) and connect_turns.c (its calls)
 * share it. Any of their functions that takes a tunnel may end it, unless it says otherwise.
 */
#pragma once

#include "proxy/connect.h"
#include "proxy/ticket.h"
#include "tunnel/relay.h"
#include "tunnel/turns.h"
#include "upstream/dial.h"

enum counting {
    COUNTING_NOTHING, /* an upgraded connection */
    COUNTING_TURNS,
    COUNTING_LIFE, /* its turns are still followed, but only to tell when it is idle */
};

/* What a tunnel needs only until its first turn. */
struct opening {
    struct tunnel *tunnel;
    struct ticket permit; /* to dial ahead */
    struct dial *dial;
    struct stream origin; /* if it came ready dialled */
    struct route route;
    char via[]; /* empty if there is none */
};

struct tunnel {
    struct tunnels *tunnels;
    struct tunnel *prev, *next;
    struct relay relay;
    struct opening *opening;
    enum counting counting;
    bool is_open;         /* the origin is connected, and the client has been told so */
    bool was_answered;    /* before it became this tunnel */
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

/* Ends the tunnel. With a fault, the client gets it as a response or, once open, as a reset. */
void tunnel_end(struct tunnel *tunnel, const struct fault *fault);
/* Carries out what follows from an event, and ends the tunnel if it is over. */
void tunnel_advance(struct tunnel *tunnel);
void tunnel_attach_origin(struct tunnel *tunnel, struct stream *origin, struct buffer *early);

/* connect_dial.c */

/* Waits for leave to dial, dials, and answers the client. */
void opening_begin(struct tunnel *tunnel, const struct authority *target, const char *via,
                   struct stream *origin);
void opening_dial(struct tunnel *tunnel);
/* Never ends the tunnel. */
void opening_free(struct tunnel *tunnel);

/* connect_turns.c; none of these ends the tunnel. */

void counting_init(struct tunnel *tunnel);
/* The origin is connected. */
void counting_open(struct tunnel *tunnel);
/* Carries out the decisions of the turn counter. False, with the fault, if a call is refused. */
bool counting_advance(struct tunnel *tunnel, struct fault *fault);
/* Finishes and reports whatever call the tunnel has. */
void counting_end(struct tunnel *tunnel, enum outcome outcome);
