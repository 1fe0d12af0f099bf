/*
 * Notices the end of a connection that is not being read. libev can only ask whether a socket is
 * readable, which one with unread bytes always is; so these sockets go in an epoll set of their
 * own, edge-triggered, and libev watches that.
 */
#pragma once

#include "base/loop.h"

struct hangup {
    struct task *task; /* deferred at each change */
    bool is_watched;
    bool peer_has_closed; /* its sending side, at least */
    bool has_failed;      /* a reset, or keep-alive went unanswered */
};

struct hangups {
    struct loop *loop;
    ev_io watcher;
};

bool hangups_init(struct hangups *hangups, struct loop *loop);
void hangups_destroy(struct hangups *hangups);

/* Does nothing if it is watched already. If the kernel refuses, the end shows at the next read. */
void hangups_watch(struct hangups *hangups, struct hangup *hangup, int fd);
/* Before the socket is closed. */
void hangups_forget(struct hangups *hangups, struct hangup *hangup, int fd);
