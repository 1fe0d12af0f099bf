/*
 * What every front is built on. A front reads one version of HTTP from a client's stream: it embeds
 * these two structures in its own, and fills in their tables.
 */
#pragma once

#include "inbound/inbound.h"

struct inbound {
    struct loop *loop;
    struct idlers *idlers;
    const struct inbound_events *events;
    nanos head_timeout, idle_timeout;
    bool draining;
    nanos last_deadline; /* of every client; NEVER until they are abandoned */
    struct client *clients;
    struct http1_commons *http1;
};

struct client;

struct client_methods {
    void (*drain)(struct client *client);
    void (*on_deadline)(struct client *client);
    /* As soon as it can, and whatever is under way. */
    void (*close)(struct client *client);
};

/* One connection. */
struct client {
    const struct client_methods *methods;
    struct inbound *inbound;
    void *caller;
    struct stream stream;
    size_t backlog; /* of all its requests' replies */
    struct idler idler;
    nanos deadline, timer_due;
    ev_timer timer;
    struct client *prev, *next;
};

/* Takes over the stream. */
void client_init(struct client *client, const struct client_methods *methods,
                 struct inbound *inbound, struct stream *stream, void *caller);
/* Closes the stream, and tells the caller. */
void client_destroy(struct client *client);
/* `delay` may be NEVER. */
void client_set_deadline(struct client *client, nanos delay);

static inline void client_set_idle(struct client *client, bool is_idle)
{
    idler_set(client->inbound->idlers, &client->idler, is_idle);
}

/* None of these may call the owner before it returns. */
struct request_methods {
    void (*get_fields)(const struct request *request, struct request_fields *fields);
    /* The body is wanted, for the first time or again. */
    void (*read_body)(struct request *request);
    /* An interim head, which is only lent, or `request->response`. */
    void (*send_head)(struct request *request, const struct response *head);
    /* There is more of the reply's body, or its end. */
    void (*send_more)(struct request *request);
    void (*drop)(struct request *request);
    void (*take_socket)(struct request *request);
};

struct request {
    const struct request_methods *methods;
    struct client *client;
    void *owner;
    struct request_head head;
    enum {
        BODY_UNASKED,
        BODY_WANTED,
        BODY_PAUSED,
    } demand;
    bool was_invited;    /* by a 100 Continue */
    ev_timer invitation; /* until then, if the client waits for one */

    struct response *response; /* the final one */
    struct buffer body;        /* of that, to be sent */
    struct fields *trailers;   /* likewise, or NULL */
    enum {
        REPLY_GOES_ON,
        REPLY_WAITS_FOR_ROOM,
        REPLY_FINISHED,
        REPLY_CUT_SHORT,
    } reply;
};

static inline bool reply_has_ended(const struct request *request)
{
    return request->reply >= REPLY_FINISHED;
}

/* Fills in the head, whose method, version and size are set. `is_whole` is false if there were too
 * many fields to list. */
bool request_read_head(struct request *request, const char *target, const struct fields *fields,
                       bool is_whole, struct fault *fault);
/* These three call the owner. */
void request_announce(struct request *request, const struct fault *fault);
void request_pass_upload(struct request *request, const char *data, size_t size);
/* False if the trailers are refused. */
bool request_end_upload(struct request *request, struct fields *trailers, bool is_whole);

/* So much of the reply's body has been sent. The owner may be told that there is room. */
void reply_sent(struct request *request, size_t size);

/* Tells the owner, if there is one, and leaves the request without. */
void request_end(struct request *request, bool delivered);
void request_destroy(struct request *request);
