#include "inbound/private.h"

#include <fcntl.h>
#include <linux/tcp.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum {
    TCP_STATE_CLOSE_WAIT = 8
};

static bool control(struct client *client, int operation, uint32_t events)
{
    struct epoll_event event = {.events = events | EPOLLRDHUP, .data.ptr = client};
    client->is_listened_to = !(events & EPOLLONESHOT);
    return epoll_ctl(client->inbound->poller.fd, operation, client->stream.fd, &event) == 0;
}

bool client_poll(struct client *client, int operation, uint32_t events)
{
    return control(client, operation, events | EPOLLONESHOT);
}

void client_watch(struct client *client, uint32_t events)
{
    client_poll(client, EPOLL_CTL_MOD, events);
}

void client_listen(struct client *client)
{
    if (!client->is_listened_to)
        control(client, EPOLL_CTL_MOD, EPOLLIN);
}

int64_t client_bytes_unread(const struct client *client)
{
    int unread = 0;
    return ioctl(client->stream.fd, FIONREAD, &unread) == 0 ? unread : -1;
}

int64_t client_bytes_ahead(const struct client *client)
{
    struct tcp_info info = {0};
    socklen_t size = sizeof info;
    int64_t unread = client->is_uncounted ? -1 : client_bytes_unread(client);
    if (unread < 0 || getsockopt(client->stream.fd, IPPROTO_TCP, TCP_INFO, &info, &size) != 0 ||
        client_bytes_unread(client) != unread)
        return -1;
    /* The kernel counts the end of the stream as a byte. */
    uint64_t received = info.tcpi_bytes_received - (info.tcpi_state == TCP_STATE_CLOSE_WAIT);
    return MAX(-1, (int64_t)(received - client->bytes_parsed) - unread);
}

bool client_detach(struct client *client, int stand_in)
{
    int copy = fcntl(client->stream.fd, F_DUPFD_CLOEXEC, 0);
    if (copy < 0)
        return false;
    /* Suspension takes the socket out of libmicrohttpd's epoll set while its number still works. */
    client_suspend(client);
    client_poll(client, EPOLL_CTL_DEL, 0);
    dup3(stand_in, client->stream.fd, O_CLOEXEC);
    client->stream.fd = copy;
    client->owns_socket = true;
    client_resume(client);
    return true;
}

struct stream client_give_up_socket(struct client *client)
{
    client->stage = CLIENT_CLOSES;
    client_set_deadline(client, NEVER);
    if (!client->owns_socket || client->tls)
        client_poll(client, EPOLL_CTL_DEL, 0);
    if (client->tls)
        return client->stream;

    struct stream stream = stream_move(&client->stream);
    if (!client->owns_socket)
        stream.fd = fcntl(stream.fd, F_DUPFD_CLOEXEC, 0);
    client->owns_socket = false;
    return stream;
}
