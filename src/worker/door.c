#include "worker/door.h"

#include "base/log.h"

#include <errno.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

bool door_init(struct door *door)
{
    *door = (struct door){epoll_create1(EPOLL_CLOEXEC), PTHREAD_MUTEX_INITIALIZER};
    return door->fd >= 0;
}

void door_destroy(struct door *door)
{
    close(door->fd);
    pthread_mutex_destroy(&door->lock);
}

void door_set(struct door *door, struct entrance *entrance, bool is_open)
{
    if (is_open == entrance->is_open)
        return;
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = entrance};
    pthread_mutex_lock(&door->lock);
    if (epoll_ctl(door->fd, is_open ? EPOLL_CTL_ADD : EPOLL_CTL_DEL, entrance->fd, &event) == 0)
        entrance->is_open = is_open;
    else
        log_line(LOG_ERR, "cannot watch a listener: %s; reload to try again", strerror(errno));
    pthread_mutex_unlock(&door->lock);
}

int entrance_accept(const struct entrance *entrance, struct arrival *arrival)
{
    struct sockaddr_storage address;
    do {
        socklen_t size = sizeof address;
        arrival->fd =
            accept4(entrance->fd, (struct sockaddr *)&address, &size, SOCK_NONBLOCK | SOCK_CLOEXEC);
    } while (arrival->fd < 0 && errno == ECONNABORTED);
    if (arrival->fd < 0)
        return errno;
    arrival->client = (struct endpoint){0};
    endpoint_from_socket((struct sockaddr *)&address, &arrival->client);
    arrival->listener = entrance->bound;
    return 0;
}

/* Asking first is also cheaper than an accept that fails, which makes and frees a socket. */
int door_accept(struct door *door, struct arrival *arrival)
{
    struct epoll_event event;
    pthread_mutex_lock(&door->lock);
    int cause =
        epoll_wait(door->fd, &event, 1, 0) == 1 ? entrance_accept(event.data.ptr, arrival) : EAGAIN;
    pthread_mutex_unlock(&door->lock);
    return cause;
}
