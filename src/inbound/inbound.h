/* One worker's side towards its clients: the same requests and replies, from every front. */
#pragma once

#include "base/idlers.h"
#include "base/loop.h"
#include "base/stream.h"
#include "config/config.h"
#include "http/response.h"

struct inbound;
struct request;

/*
 * None is called from within a function of this module that the owner calls. `caller` stands for
 * the connection, `owner` for one request on it.
 */
struct inbound_events {
    /* A head has been read; `fault` says why it is invalid, or is NULL. Without an owner set by the
     * time this returns, the request is dropped. */
    void (*on_request)(void *caller, struct request *request, const struct fault *fault);
    /* Takes all of the bytes. False stops reading until the next request_read_body. */
    bool (*on_upload)(void *owner, const char *data, size_t size);
    void (*on_upload_end)(void *owner, const struct fields *trailers);
    /* There is room again after request_write said no. */
    void (*on_room)(void *owner);
    /* After request_take_socket or a 101. The owner takes over both. */
    void (*on_takeover)(void *owner, struct stream *client, struct buffer *early);
    /* The proxy cannot do as the owner asked, and needs another response. */
    void (*on_fault)(void *owner, const struct fault *fault);
    /* Always the last; the request is freed after it. */
    void (*on_end)(void *owner, bool delivered);
    void (*on_close)(void *caller);
};

struct inbound *inbound_new(struct loop *loop, struct idlers *idlers,
                            const struct inbound_events *events);
/* It must have no connections. */
void inbound_free(struct inbound *inbound);
void inbound_configure(struct inbound *inbound, const struct config *config);

enum http_version {
    HTTP_1, /* on a stream that can be spliced */
    HTTP_2,
};

/* Takes over the stream. on_close follows, perhaps before this returns. */
void inbound_adopt(struct inbound *inbound, struct stream *stream, enum http_version version,
                   void *caller);

/* Closes each connection when its request, if it has begun one, is answered. */
void inbound_drain(struct inbound *inbound);
/* Closes every connection, once what can be sent without waiting has been sent. */
void inbound_abandon(struct inbound *inbound);

void request_set_owner(struct request *request, void *owner);
const struct request_head *request_head(const struct request *request);
/* The strings last as long as the request. */
void request_get_fields(const struct request *request, struct request_fields *fields);

/* Lets the body come. A client that waits for 100 Continue gets the origin's, or soon the proxy's.
 */
void request_read_body(struct request *request);
/* Sends such a client the proxy's at once. */
void request_invite_body(struct request *request);

/* Takes over a head: any number of interim ones, then the final one or a 101. */
void request_respond(struct request *request, struct response *response);
/* Takes all of the bytes or, if too many are waiting to be sent, none. */
bool request_write(struct request *request, const char *data, size_t size);
void request_finish(struct request *request, const struct fields *trailers);
/* Sends what was written and breaks off, so that the client can tell that the rest is missing. */
void request_cut_short(struct request *request);
/* Breaks off without sending anything more. */
void request_drop(struct request *request);

/* Asks for the socket of a CONNECT, with no response sent. */
void request_take_socket(struct request *request);
