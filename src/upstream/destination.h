/* Puts the access rules, and the guard against loops, to an address about to be used. */
#pragma once

#include "base/outcome.h"
#include "upstream/upstream.h"

/* `peer` is NULL for a target that goes to the parent proxy. */
bool destination_is_allowed(const struct config *config, const struct route *route,
                            const struct endpoint *peer, struct fault *fault);
