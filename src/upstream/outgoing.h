/* A request to send to an origin, and how its sender hears of the response. */
#pragma once

#include "base/stream.h"
#include "http/response.h"
#include "upstream/upstream.h"

/* None is called from within a function that the owner calls, and none may cancel the request. */
struct outgoing_events {
    /* Asked when the request is about to leave. After a refusal nothing more happens, and no
     * connection is held, until the owner cancels it or restarts its transfer. */
    bool (*may_send)(void *owner);
    /* Each interim head, then the final one. The owner takes it over, and may refuse to go on. */
    bool (*on_head)(void *owner, struct response *response, struct fault *fault);
    /* False if there is no room: the same bytes are offered again after a resume. */
    bool (*on_body)(void *owner, const char *data, size_t size);
    /* There is room for more of the request's body. */
    void (*on_room)(void *owner);
    /* The transfer is gone. `fault` is NULL on success; `trailers` may be NULL. */
    void (*on_end)(void *owner, const struct fault *fault, const struct fields *trailers);
    /* In place of on_end after a 101. The owner takes over both. */
    void (*on_switch)(void *owner, struct stream *origin, struct buffer *pending);
};

/* Read only while the request is being started, but for `head`, which lasts as the owner does. */
struct outgoing {
    const struct route *route;
    const struct request_head *head;
    const struct fields *fields; /* as they are to be sent */
    const char *via;             /* for a parent proxy's CONNECT */
    struct private_pool *pool;   /* NULL for the shared one */
    const struct outgoing_events *events;
    void *owner;
    /* One that is open for the route, or has no descriptor. It is left without if it is used. */
    struct stream *connection;
};
