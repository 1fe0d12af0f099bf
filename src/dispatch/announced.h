/* The quotas that an origin announces for one bucket, less the calls that it has not yet counted.
 */
#pragma once

#include "dispatch/allowance.h"

extern const struct allowance_kind announced_kind;

/* It holds calls for at most this long; then one goes to see. */
void announced_set_patience(struct allowance *allowance, nanos patience);

/* Takes in what an answer announces. Returns for how long that newly spends a window, or 0. */
nanos announced_hear(struct allowance *allowance, const struct call *call,
                     const struct answer *answer, nanos now);
