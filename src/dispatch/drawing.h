/* What a call does to the allowances that it draws on: its gate's, its credential's and its
 * bucket's. */
#pragma once

#include "dispatch/dispatcher.h"

/* Points the call to its credential. That is made if `add` or the settings say so; else may be
 * NULL. */
struct credential *drawing_credential(struct dispatcher *dispatcher, struct call *call, bool add);
/* Points it to neither a credential nor a bucket. */
void drawing_let_go(struct dispatcher *dispatcher, struct call *call);

void drawing_start(struct dispatcher *dispatcher, struct call *call);
void drawing_send(struct dispatcher *dispatcher, struct call *call);
/* `answer` is NULL if there was none. Does nothing to a call that has not drawn, or has ended. */
void drawing_end(struct dispatcher *dispatcher, struct call *call, const struct answer *answer);

/* Learns from an answer what is left, and pauses whatever a refusal is meant for. */
struct reaction drawing_hear(struct dispatcher *dispatcher, struct call *call,
                             const struct answer *answer);
