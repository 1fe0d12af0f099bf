/* The quotas that the settings give: at most so many starts in any span of such a length. */
#pragma once

#include "dispatch/allowance.h"

extern const struct allowance_kind quota_kind;

/* The starts so far count against the new quotas too. */
void quota_set(struct allowance *allowance, const struct quotas *quotas);
