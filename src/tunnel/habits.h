/* What tunnels have learnt of how one host behaves, and the waits that follow from it. */
#pragma once

#include "base/clock.h"
#include "base/common.h"

/* A longer silence lies between two messages of a stream, not within one answer. */
#define LONGEST_PAUSE (10 * SECOND)
/* Apache, Node and Uvicorn close a connection that is idle for so long. Few do sooner. */
#define SHORT_IDLE_LIMIT (5 * SECOND)
/* How late an origin may be in closing an idle connection. Node adds a second to its limit. */
#define IDLE_LIMIT_SLACK (1500 * MILLISECOND)

enum {
    PAUSES_KEPT = 16
};

/* Where both are kept, the later name outweighs the earlier. */
enum evidence {
    EVIDENCE_NONE,
    EVIDENCE_FOR,
    EVIDENCE_AGAINST,
};

/* A zeroed one knows nothing. Durations are in milliseconds, to keep it small. */
struct habits {
    uint16_t pauses[PAUSES_KEPT]; /* the longest silence within each recent answer, newest first */
    uint8_t pause_count;
    uint8_t silences;         /* handshakes in a row after which it did not speak first */
    uint8_t greeting_records; /* the most that it has sent ahead of a first request */
    uint8_t unused_openings;  /* tunnels in a row that were dialled and then left silent */
    bool needs_ack;         /* it closes HTTP/2 connections that do not acknowledge its settings */
    uint16_t ticket_length; /* of its last session ticket */
    uint16_t round_trip;    /* the lowest seen; 0 if none was */
    nanos reused_at;        /* when a client last asked again on a tunnel */
    nanos retired_at;       /* when a tunnel was last retiring; see keepalive.h */
    nanos admitted_at;      /* when a call last left the queue */
    uint32_t start_gap;     /* for how long at a time the queue has lately stood still */
    enum evidence retiring_works;
    uint32_t shortest_answer;
    uint32_t idle_limit; /* for so long it has kept an idle connection; 0 if nothing is known */
    bool closes_idle;    /* and then closed it */
};

/* What one tunnel has seen since it last told. A zeroed one teaches nothing. */
struct lesson {
    enum evidence greets, uses_openings, retiring_works;
    bool needs_ack;
    uint8_t greeting_records;
    uint16_t ticket_length;
    size_t answer_size;
    nanos pause; /* the longest in that answer */
    nanos round_trip, reused_at, retired_at;
    nanos queued_at, admitted_at; /* of a call that had to wait */
    nanos kept_idle, closed_idle; /* for so long the origin kept a connection, or then closed it */
};

void habits_learn(struct habits *habits, const struct lesson *lesson);

/* How long its answers commonly fall silent before they go on. */
nanos habits_usual_pause(const struct habits *habits);

/* How long after a TLS handshake a greeting is worth waiting for. */
nanos habits_greeting_time(const struct habits *habits, nanos round_trip);

/* How long a silent new tunnel keeps a later one from being dialled. */
nanos habits_dial_patience(const struct habits *habits);

/* How long after an answer it can be trusted to keep an idle connection. */
nanos habits_idle_limit(const struct habits *habits);
