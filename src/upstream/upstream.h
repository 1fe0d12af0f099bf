/* One worker's side towards the origins: its libcurl multi handle and its pool of connections. */
#pragma once

#include "base/loop.h"
#include "config/config.h"

struct upstream;

/* Once, before any thread starts. */
bool upstream_global_init(void);
void upstream_global_cleanup(void);

struct upstream *upstream_new(struct loop *loop, struct config *config);
/* Every dial and transfer must have ended. */
void upstream_free(struct upstream *upstream);
void upstream_configure(struct upstream *upstream, struct config *config);

/* Where a call goes and for whom: all that the access rules ask about each address tried. */
struct route {
    struct authority target;
    bool secure;                 /* speak TLS to the target */
    char server_name[NAME_SIZE]; /* to ask for and verify, if not the target's own; else empty */
    bool offers_http2;           /* in a dial's TLS handshake */
    bool is_tunnel;
    bool client_is_local;
    struct endpoint listener; /* on which the client came in */
};
