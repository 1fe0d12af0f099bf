/* One client connection that speaks HTTP to the proxy, in the clear or inside an inspected tunnel.
 */
#pragma once

#include "inbound/inbound.h"
#include "proxy/proxy.h"

/* What an inspected connection has beyond a plain one. */
struct inspected {
    struct route route;  /* that its CONNECT and its hello named */
    struct stream spare; /* the connection on which the origin was verified, until it is used */
    nanos spare_expiry;
};

struct session {
    struct proxy *proxy;
    struct caller caller;
    unsigned generation; /* of the settings that `caller` reflects */
    struct private_pool *pool;
    bool is_inspected;
    struct inspected inspected[]; /* if so */
};

/* These take over the streams. `spare` may have no descriptor. */
void session_open(struct proxy *proxy, const struct caller *caller, struct stream *client);
void session_open_inspected(struct proxy *proxy, const struct caller *caller,
                            const struct route *route, struct stream *client, struct stream *spare);
void session_close(struct session *session);

/* It has no descriptor unless there was one that is still good. */
struct stream session_take_spare(struct session *session);

/* Takes on what a reload has changed about its listener. */
void session_refresh(struct session *session);
