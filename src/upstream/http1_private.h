/*
 * What the two halves of the HTTP/1.1 carrier share.
 *
 *   http1.c       the start, the response's heads, the end and the reuse of the handle
 *   http1_flow.c  both bodies, and the pauses that hold each to the pace of its reader
 */
#pragma once

#include "upstream/attempt.h"
#include "upstream/head_reader.h"
#include "upstream/http1.h"
#include "upstream/libcurl_fields.h"
#include "upstream/libcurl_folds.h"

/* It only moves forward. */
enum carriage_stage {
    HTTP1_UNSENT,
    HTTP1_SENT,
    HTTP1_ANSWERED, /* the final head has come */
    HTTP1_NUDGED,   /* and the upload's pause has been lifted, in case libcurl forgot it */
};

/* Why the request was not let onto the connection that libcurl chose. */
enum http1_holdback {
    HOLDBACK_NONE,
    HOLDBACK_BY_OWNER,
    HOLDBACK_UNFIT_CONNECTION,
};

/* What starts afresh with each request. */
struct http1_state {
    struct transfer *transfer;
    enum carriage_stage stage;
    enum http1_holdback holdback;
    bool is_repeatable; /* it is idempotent, and none of its body has gone */
    bool is_spent;      /* the handle is not fit for another request */
    bool was_redialled;
    int paused;      /* CURLPAUSE_RECV and CURLPAUSE_SEND, as libcurl has them */
    int blocked;     /* those of them whose reason still holds */
    size_t gathered; /* of the upload, when lifting its pause was last put off */
};

struct http1_carriage {
    struct attempt attempt;
    struct http1_state now;
    struct head_reader heads; /* and then the trailer */
    struct field_list fields;
    struct buffer target;
    struct task unpause;
    struct fold_guard fold_guard;
    struct http1_carriage *next_spare;
};

/* Connects a new handle to the bodies. */
void http1_set_up_flow(struct http1_carriage *http1);
void http1_on_upload(void *carriage);
void http1_resume(void *carriage);
