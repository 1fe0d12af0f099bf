/* One loop's pipes for splice. They are lent while data moves, and closed soon after. */
#pragma once

#include "base/loop.h"

enum {
    PIPE_SIZE = 1024 * 1024 /* the most that Linux grants without privilege, by default */
};

struct pipe {
    int read_fd, write_fd;
    size_t filled;
    struct pipe *next;
};

struct pipes {
    struct loop *loop;
    struct pipe *spares;
    ev_timer sweep;
};

void pipes_init(struct pipes *pipes, struct loop *loop);
/* All must have been returned. */
void pipes_destroy(struct pipes *pipes);

/* An empty pipe, or NULL if none can be spared. */
struct pipe *pipes_lend(struct pipes *pipes);
/* Whatever is still in it is dropped. */
void pipes_return(struct pipes *pipes, struct pipe *pipe);
