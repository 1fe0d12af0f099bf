/*
 * A websocket's opening request. libcurl cannot go on after a 101, so it is sent by hand over a
 * connection of its own, which is closed after any other answer.
 */
#pragma once

#include "upstream/outgoing.h"

struct upgrade;

/* NULL for lack of memory. */
struct upgrade *upgrade_start(struct upstream *upstream, const struct outgoing *outgoing);
/* The owner has room again for the body of a refusal. */
void upgrade_resume(struct upgrade *upgrade);
void upgrade_cancel(struct upgrade *upgrade);
