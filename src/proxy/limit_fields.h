/* Reads from a response whether it is a refusal, the wait that it asks for and the quotas that it
 * announces. */
#pragma once

#include "dispatch/answer.h"
#include "http/response.h"

/* What makes no sense is left out. `calendar` is the time since 1970, or 0 for the present. */
void limit_fields_read(const struct response *response, nanos calendar, struct answer *answer);
