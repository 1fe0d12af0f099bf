/* What tunnels have learnt of how one host behaves, and the waits that follow from it. */
#pragma once

#include "base/clock.h"
#include "base/common.h"

enum {
    PAUSES_KEPT = 16
};

/* A zeroed one knows nothing. Times are in milliseconds, to keep it small. */
struct habits {
    uint16_t pauses[PAUSES_KEPT]; /* the longest silence within each recent answer, newest first */
    uint8_t pause_count;
    uint8_t silences;         /* handshakes in a row after which it did not speak first */
    uint16_t greeting_length; /* of the record with which it last did: a session ticket, mostly */
    uint8_t unused_openings;  /* tunnels in a row that were dialled and then left silent */
    uint16_t round_trip;      /* the lowest seen; 0 if none was */
    uint16_t longest_idle;    /* between two requests, on a connection that it kept open */
};

enum opening_use {
    OPENING_UNKNOWN,
    OPENING_USED,
    OPENING_UNUSED,
};

/* What one tunnel has seen since it last told. A zeroed one teaches nothing. */
struct lesson {
    bool has_pause;
    bool missed_greeting;
    uint16_t greeting_length;
    enum opening_use opening;
    nanos pause, round_trip, idle;
};

void habits_learn(struct habits *habits, const struct lesson *lesson);

/* The silence after which an answer is taken to be complete. */
nanos habits_quiet_time(const struct habits *habits);

/* How long after a TLS handshake a greeting is worth waiting for. */
nanos habits_greeting_time(const struct habits *habits, nanos round_trip);

/* How long a silent new tunnel keeps a later one from being dialled. */
nanos habits_dial_patience(const struct habits *habits);

/* How long a used connection can be left idle before its request had better go first. */
nanos habits_safe_idle_time(const struct habits *habits);
