/*
 * libev can only ask whether a socket is readable, which one with unread bytes always is. To notice
 * the end of such a connection it goes in an epoll set of its own, and libev watches that.
 */
#pragma once

#include "base/loop.h"

#include <sys/epoll.h>

typedef void poller_event(void *subject, uint32_t events);

struct poller {
    ev_io watcher;
    poller_event *on_event;
};

bool poller_init(struct poller *poller, struct loop *loop, poller_event *on_event);
void poller_destroy(struct poller *poller, struct loop *loop);

/* As epoll_ctl. A hang-up is always among the events. */
bool poller_control(struct poller *poller, int operation, int fd, uint32_t events, void *subject);
