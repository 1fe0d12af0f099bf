/*
 * Name look-ups that block no loop, and of which a bounded number can outlive their callers.
 *
 * The system's resolver knows every source of names, but needs a thread that cannot be called back.
 * So look-ups of one name share a thread, and threads are few. While all are busy, further names
 * are asked of the name servers directly: stalled names then delay no other.
 */
#pragma once

#include "base/loop.h"
#include "base/outcome.h"
#include "upstream/addresses.h"

struct lookup;

/* Called once, never from within lookup_start, with one of the two. The look-up is gone by then. */
typedef void lookup_done(void *owner, const struct addresses *found, const struct fault *fault);

/* NULL for lack of memory. */
struct lookup *lookup_start(struct loop *loop, const char *name, nanos patience, lookup_done *done,
                            void *owner);
void lookup_cancel(struct lookup *lookup);
