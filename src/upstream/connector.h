/* A bare TCP connection straight to a target, which tries its addresses as RFC 8305 has it. */
#pragma once

#include "upstream/private.h"

struct connector;

/* Called once, never from within connector_start, with a socket or else a fault. The connector is
 * gone by then. */
typedef void connector_done(void *owner, int fd, const struct fault *fault);

/* NULL for lack of memory. */
struct connector *connector_start(struct upstream *upstream, const struct route *route,
                                  connector_done *done, void *owner);
void connector_cancel(struct connector *connector);
