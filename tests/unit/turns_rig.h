/* A turn counter on a fake clock, with the part of its owner played beside it. */
#pragma once

#include "base/buffer.h"
#include "tunnel/turns.h"

#define TURN_TIMEOUT (180 * SECOND)

struct rig {
    struct turns turns;
    nanos now;
    struct habits *host; /* shared by the tunnels of one host */
    bool is_full;        /* whether a submitted call has to wait */
    struct buffer held;  /* the client's bytes that may not pass yet */
    bool is_blocked;     /* and have been offered as they are */
    size_t passed;

    enum {
        RIG_NO_CALL,
        RIG_QUEUED,
        RIG_RUNNING
    } call;
    unsigned submissions, restarts, recounts, releases, hurries, dial_ends;
    bool is_multiplexed;
};

void rig_open(struct rig *rig, struct habits *host);
/* Ends the tunnel, and checks that it gave everything back once. */
void rig_close(struct rig *rig);

/* Carries out the decisions, checking that each one makes sense. */
void rig_settle(struct rig *rig);
void rig_admit(struct rig *rig);
void rig_wait(struct rig *rig, nanos duration);

/* With `data` NULL the bytes go by unread. */
void rig_send(struct rig *rig, enum side from, const void *data, size_t size);

/* One write of records, as "h512 c1 53": handshake, cipher change and, without a letter, data. */
void rig_say(struct rig *rig, enum side from, const char *records);
/* A ClientHello that offers this protocol, or with NULL none. */
void rig_say_hello(struct rig *rig, const char *protocol);

void append_record(struct buffer *bytes, uint8_t type, unsigned length);
