#include "base/poller.h"

#include <unistd.h>

enum {
    EVENTS_AT_ONCE = 128
};

static void on_ready(struct ev_loop *ev UNUSED, ev_io *watcher, int events UNUSED)
{
    struct epoll_event ready[EVENTS_AT_ONCE];
    int count = epoll_wait(watcher->fd, ready, EVENTS_AT_ONCE, 0);
    for (int i = 0; i < count; i++)
        CONTAINER_OF(watcher, struct poller, watcher)->on_event(ready[i].data.ptr, ready[i].events);
}

bool poller_init(struct poller *poller, struct loop *loop, poller_event *on_event)
{
    int fd = epoll_create1(EPOLL_CLOEXEC);
    if (fd < 0)
        return false;
    poller->on_event = on_event;
    ev_io_init(&poller->watcher, on_ready, fd, EV_READ);
    ev_io_start(loop->ev, &poller->watcher);
    return true;
}

void poller_destroy(struct poller *poller, struct loop *loop)
{
    ev_io_stop(loop->ev, &poller->watcher);
    close(poller->watcher.fd);
}

bool poller_control(struct poller *poller, int operation, int fd, uint32_t events, void *subject)
{
    struct epoll_event event = {.events = events | EPOLLRDHUP, .data.ptr = subject};
    return epoll_ctl(poller->watcher.fd, operation, fd, &event) == 0;
}
