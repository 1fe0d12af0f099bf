#include "tunnel/batch.h"

#include <sys/socket.h>

#define LONGEST_WAIT MILLISECOND

enum {
    /* Shorter answers, and protocols in which the receiver speaks as it goes, never wait. */
    SHORTEST_RUN = 2048 * KIB,
    BATCH_SIZE = 512 * KIB,
};

static void report_at(int fd, int size)
{
    setsockopt(fd, SOL_SOCKET, SO_RCVLOWAT, &size, sizeof size);
}

void batch_continue(struct batch *batch, struct loop *loop, int fd, size_t size)
{
    if (fd != batch->fd)
        batch_stop(batch, loop);
    batch->fd = fd;
    if (batch->run < SHORTEST_RUN && batch->run + size >= SHORTEST_RUN)
        report_at(fd, BATCH_SIZE);
    batch->run += size;
    if (batch->run >= SHORTEST_RUN)
        loop_set_timer(loop, &batch->timer, LONGEST_WAIT);
}

void batch_stop(struct batch *batch, struct loop *loop)
{
    if (batch->run >= SHORTEST_RUN)
        report_at(batch->fd, 1);
    ev_timer_stop(loop->ev, &batch->timer);
    batch->run = 0;
}
