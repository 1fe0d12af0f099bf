/* A tunnel's calls: what its turn counter decides, carried out with the dispatcher and reported. */
#pragma once

#include "proxy/permit.h"
#include "tunnel/relay.h"
#include "tunnel/turns.h"

struct tally;

/* The owner is to call tally_advance or, with a fault, tally_end. */
typedef void tally_event(struct tally *tally, const struct fault *fault);

struct tally {
    struct relay *relay;
    const char *host;
    tally_event *on_event;
    struct permit *permit; /* until its first turn, or for life if connections are what counts */
    struct caller caller;
    struct ticket ticket;
    struct turns turns;
    ev_timer timer;
    nanos timer_due;
    enum {
        REPORTED_NOTHING,
        REPORTED_EARLIER_CALLS,
        REPORTED_THIS_CALL, /* the running call goes on with one that was thought over */
    } reported;
    bool is_multiplexed;
};

/* Takes over the permit. The relay and the host must outlive the tally. */
void tally_init(struct tally *tally, struct relay *relay, const char *host, struct permit *permit,
                tally_event *on_event);

/* For the relay's hook of that name. */
size_t tally_inspect(struct tally *tally, enum side from, const uint8_t *data, size_t size);

/* Carries out what follows from the last event. False, with the fault, if a call is refused. */
bool tally_advance(struct tally *tally, struct fault *fault);

/* Whether the client has left while its request waits. */
bool tally_is_forsaken(const struct tally *tally);

/* Finishes and reports whatever call it has. `fault` may be NULL. */
void tally_end(struct tally *tally, const struct fault *fault);
