/* An HTTP/1 connection and its one request. */
#pragma once

#include "base/poller.h"
#include "inbound/front.h"
#include "inbound/http1/shard.h"

struct http1_commons {
    struct shards shards;
    struct poller poller; /* for the events that libmicrohttpd does not watch */
    int dead_socket;      /* takes the place of a socket that is taken from libmicrohttpd */
};

enum http1_stage {
    HTTP1_NEW, /* nothing has come yet */
    HTTP1_AWAITS_HEAD,
    HTTP1_BUSY,
    HTTP1_RESTS,  /* just after a response */
    HTTP1_IDLE,   /* for longer, but it cannot be parked */
    HTTP1_PARKED, /* idle, and out of libmicrohttpd's hands or about to be */
    HTTP1_CLOSES,
};

struct http1 {
    struct client client;
    struct member member;
    struct http1_request *request;
    enum http1_stage stage;
    enum {
        POLLED_NOT,
        POLLED_ONCE,
        POLLED_FOR_BYTES,
    } polled;
    bool has_hung_up;
    bool lends_socket;    /* libmicrohttpd has the socket itself, and will close it */
    int64_t bytes_parsed; /* as whole requests; -1 once that is not known */
};

struct http1_request {
    struct request base;
    struct http1 *http1;
    enum {
        INTAKE_HEAD,
        INTAKE_BODILESS,  /* it is announced at libmicrohttpd's last call */
        INTAKE_BODY_HELD, /* until the owner asks for it */
        INTAKE_BODY,
        INTAKE_DONE,
        INTAKE_REFUSED, /* where it ends is not known */
    } intake;
    enum {
        OUTLET_NONE,
        OUTLET_LIBRARY,
        OUTLET_DIRECT,
        OUTLET_CHUNKS,    /* directly, until the last chunk has joined `heads` */
        OUTLET_DELIVERED, /* directly, and the client's last bytes are being read away */
        OUTLET_SOCKET,    /* the owner takes it, after a 101 or no response */
    } outlet;
    bool stays_open; /* after the response */
    size_t block_used;
    struct MHD_Response *queued; /* once libmicrohttpd has it */
    nanos lingers_until;
    struct buffer heads; /* for direct.c to send */
    size_t chunk_left;   /* of the body, before its next chunk begins */
    struct task flush;
    int stand_in_peer; /* during a CONNECT's takeover, else -1 */

    /* Of a CONNECT that libmicrohttpd has not read. */
    struct buffer received; /* its head, and then what followed that */
    struct buffer fields;   /* packed */

    struct buffer target;
};

static inline struct http1_request *http1_request_of(const struct request *request)
{
    return CONTAINER_OF(request, struct http1_request, base);
}

void http1_enter(struct http1 *http1, enum http1_stage stage);
/* Leaves it only a moment for a head that may be on its way. */
void http1_hasten(struct http1 *http1);
/* Frees it, now or once libmicrohttpd has let go. Not for the functions that an owner calls. */
void http1_close(struct http1 *http1);
/* The same, but never at once. */
void http1_close_soon(struct http1 *http1);
void http1_destroy(struct http1 *http1);

/* Whether it may be kept alive after this response. */
bool http1_may_stay(const struct http1 *http1);
/* Ends its request, and takes it from libmicrohttpd until the next. It must have no bytes ahead. */
bool http1_park(struct http1 *http1);
/* Bytes that have been read beyond the requests that have been parsed; -1 if unknown. */
int64_t http1_bytes_ahead(const struct http1 *http1);
/* Puts `stand_in` in libmicrohttpd's hands in place of the socket. */
bool http1_detach(struct http1 *http1, int stand_in);
/* The stream is the caller's from now on. */
struct stream http1_give_up_stream(struct http1 *http1);

/* Asks for one report of these epoll events, or of a hang-up. */
bool http1_watch(struct http1 *http1, uint32_t events);
/* Asks for a report whenever bytes wait, until the next http1_watch. */
bool http1_listen(struct http1 *http1);

/* Whether the client can tell the end of the reply's body only by the end of the connection. */
bool http1_reply_ends_by_closing(const struct http1_request *request);
/* Frees the request. Part of a body that could pass for the whole is followed by a reset. */
void http1_end_request(struct http1 *http1, bool delivered);
