/* Finds out whether an origin can be spoken to in a client's place. */
#pragma once

#include "base/stream.h"
#include "inspect/choice.h"
#include "upstream/upstream.h"

struct probe;

/*
 * Called once, never from within probe_start. The probe is gone by then. With FINDING_FIT,
 * `verified` is a connection to take over, on which an HTTP/1.1 request can be sent.
 */
typedef void probe_done(void *owner, enum finding finding, struct stream *verified);

/* Takes over a new connection for the route, unless it gives NULL for lack of memory. `route` and
 * `via` are as for dial_start, and must outlive the probe. */
struct probe *probe_start(struct upstream *upstream, const struct route *route, const char *via,
                          struct stream *origin, probe_done *done, void *owner);
void probe_cancel(struct probe *probe);
