/*
 * What the two halves of a transfer share.
 *
 *   transfer.c       its start, its response's heads, its end and the reuse of its handle
 *   transfer_flow.c  both bodies, and the pauses that hold each to the pace of its reader
 */
#pragma once

#include "upstream/attempt.h"
#include "upstream/field_list.h"
#include "upstream/head_reader.h"
#include "upstream/transfer.h"

/* What starts afresh with each request. */
struct transfer_state {
    const struct outgoing_events *events;
    void *owner; /* NULL once released */
    bool is_idempotent, is_private;
    bool was_sent, was_redialled, needs_redial, is_put_off, has_final_head, was_nudged;
    bool is_spent; /* the handle is not fit for another request */
    bool upload_began, upload_ended, sender_waits, out_of_memory;
    int paused; /* CURLPAUSE_RECV and CURLPAUSE_SEND, where the reason still holds */
    nanos last_moved;
    struct buffer upload;
    struct socket *corked; /* until the first of that is written */
    size_t gathered;       /* of that, when an unpause was last put off */
    struct curl_slist *trailers;
};

struct transfer {
    struct attempt attempt;
    struct transfer_state now;
    struct head_reader heads; /* and then the trailer */
    struct field_list fields;
    struct buffer target;
    struct task unpause;
    ev_timer idle_timer;
    struct transfer *prev, *next; /* among the spare or the orphans */
};

/* Tells the owner, and takes over `trailers`. Both that and `fault` may be NULL. */
void transfer_end(struct transfer *transfer, const struct fault *fault, struct response *trailers);

/* Connects a new transfer's handle to the bodies. */
void transfer_set_up_flow(struct transfer *transfer);
