/*
 * The descriptor budget. Clients, tunnels and unlimited calls are counted against it; the rest of
 * the process's limit is kept for limited calls, so that a waiting call can always run.
 */
#pragma once

#include "base/common.h"

/* Raises the soft limit to the hard one. */
void descriptors_raise_limit(void);

/* Divides the limit, and returns how many calls can wait within it. */
unsigned descriptors_plan(unsigned max_requests, unsigned workers);

/* How many unused upstream connections each worker may keep. */
unsigned descriptors_per_pool(void);

/* Counts descriptors as opened or, if negative, as closed. */
void descriptors_count(int change);

/* From here on, idle connections make way for new ones. */
bool descriptors_are_crowded(void);

/* While they are short, only a limited call that can start at once is served. */
bool descriptors_are_short(void);

/* Whether one more client can be accepted, if only to be refused. */
bool descriptors_can_accept(void);
