/* What dispatcher.c lends to the other files of this folder that move calls. */
#pragma once

#include "dispatch/dispatcher.h"

typedef bool has_room(struct dispatcher *dispatcher, struct call *call);

/* Starts a new call if there is room. If it is queued instead, the caller gives it a place. */
enum submission dispatcher_receive(struct dispatcher *dispatcher, struct call *call,
                                   has_room *test);

/* Starts a queued call that has left its place. */
void dispatcher_admit(struct dispatcher *dispatcher, struct call *call);

/* After any change to a gate: puts it where its verdict says, and then promotes; or only the first.
 */
void dispatcher_reconsider(struct dispatcher *dispatcher, struct gate *gate);
void dispatcher_place(struct dispatcher *dispatcher, struct gate *gate);

/* Takes a queued call out of its place, and gives it the one that its serial says. */
void dispatcher_leave_place(struct dispatcher *dispatcher, struct call *call);
void dispatcher_line_up(struct dispatcher *dispatcher, struct call *call);
