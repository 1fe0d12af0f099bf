/* Starts at even intervals, as the origin sees them. */
#pragma once

#include "dispatch/allowance.h"

extern const struct allowance_kind rate_kind;

/* What is owed is a number of starts, which another rate earns in another time. */
void rate_set(struct allowance *allowance, nanos interval, unsigned burst, nanos now);
