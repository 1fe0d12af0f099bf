/*
 * Membership of a fleet: carries the shared gates' claims to Redis and its grants back. All of it
 * runs on the main loop, so no worker waits for Redis.
 */
#pragma once

#include "dispatch/admission.h"

struct fleet;

/* Begins to join the fleet at config->fleet.url; do so before the first call is submitted. NULL
 * for lack of memory. */
struct fleet *fleet_join(struct loop *loop, struct admission *admission,
                         const struct config *config);

/* Once the last call has ended, tells the others so. Defers `on_left` within a quarter second. */
void fleet_leave(struct fleet *fleet, struct task *on_left);

/* Only when the loop will not run again. */
void fleet_free(struct fleet *fleet);
