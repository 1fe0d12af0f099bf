/* A tunnel that is relayed, from the client's first bytes to its end. */
#pragma once

#include "base/buffer.h"
#include "base/stream.h"
#include "proxy/permit.h"

/* Relays a CONNECT that has been answered. Takes over the permit, the streams and the client's
 * first bytes, unless it fails for lack of memory. */
bool tunnel_open(struct proxy *proxy, struct permit *permit, const char *host,
                 struct stream *client, struct buffer *early, struct stream *origin);

/* Relays an upgraded connection without counting it. Takes over the streams and the buffers. */
void tunnel_join(struct proxy *proxy, struct stream *client, struct buffer *from_client,
                 struct stream *origin, struct buffer *from_origin);
