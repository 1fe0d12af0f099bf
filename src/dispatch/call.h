/* One request for a slot. Its owner embeds it and keeps it in place until it has finished. */
#pragma once

#include "base/address.h"
#include "base/clock.h"

enum call_kind {
    CALL_REQUEST,    /* a request that the proxy can see */
    CALL_TURN,       /* one request and its answer in a tunnel, as far as can be told */
    CALL_CONNECTION, /* a tunnel's whole life */
    CALL_DIAL,       /* leave to dial a tunnel ahead of its first turn; takes no slot */
};

enum call_state {
    CALL_IDLE, /* not submitted, or finished */
    CALL_QUEUED,
    CALL_RUNNING,
};

struct call {
    /* Set by the owner before it submits the call. */
    enum call_kind kind;
    uint8_t level;  /* below PRIORITY_LEVELS; higher goes first */
    bool unlimited; /* by its listener */
    bool may_wait;  /* if false it starts at once or is refused */
    const char *method;
    const struct endpoint *client;
    struct inbox *inbox;
    void (*start)(struct call *call); /* run by the inbox's loop if the call had to wait */

    /* The dispatcher's. */
    enum call_state state;
    struct host *host;
    struct call *prev, *next;
};

enum submission {
    SUBMISSION_STARTED,
    SUBMISSION_STARTED_UNLIMITED,
    SUBMISSION_QUEUED,
    SUBMISSION_QUEUE_FULL, /* or the call may not wait */
    SUBMISSION_NO_MEMORY,
    SUBMISSION_CLOSED,
};
