/*
 * A stream that answers a GET may last for hours and cost its origin next to nothing, so it does
 * not keep its slot. An event stream gives it up for good. Any other answer without a length gives
 * it up while it is silent, since it may be one that has only paused.
 */
#pragma once

#include "http/response.h"
#include "proxy/ticket.h"

struct silence {
    struct ticket *ticket; /* NULL while nothing is watched */
    bool is_event_stream;
    nanos heard_at; /* NEVER while the client, not the origin, is the slow one */
    ev_timer timer; /* stopped while the slot is given up */
};

/* Does nothing to other answers. */
void silence_watch(struct silence *silence, struct ticket *ticket, const struct response *response);
/* A piece of the body has come, and the client had room for it or not. */
void silence_break(struct silence *silence, bool had_room);
/* Before the ticket finishes. */
void silence_stop(struct silence *silence);
