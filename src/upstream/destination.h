/* Where a route leads: to a parent or not, and whether the rules and the guard against loops agree.
 */
#pragma once

#include "base/outcome.h"
#include "upstream/upstream.h"

/* `peer` is NULL for a target that goes to the parent proxy. */
bool destination_is_allowed(const struct config *config, const struct route *route,
                            const struct endpoint *peer, struct fault *fault);

/* The URL of the parent proxy that the route goes through, or NULL. */
const char *destination_parent(const struct config *config, const struct route *route);

/* Whether a connection that was made for one would be made, and allowed, for the other. */
bool routes_are_alike(const struct route *a, const struct route *b);

/* The fault for an errno from making a socket or connecting it. */
void fault_set_unconnected(struct fault *fault, const struct authority *peer, int error);
