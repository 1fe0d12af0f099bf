/* The quotas that an origin announces for one bucket, less the calls that it has not yet counted.
 */
#pragma once

#include "dispatch/allowance.h"

extern const struct allowance_kind announced_kind;

/* Whether an answer speaks of other quotas than these, for all that they look alike. */
bool announced_is_not(const struct allowance *allowance, const struct call *call,
                      const struct answer *answer, nanos now);

/* Takes in what an answer announces. Returns for how long that newly spends a window, or 0. */
nanos announced_hear(struct allowance *allowance, const struct call *call,
                     const struct answer *answer, nanos now);
