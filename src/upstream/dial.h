/* A connection of its own to a target, directly or through the parent proxy. */
#pragma once

#include "base/outcome.h"
#include "base/stream.h"
#include "upstream/upstream.h"

struct dial;

/*
 * Called once, never from within dial_start, with either a stream to take over or a fault. The dial
 * is gone by then. Unless the route or its parent uses TLS the stream is a bare socket,
 * non-blocking, with TCP_NODELAY and keep-alive set. libev may still know its number: watch it
 * after ev_io_init.
 */
typedef void dial_done(void *owner, struct stream *stream, const struct fault *fault);

/* `via` is the Via value for a parent proxy, or NULL. Gives NULL for lack of memory. */
struct dial *dial_start(struct upstream *upstream, const struct route *route, const char *via,
                        dial_done *done, void *owner);
void dial_cancel(struct dial *dial);

/* For the stream of a secure route that offered HTTP/2. */
bool dial_chose_http2(const struct stream *stream);
