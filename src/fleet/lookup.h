/* Finds Redis's addresses on a thread of its own, since hiredis would block the loop to do it. */
#pragma once

#include "base/authority.h"
#include "base/loop.h"

enum {
    MOST_ADDRESSES = 8
};

struct addresses {
    struct address list[MOST_ADDRESSES];
    unsigned count;
    const char *error; /* if there are none */
};

struct lookup;

/* Rings `done`, which must be active on `loop`, when it has a result. NULL for lack of resources.
 */
struct lookup *lookup_start(const char *name, struct loop *loop, ev_async *done);

/* Ends a look-up at any time without waiting for it, and gives what it has found. */
struct addresses lookup_end(struct lookup *lookup);
