/* One worker's tunnels. Each holds the proxy, and counts its descriptors, for as long as it lasts.
 */
#pragma once

#include "base/buffer.h"
#include "base/stream.h"
#include "proxy/proxy.h"

struct tunnels *tunnels_new(struct proxy *proxy);
void tunnels_free(struct tunnels *tunnels);

#define TUNNEL_ESTABLISHED "HTTP/1.1 200 Connection established\r\n\r\n"

/*
 * Serves a CONNECT that the client may make. Takes over the client's socket and the bytes that
 * followed the head; copies the rest. `via` is for dial_start. `origin` is NULL unless the CONNECT
 * has been answered; then it is taken over too, and is dialled if it has no descriptor.
 */
void tunnels_connect(struct tunnels *tunnels, const struct caller *caller,
                     const struct authority *target, const char *via, struct stream *client,
                     struct buffer *early, struct stream *origin);

/* Relays an upgraded connection without counting it. Takes over the streams and the buffers. */
void tunnels_join(struct tunnels *tunnels, struct stream *client, struct buffer *from_client,
                  struct stream *origin, struct buffer *from_origin);

/* Closes each tunnel once no call of its own waits or runs and nothing is left to deliver. */
void tunnels_drain(struct tunnels *tunnels);
/* Closes all that remain. */
void tunnels_abandon(struct tunnels *tunnels);
