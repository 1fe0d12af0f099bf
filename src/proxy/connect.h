/* One worker's tunnels. Each holds the proxy, and counts its descriptors, for as long as it lasts.
 */
#pragma once

#include "base/buffer.h"
#include "base/stream.h"
#include "proxy/ticket.h"

struct tunnels *tunnels_new(struct proxy *proxy);
void tunnels_free(struct tunnels *tunnels);

struct relay_commons *tunnels_relay_commons(struct tunnels *tunnels);

/* The call under which an origin was dialled: a place in the dial window, or a connection's slot.
 * It cannot move while it is live, so it has a block of its own and passes from holder to holder.
 */
struct permit {
    struct ticket ticket;
    struct caller caller;
    void *holder;
};

/* Relays a CONNECT that has been answered. Takes over the permit, the streams and the client's
 * first bytes, unless it fails for lack of memory. */
bool tunnels_open(struct tunnels *tunnels, struct permit *permit, const char *host,
                  struct stream *client, struct buffer *early, struct stream *origin);

/* Relays an upgraded connection without counting it. Takes over the streams and the buffers. */
void tunnels_join(struct tunnels *tunnels, struct stream *client, struct buffer *from_client,
                  struct stream *origin, struct buffer *from_origin);

/* Closes each tunnel once no call of its own waits or runs and nothing is left to deliver. */
void tunnels_drain(struct tunnels *tunnels);
/* Closes all that remain. */
void tunnels_abandon(struct tunnels *tunnels);
