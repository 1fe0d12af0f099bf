/*
 * The window for dialling. A tunnel is dialled ahead of its first turn, and a crowd of them must
 * not all connect at once. Of a host's dials, the window or its limit, if higher, run at once, and
 * the rest wait in order. They are counted like calls, but pass no gate.
 */
#pragma once

#include "dispatch/dispatcher.h"

/* In place of dispatcher_submit and dispatcher_finish, for a CALL_DIAL. */
enum submission dials_submit(struct dispatcher *dispatcher, struct call *dial);
void dials_finish(struct dispatcher *dispatcher, struct call *dial, enum outcome outcome);

/* After the host's limit has changed. */
void dials_promote(struct dispatcher *dispatcher, struct host *host);
