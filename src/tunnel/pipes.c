#include "tunnel/pipes.h"

#include "base/descriptors.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>
#include <utlist.h>

#define SPARE_LIFE (250 * MILLISECOND)

enum {
    /* Half of fs.pipe-user-pages-soft, beyond which all of the user's programs get tiny pipes. */
    MOST_PIPES = 32
};

static atomic_int open_pipes; /* of all loops */

static struct pipe *open_pipe(void)
{
    int fds[2];
    bool can_be_spared = ++open_pipes <= MOST_PIPES && !descriptors_are_short();
    struct pipe *pipe = can_be_spared ? malloc(sizeof *pipe) : NULL;
    if (!pipe || pipe2(fds, O_NONBLOCK | O_CLOEXEC) < 0) {
        free(pipe);
        open_pipes--;
        return NULL;
    }
    /* If this is refused, a smaller pipe only takes more calls. */
    fcntl(fds[1], F_SETPIPE_SZ, PIPE_SIZE);
    *pipe = (struct pipe){.read_fd = fds[0], .write_fd = fds[1]};
    descriptors_count(2);
    return pipe;
}

static void close_pipe(struct pipe *pipe)
{
    close(pipe->read_fd);
    close(pipe->write_fd);
    free(pipe);
    open_pipes--;
    descriptors_count(-2);
}

static void close_spares(struct pipes *pipes)
{
    while (pipes->spares)
        close_pipe(pipes_lend(pipes));
}

static void on_sweep(struct ev_loop *ev UNUSED, ev_timer *timer, int events UNUSED)
{
    close_spares(CONTAINER_OF(timer, struct pipes, sweep));
}

void pipes_init(struct pipes *pipes, struct loop *loop)
{
    *pipes = (struct pipes){.loop = loop};
    ev_init(&pipes->sweep, on_sweep);
}

void pipes_destroy(struct pipes *pipes)
{
    ev_timer_stop(pipes->loop->ev, &pipes->sweep);
    close_spares(pipes);
}

struct pipe *pipes_lend(struct pipes *pipes)
{
    struct pipe *pipe = pipes->spares;
    if (!pipe)
        return open_pipe();
    pipes->spares = pipe->next;
    return pipe;
}

void pipes_return(struct pipes *pipes, struct pipe *pipe)
{
    if (pipe->filled > 0) {
        close_pipe(pipe);
        return;
    }
    LL_PREPEND(pipes->spares, pipe);
    if (!ev_is_active(&pipes->sweep))
        loop_set_timer(pipes->loop, &pipes->sweep, SPARE_LIFE);
}
