#include "tunnel/hangups.h"

#include <sys/epoll.h>
#include <unistd.h>

enum {
    EVENTS_AT_ONCE = 64
};

static void on_ready(struct ev_loop *ev UNUSED, ev_io *watcher, int revents UNUSED)
{
    struct hangups *hangups = CONTAINER_OF(watcher, struct hangups, watcher);
    struct epoll_event events[EVENTS_AT_ONCE];
    int count = epoll_wait(watcher->fd, events, EVENTS_AT_ONCE, 0);
    for (int i = 0; i < count; i++) {
        struct hangup *hangup = events[i].data.ptr;
        hangup->peer_has_closed = true;
        if (events[i].events & EPOLLERR)
            hangup->has_failed = true;
        loop_defer(hangups->loop, hangup->task);
    }
}

bool hangups_init(struct hangups *hangups, struct loop *loop)
{
    int fd = epoll_create1(EPOLL_CLOEXEC);
    if (fd < 0)
        return false;
    hangups->loop = loop;
    ev_io_init(&hangups->watcher, on_ready, fd, EV_READ);
    ev_io_start(loop->ev, &hangups->watcher);
    return true;
}

void hangups_destroy(struct hangups *hangups)
{
    ev_io_stop(hangups->loop->ev, &hangups->watcher);
    close(hangups->watcher.fd);
}

void hangups_watch(struct hangups *hangups, struct hangup *hangup, int fd)
{
    if (hangup->is_watched)
        return;
    struct epoll_event event = {.events = EPOLLRDHUP | EPOLLET, .data.ptr = hangup};
    hangup->is_watched = epoll_ctl(hangups->watcher.fd, EPOLL_CTL_ADD, fd, &event) == 0;
}

void hangups_forget(struct hangups *hangups, struct hangup *hangup, int fd)
{
    if (hangup->is_watched)
        epoll_ctl(hangups->watcher.fd, EPOLL_CTL_DEL, fd, NULL);
    hangup->is_watched = false;
}
