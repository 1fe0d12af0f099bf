/* One client connection that speaks HTTP to the proxy, in the clear or inside an inspected tunnel.
 */
#pragma once

#include "inbound/inbound.h"
#include "proxy/proxy.h"

struct session {
    struct proxy *proxy;
    struct caller caller;
    unsigned generation; /* of the settings that `caller` reflects */
    struct private_pool *pool;
    bool is_inspected;
    struct authority tunnel_target[]; /* if so, the one that its CONNECT named */
};

/* Takes over the socket and, for a tunnel to `inspected`, `tls`. Both are NULL otherwise. */
void session_open(struct proxy *proxy, int fd, const struct caller *caller,
                  const struct authority *inspected, struct tls *tls);
void session_close(struct session *session);

/* Takes on what a reload has changed about its listener. */
void session_refresh(struct session *session);
