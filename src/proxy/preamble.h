/*
 * A CONNECT to a host that is to be inspected, until it is known what the tunnel carries. It then
 * becomes a client connection with TLS, or an opaque tunnel.
 */
#pragma once

#include "base/stream.h"
#include "inspect/issuer.h"
#include "proxy/proxy.h"

/* Answers the CONNECT. Takes over the leaf, the socket and the bytes; copies the rest. */
void preamble_begin(struct proxy *proxy, const struct caller *caller,
                    const struct authority *target, const char *via, struct leaf *leaf,
                    struct stream *client, struct buffer *early);

/* Closes those that are still undecided after this long. */
void preambles_hasten(struct proxy *proxy, nanos delay);
