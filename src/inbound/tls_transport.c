/*
 * An inspected connection's socket. libmicrohttpd has only a stand-in, so that it cannot spend a
 * system call on corking each response. Its records pass through here, where they can be gathered
 * or dropped, and it is told from here when the socket is ready.
 */
#include "inbound/tls_private.h"

#include <errno.h>

enum {
    /* GnuTLS asks for a record's header and its body separately. */
    READ_AHEAD = 2 * KIB,
    LARGEST_RECORD = 16 * KIB,
    MOST_HELD = 64 * KIB,
};

/* An event stays watched until it comes in vain, which saves a system call on each request. */
static void on_ready(struct ev_loop *ev UNUSED, ev_io *watcher, int events)
{
    struct client *client = watcher->data;
    int in_vain = events & ~client->tls->awaited;
    client->tls->awaited &= ~events;
    loop_watch(client->inbound->loop, watcher, watched_events(watcher) & ~in_vain);
    if (events != in_vain)
        client_nudge(client);
}

void tls_await(struct client *client, int events)
{
    struct tls *tls = client->tls;
    tls->awaited |= events;
    loop_watch(client->inbound->loop, &tls->watcher, watched_events(&tls->watcher) | events);
}

static ssize_t would_block(void)
{
    errno = EAGAIN;
    return -1;
}

static ssize_t receive(int fd, struct buffer *ahead, void *into, size_t room)
{
    if (buffer_size(ahead) == 0) {
        if (room >= READ_AHEAD || !buffer_reserve(ahead, READ_AHEAD))
            return recv(fd, into, room, 0);
        ssize_t size = buffer_receive(ahead, fd, READ_AHEAD);
        if (size <= 0)
            return size;
    }
    return (ssize_t)buffer_take(ahead, into, room);
}

static ssize_t pull(gnutls_transport_ptr_t context, void *into, size_t room)
{
    struct client *client = context;
    tls_await(client, EV_READ);
    ssize_t size = receive(client->stream.fd, &client->tls->ahead, into, room);
    if (size >= 0 || errno != EAGAIN || client->tls->shook_hands_at)
        return size;
    /* 0.9.75 would poll without pause until the handshake went on. */
    client_suspend(client);
    return would_block();
}

/* Returns how much of `data` was sent. */
static ssize_t send_behind(int fd, struct buffer *held, const void *data, size_t size)
{
    size_t held_size = buffer_size(held);
    struct iovec pieces[] = {{buffer_data(held), held_size}, {(void *)data, size}};
    ssize_t sent = sendmsg(fd, &(struct msghdr){.msg_iov = pieces, .msg_iovlen = 2}, MSG_NOSIGNAL);
    if (sent < 0)
        return sent;
    buffer_drop(held, MIN((size_t)sent, held_size));
    return (size_t)sent > held_size ? sent - (ssize_t)held_size : would_block();
}

static bool hold(struct tls *tls, const void *data, size_t size)
{
    if (tls->records_to_hold == 0)
        return false;
    tls->records_to_hold--;
    return buffer_size(&tls->held) + size <= MOST_HELD && buffer_append(&tls->held, data, size);
}

static ssize_t push(gnutls_transport_ptr_t context, const void *data, size_t size)
{
    struct client *client = context;
    struct tls *tls = client->tls;
    if (tls->is_sealing) {
        errno = ENOMEM;
        return buffer_append(&tls->held, data, size) ? (ssize_t)size : -1;
    }
    if (tls->is_muted || hold(tls, data, size))
        return (ssize_t)size;
    ssize_t sent = send_behind(client->stream.fd, &tls->held, data, size);
    if (sent < 0 && errno == EAGAIN) {
        tls_await(client, EV_WRITE);
        return would_block();
    }
    if (sent > 0 && tls->records_to_hold == 0)
        buffer_free(&tls->held);
    return sent;
}

/*
 * Here reads may come between the tries of a write. If one brought a key update, GnuTLS would send
 * both the record that it had kept and a new one with the same bytes, so it is never left with one.
 */
ssize_t tls_send(struct client *client, const void *data, size_t size)
{
    struct tls *tls = client->tls;
    if (tls->sealed == 0) {
        tls->is_sealing = true;
        ssize_t result = gnutls_record_send(tls->session, data, size);
        tls->is_sealing = false;
        if (result < 0) {
            errno = ECONNRESET;
            return -1;
        }
        tls->sealed = (size_t)result;
    }
    while (buffer_size(&tls->held) > 0) {
        ssize_t sent =
            send(client->stream.fd, buffer_data(&tls->held), buffer_size(&tls->held), MSG_NOSIGNAL);
        if (sent < 0)
            return sent;
        buffer_drop(&tls->held, (size_t)sent);
    }
    buffer_free(&tls->held);
    size = tls->sealed;
    tls->sealed = 0;
    return (ssize_t)size;
}

void tls_attach_transport(struct client *client)
{
    struct tls *tls = client->tls;
    ev_io_init(&tls->watcher, on_ready, client->stream.fd, 0);
    tls->watcher.data = client;
    gnutls_transport_set_ptr(tls->session, client);
    gnutls_transport_set_pull_function(tls->session, pull);
    gnutls_transport_set_push_function(tls->session, push);
}

void tls_stop_watching(struct client *client)
{
    if (client->tls)
        ev_io_stop(client->inbound->loop->ev, &client->tls->watcher);
}

bool tls_has_input(const struct tls *tls)
{
    return buffer_size(&tls->ahead) > 0 || gnutls_record_check_pending(tls->session) > 0;
}

void tls_expect(struct tls *tls, bool head, size_t body_size)
{
    if (tls)
        tls->records_to_hold = body_size > 0 ? head + (body_size - 1) / LARGEST_RECORD : 0;
}

/* A key update must not be lost with the rest. None can be due here: the last write would have sent
 * it, and libmicrohttpd reads nothing between a request's end and its response. */
void tls_mute(struct tls *tls)
{
    gnutls_record_get_state(tls->session, 0, NULL, NULL, NULL, tls->muted_at);
    tls->is_muted = true;
}

/* The numbers of the dropped records are safe to use again, since nobody has seen those. */
void tls_send_freely(struct tls *tls)
{
    if (tls->is_muted)
        gnutls_record_set_state(tls->session, 0, tls->muted_at);
    tls->is_muted = false;
    tls->records_to_hold = 0;
}
