#include "inbound/private.h"

#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>
#include <utlist.h>

/* For the last 503 to get out. */
static const nanos LAST_WORDS = 200 * MILLISECOND;

enum {
    EVENTS_AT_ONCE = 128
};

static void on_events(struct ev_loop *ev UNUSED, ev_io *poller, int events UNUSED)
{
    struct epoll_event ready[EVENTS_AT_ONCE];
    int count = epoll_wait(poller->fd, ready, EVENTS_AT_ONCE, 0);
    for (int i = 0; i < count; i++)
        client_on_events(ready[i].data.ptr, ready[i].events);
}

void inbound_drain(struct inbound *inbound)
{
    inbound->draining = true;
    struct client *client = NULL;
    struct client *next = NULL;
    DL_FOREACH_SAFE (inbound->clients, client, next)
        client_drain(client);
}

void inbound_abandon(struct inbound *inbound)
{
    struct client *client = NULL;
    DL_FOREACH (inbound->clients, client)
        client_set_deadline(client, LAST_WORDS);
}

void inbound_configure(struct inbound *inbound, const struct config *config)
{
    inbound->head_timeout = config->timeouts.request_head;
    inbound->idle_timeout = config->timeouts.idle;
}

struct inbound *inbound_new(struct loop *loop, const struct inbound_events *events)
{
    struct inbound *inbound = calloc(1, sizeof *inbound);
    if (!inbound)
        return NULL;
    inbound->loop = loop;
    inbound->events = events;
    inbound->dead_socket = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    ev_io_init(&inbound->poller, on_events, epoll_create1(EPOLL_CLOEXEC), EV_READ);
    if (inbound->dead_socket < 0 || inbound->poller.fd < 0) {
        inbound_free(inbound);
        return NULL;
    }
    ev_io_start(loop->ev, &inbound->poller);
    return inbound;
}

void inbound_free(struct inbound *inbound)
{
    shards_free(inbound);
    ev_io_stop(inbound->loop->ev, &inbound->poller);
    if (inbound->poller.fd >= 0)
        close(inbound->poller.fd);
    if (inbound->dead_socket >= 0)
        close(inbound->dead_socket);
    free(inbound);
}
