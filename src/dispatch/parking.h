/*
 * A call that its credential or its bucket holds must not hold those behind it. When it comes to
 * the head of its line it is parked at that scope, in order. A scope that may have room again sends
 * only its first call back to the line, and that call sends the next when it leaves. So each call
 * is moved a few times, however long the queue.
 */
#pragma once

#include "dispatch/dispatcher.h"

/* Whether a call that is in no line would be held. */
bool parking_would_hold(struct dispatcher *dispatcher, struct call *call);

/* Parks calls until those at the heads of the gate's lines are held by nothing of their own. */
void parking_sort(struct dispatcher *dispatcher, struct gate *gate);

/* Takes a call out of its line, or from where it is parked. */
void parking_leave(struct dispatcher *dispatcher, struct call *call);

/* After a change to a credential, if not NULL, or its buckets. Its gate is then to be placed. */
void parking_review(struct dispatcher *dispatcher, struct credential *credential);

/* Likewise for the first scope whose time has come. Returns its gate. */
struct gate *parking_review_due(struct dispatcher *dispatcher);
