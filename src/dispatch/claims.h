/* The dispatcher as the link to the fleet uses it; see share.h. */
#pragma once

#include "dispatch/dispatcher.h"

/* Names a shared gate whose claim may have changed, or returns false. */
bool dispatcher_take_changed(struct dispatcher *dispatcher, struct gate_name *name);

/* A gate that is gone, or no longer shared, claims nothing and has a limit of 0. */
struct claim dispatcher_claim(struct dispatcher *dispatcher, const struct gate_name *name);
/* The records to send with a claim: the new ones, or all. NULL if there are none. */
json_t *dispatcher_publish(struct dispatcher *dispatcher, const struct gate_name *name, bool all,
                           nanos shift);

/* The other members' records go before the grant that they came with. */
void dispatcher_merge(struct dispatcher *dispatcher, const struct gate_name *name, json_t *record,
                      struct provenance from);
void dispatcher_grant(struct dispatcher *dispatcher, const struct gate_name *name,
                      const struct grant *grant);
