/* An HTTP/2 connection and its streams. */
#pragma once

#include "http/frames.h"
#include "inbound/front.h"

struct http2 {
    struct client client;
    nghttp2_session *session;
    enum {
        HTTP2_BEGINS, /* the client may not know yet that its streams have no window */
        HTTP2_OPEN,
        HTTP2_LINGERS, /* all has been sent */
    } stage;
    nanos lingers_until;
    int32_t last_reset; /* the highest stream that this side has reset */
    ev_io watcher;
    struct task read, work;
    struct buffer frames; /* to be sent */
    struct http2_stream *streams;
    struct http2_stream *due;      /* those that their owners have given something to do */
    struct http2_stream *arriving; /* the one whose head is being read */
};

struct http2_stream {
    struct request base;
    int32_t id;
    enum {
        INTAKE_HEAD,
        INTAKE_BODY,
        INTAKE_BODY_ENDED, /* the owner has yet to be told */
        INTAKE_DONE,
    } intake;
    enum {
        OUTLET_NONE,
        OUTLET_AWAITS_UPLOAD, /* the client is to finish sending before it sees the response */
        OUTLET_READY,
        OUTLET_SENDS,
        OUTLET_DELIVERED,
    } outlet;
    char *method, *target;
    struct buffer fields;   /* packed */
    struct buffer cookie;   /* its crumbs, joined */
    struct buffer upload;   /* what has come before the owner wanted it */
    struct buffer trailers; /* packed */
    size_t trailers_size;
    uint64_t sent; /* of the reply's body */
    ev_timer linger;
    nanos lingers_until;
    struct http2_stream *prev, *next, *due_prev, *due_next;
};

static inline struct http2_stream *http2_stream_of(const struct request *request)
{
    return CONTAINER_OF(request, struct http2_stream, base);
}

static inline struct http2 *http2_of(const struct http2_stream *stream)
{
    return CONTAINER_OF(stream->base.client, struct http2, client);
}

/* stream.c */

/* NULL for lack of memory. */
struct http2_stream *http2_stream_new(struct http2 *http2, int32_t id,
                                      const struct request_methods *methods);
/* NULL if it has none, or has been freed. */
struct http2_stream *http2_stream_find(nghttp2_session *session, int32_t id);
/* Tells its owner. */
void http2_stream_free(struct http2_stream *stream);
void http2_stream_reset(struct http2_stream *stream, uint32_t error);
/*
 * For a stream whose reply is ready while its request goes on. A reset at once is allowed (RFC
 * 9113, 8.1), but curl 7 and Java then wait for ever to send the rest. So that is read away until
 * the client has been quiet since the last call of this, or runs out of time.
 */
void http2_stream_linger(struct http2_stream *stream);
void http2_stream_set_due(struct http2_stream *stream, bool is_due);

/* reply.c */

void http2_reply_set_callbacks(nghttp2_session_callbacks *callbacks);
void http2_reply_send_head(struct request *request, const struct response *head);
/* Submits what the owner has given. */
void http2_reply_advance(struct http2_stream *stream);

/* intake.c */

void http2_intake_set_callbacks(nghttp2_session_callbacks *callbacks);
/* Gives the owner what it wants of what has come. */
void http2_intake_advance(struct http2_stream *stream);
