#include "base/descriptors.h"
#include "base/stream.h"
#include "upstream/private.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <openssl/ssl.h>
#include <unistd.h>
#include <uthash.h>
#include <utlist.h>

static const long IDLE_SECONDS = 118;
static const long CROWDED_IDLE_SECONDS = 1;

/* All that libcurl tells of the connection that it has chosen for a request. */
struct ends {
    struct endpoint peer;
    uint16_t local_port;
};

struct socket {
    ev_io watcher;
    struct upstream *upstream;
    int fd;
    unsigned generation; /* of the settings when it was opened */
    bool is_wanted, is_kept, is_reusable;
    bool is_pooled; /* it has carried a request, and is known by its ends */
    struct ends ends;
    SSL *tls;
    struct task uncork;
    UT_hash_handle by_fd, by_ends;
    struct socket **opened; /* the list that it is on; with neither, it is the resolver's */
    struct socket *prev, *next;
};

/* For a wildcard, some versions of libcurl report the address at which the connection arrives. */
static struct endpoint as_reached(const struct endpoint *peer)
{
    struct endpoint reached = *peer;
    if (address_is_wildcard(&peer->address))
        address_parse(address_is_ipv4(&peer->address) ? "127.0.0.1" : "::1", &reached.address);
    return reached;
}

static void on_ready(struct ev_loop *ev, ev_io *watcher, int events)
{
    struct socket *socket = CONTAINER_OF(watcher, struct socket, watcher);
    if (!socket->is_wanted) {
        ev_io_stop(ev, watcher);
        return;
    }
    upstream_act(socket->upstream, socket->fd,
                 (events & EV_READ ? CURL_CSELECT_IN : 0) |
                     (events & EV_WRITE ? CURL_CSELECT_OUT : 0));
}

static struct socket *find(struct upstream *upstream, int fd)
{
    struct socket *socket = NULL;
    HASH_FIND(by_fd, upstream->sockets.by_fd, &fd, sizeof fd, socket);
    return socket;
}

static void forget(struct socket *socket)
{
    struct sockets *sockets = &socket->upstream->sockets;
    ev_io_stop(socket->upstream->loop->ev, &socket->watcher);
    loop_cancel(socket->upstream->loop, &socket->uncork);
    HASH_DELETE(by_fd, sockets->by_fd, socket);
    if (socket->is_pooled)
        HASH_DELETE(by_ends, sockets->by_ends, socket);
    if (socket->opened)
        DL_DELETE(*socket->opened, socket);
    sockets->reusable -= socket->is_reusable;
    free(socket);
}

static struct socket *remember(struct upstream *upstream, int fd)
{
    struct socket *socket = calloc(1, sizeof *socket);
    if (!socket)
        return NULL;
    socket->upstream = upstream;
    socket->fd = fd;
    socket->generation = upstream->generation;
    ev_io_init(&socket->watcher, on_ready, fd, 0);
    HASH_ADD(by_fd, upstream->sockets.by_fd, fd, sizeof fd, socket);
    if (socket->by_fd.tbl)
        return socket;
    free(socket);
    return NULL;
}

int sockets_open(struct upstream *upstream, const struct curl_sockaddr *address,
                 const struct endpoint *peer, struct socket **opened)
{
    int fd = socket(address->family, address->socktype | SOCK_CLOEXEC | SOCK_NONBLOCK,
                    address->protocol);
    if (fd < 0)
        return CURL_SOCKET_BAD;

    /* When libcurl has just closed this number, it believes that it is still being watched. */
    struct socket *socket = find(upstream, fd);
    int events = socket && socket->is_wanted ? watched_events(&socket->watcher) : 0;
    if (socket)
        forget(socket);
    socket = remember(upstream, fd);
    if (!socket) {
        close(fd);
        errno = ENOMEM;
        return CURL_SOCKET_BAD;
    }
    socket->is_wanted = events != 0;
    loop_watch(upstream->loop, &socket->watcher, events);
    socket->ends.peer = as_reached(peer);
    socket->opened = opened;
    DL_APPEND(*opened, socket);
    return fd;
}

void sockets_forget_opened(struct socket **opened)
{
    struct socket *socket = NULL;
    struct socket *next = NULL;
    DL_FOREACH_SAFE (*opened, socket, next)
        forget(socket);
}

int sockets_close(void *context, curl_socket_t fd)
{
    struct socket *socket = find(context, fd);
    bool is_kept = socket && socket->is_kept;
    if (socket)
        forget(socket);
    return is_kept ? 0 : close(fd);
}

void sockets_watch(struct upstream *upstream, int fd, int events)
{
    struct socket *socket = find(upstream, fd);
    /* An error for libcurl would end every transfer. Unwatched, this one times out alone. */
    if (!socket && !(socket = remember(upstream, fd)))
        return;
    if (!ev_is_active(&socket->watcher))
        ev_io_set(&socket->watcher, fd, 0);
    socket->is_wanted = true;
    loop_watch(upstream->loop, &socket->watcher, events);
}

