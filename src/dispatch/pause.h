/*
 * The pause after a refusal, and the gentle restart: calls start again in steps of 1, 2, 4 and so
 * on. An accepted answer to one of a step's calls takes the next step, and so does a second without
 * a refusal. A call that ends otherwise gives its place in the step to another.
 */
#pragma once

#include "dispatch/allowance.h"

/* The last pause within a scope, by which a second is told from it. */
struct last_pause {
    uint64_t of;
    nanos until;
};

extern const struct allowance_kind pause_kind;

/* Returns whether the pause begins with this, rather than going on. */
bool pause_until(struct allowance *allowance, nanos until, nanos now);

/* For a refusal that names no wait: 0.25 s, doubled while the first call afterwards is refused too.
 * 0 for a call that started before the last pause ended, which brings no news. */
nanos pause_guess(struct allowance *allowance, const struct call *call, nanos longest);
