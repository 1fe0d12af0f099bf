/*
 * Wakes a relay less often during a long, fast, one-way transfer. A sender of TLS writes a record
 * at a time, and waking for each costs more than moving it. So the kernel is asked to report the
 * socket only once much has arrived, and a short timer fetches whatever falls short of that.
 */
#pragma once

#include "base/loop.h"

struct batch {
    ev_timer timer; /* its callback is the owner's, and must read `fd` */
    int fd;         /* the socket that was last read */
    size_t run;     /* bytes in unbroken bulk from that socket */
};

/* Notes a read of bulk data. */
void batch_continue(struct batch *batch, struct loop *loop, int fd, size_t size);

/* Notes any other read. Whatever arrives next is reported at once. */
void batch_stop(struct batch *batch, struct loop *loop);
