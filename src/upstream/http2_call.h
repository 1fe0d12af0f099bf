/* A transfer as one stream of an HTTP/2 session: its request, its response and their flow. */
#pragma once

#include "http/frames.h"
#include "upstream/carrier.h"
#include "upstream/head_reader.h"

enum http2_state {
    HTTP2_UNSENT,
    HTTP2_OPEN,
    HTTP2_COMPLETE, /* all of the response has come */
    HTTP2_REFUSED,  /* the origin has done nothing, and the request can be sent again */
    HTTP2_FAILED,
};

struct http2_call {
    struct transfer *transfer;
    enum http2_state state;
    struct fault fault; /* if it has failed */
    unsigned refusals;

    /* The request is kept, since it may have to be sent again. */
    struct route route;
    const struct request_head *head;
    struct fields *fields;
    char *via;
    struct buffer sent; /* all that has gone of the body, or nothing */
    size_t sent_size;

    struct http2_connection *connection;
    struct http2_call *prev, *next;
    nghttp2_session *session; /* while it has a stream */
    int32_t stream;
    struct task step; /* tells the owner what has come, which nghttp2's callbacks only note */

    struct head_reader heads; /* and then the trailer */
    unsigned status;          /* of the latest head */
    bool is_head_alone;       /* the final head ended the stream */
    bool is_answered;         /* the owner has been given it */
    struct buffer body;       /* at most a window's worth */
};

/* A session whose streams are calls. Gives NULL for lack of memory. */
nghttp2_session *http2_session_new(void);

/* Opens the call's stream. False for lack of memory. */
bool http2_call_send(struct http2_call *call, nghttp2_session *session);
/* Gives the stream up, if it has one. */
void http2_call_leave_session(struct http2_call *call);

/* Gives the owner what it has room for. True once there is nothing more to come. */
bool http2_call_deliver(struct http2_call *call);
/* Does nothing to a call whose response is complete. */
void http2_call_fail(struct http2_call *call, const struct fault *fault);
/* Makes a refused call as it was before it was sent. False for lack of memory. */
bool http2_call_rewind(struct http2_call *call);