void sockets_unwatch(struct upstream *upstream, int fd)
{
    struct socket *socket = find(upstream, fd);
    if (!socket)
        return;
    socket->is_wanted = false;
    /* A pooled connection stays in epoll, which saves two system calls on each request. */
    if (socket->opened)
        loop_watch(upstream->loop, &socket->watcher, 0);
    else if (!socket->is_pooled)
        forget(socket);
}

void sockets_keep(struct upstream *upstream, int fd)
{
    struct socket *socket = find(upstream, fd);
    if (socket)
        socket->is_kept = true;
}

static bool has_ends(const struct socket *socket, const struct ends *ends)
{
    struct sockaddr_storage address = {0};
    socklen_t size = sizeof address;
    struct endpoint local;
    return endpoint_equal(&socket->ends.peer, &ends->peer) &&
           getsockname(socket->fd, (struct sockaddr *)&address, &size) == 0 &&
           endpoint_from_socket((struct sockaddr *)&address, &local) &&
           local.port == ends->local_port;
}

static bool add_to_pool(struct socket *socket, const struct ends *ends, CURL *easy)
{
    socket->ends = *ends;
    HASH_ADD(by_ends, socket->upstream->sockets.by_ends, ends, sizeof *ends, socket);
    if (!socket->by_ends.tbl)
        return false;
    DL_DELETE(*socket->opened, socket);
    socket->opened = NULL;
    socket->is_pooled = true;

    struct curl_tlssessioninfo *tls = NULL;
    curl_easy_getinfo(easy, CURLINFO_TLS_SSL_PTR, &tls);
    socket->tls = tls ? tls->internals : NULL;
    return true;
}

void sockets_apply_pool_limit(struct upstream *upstream, CURL *easy, bool shares_pool)
{
    bool is_crowded = shares_pool && upstream->sockets.reusable > descriptors_per_pool() / 4 * 3;
    curl_easy_setopt(easy, CURLOPT_MAXAGE_CONN, is_crowded ? CROWDED_IDLE_SECONDS : IDLE_SECONDS);
    curl_easy_setopt(easy, CURLOPT_FORBID_REUSE, 0L);
}

static void claim_place(struct socket *socket, CURL *easy)
{
    struct sockets *sockets = &socket->upstream->sockets;
    socket->is_reusable = sockets->reusable < descriptors_per_pool();
    sockets->reusable += socket->is_reusable;
    curl_easy_setopt(easy, CURLOPT_FORBID_REUSE, (long)!socket->is_reusable);
}

static bool has_unread_bytes(const struct socket *socket)
{
    char byte = 0;
    return (socket->tls && SSL_has_pending(socket->tls)) ||
           recv(socket->fd, &byte, 1, MSG_PEEK) >= 0 || errno != EAGAIN;
}

/* One that a client has logged in on stays, as its tunnel would. */
static bool has_old_trust(const struct socket *socket)
{
    return socket->tls && socket->is_reusable && socket->generation != socket->upstream->generation;
}

struct socket *sockets_vet(struct upstream *upstream, CURL *easy, struct socket **opened,
                           const struct endpoint *peer, uint16_t local_port, bool shares_pool)
{
    const struct ends ends = {as_reached(peer), local_port};
    struct socket *socket = NULL;
    DL_FOREACH (*opened, socket) {
        if (!has_ends(socket, &ends))
            continue;
        if (shares_pool)
            claim_place(socket, easy);
        return add_to_pool(socket, &ends, easy) ? socket : NULL;
    }

    HASH_FIND(by_ends, upstream->sockets.by_ends, &ends, sizeof ends, socket);
    if (!socket || !(has_unread_bytes(socket) || has_old_trust(socket)))
        return socket;
    stream_reset(&(struct stream){.fd = socket->fd});
    /* Its port is free for the next connection. */
    forget(socket);
    return NULL;
}

static void set_cork(const struct socket *socket, int is_on)
{
    setsockopt(socket->fd, IPPROTO_TCP, TCP_CORK, &is_on, sizeof is_on);
}

static void uncork(struct task *task)
{
    set_cork(CONTAINER_OF(task, struct socket, uncork), false);
}

void socket_cork(struct socket *socket)
{
    set_cork(socket, true);
}

void socket_uncork_soon(struct socket *socket)
{
    socket->uncork.run = uncork;
    loop_defer(socket->upstream->loop, &socket->uncork);
}

void sockets_forget_all(struct upstream *upstream)
{
    struct socket *socket = NULL;
    struct socket *next = NULL;
    HASH_ITER (by_fd, upstream->sockets.by_fd, socket, next)
        forget(socket);
}
