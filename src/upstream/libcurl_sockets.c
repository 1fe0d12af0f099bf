#include "upstream/libcurl_sockets.h"

#include "base/descriptors.h"
#include "base/stream.h"
#include "upstream/private_pool.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <openssl/ssl.h>
#include <unistd.h>
#include <uthash.h>
#include <utlist.h>

enum {
    PRIVATE_POOL_SIZE = 32
};

static const long IDLE_SECONDS = 118;
static const long CROWDED_IDLE_SECONDS = 1;

struct private_pool {
    CURLSH *share;
    struct connection_pool connections;
};

enum socket_state {
    SOCKET_INTERNAL, /* not a connection: libcurl made it itself */
    SOCKET_OPENED,   /* on its handle's list */
    SOCKET_KEPT,     /* likewise, and to be left open */
    SOCKET_USED,     /* it has carried a request, and is known by its ends */
};

struct socket {
    ev_io watcher;
    struct sockets *sockets;
    int fd;
    enum socket_state state;
    unsigned generation; /* of the settings when it was opened */
    int wanted, held;    /* events: libcurl hears of the wanted that are not held */
    struct handle_sockets *user;
    struct connection_pool *pool; /* NULL unless it may be reused */
    struct ends ends;
    SSL *tls;
    struct task uncork; /* has a function while the socket is corked */
    UT_hash_handle by_fd, by_ends;
    struct socket *prev, *next; /* among its user's opened ones, or in its pool */
};

/* For a wildcard, some versions of libcurl report the address at which the connection arrives. */
static struct endpoint as_reached(const struct endpoint *peer)
{
    return (struct endpoint){address_reached(&peer->address), peer->port};
}

static void update_watcher(struct socket *socket)
{
    loop_watch(socket->sockets->loop, &socket->watcher, socket->wanted & ~socket->held);
}

static void on_ready(struct ev_loop *ev UNUSED, ev_io *watcher, int events)
{
    struct socket *socket = CONTAINER_OF(watcher, struct socket, watcher);
    if (!socket->wanted) {
        update_watcher(socket);
        return;
    }
    socket->sockets->on_ready(socket->sockets, socket->fd,
                              (events & EV_READ ? CURL_CSELECT_IN : 0) |
                                  (events & EV_WRITE ? CURL_CSELECT_OUT : 0));
}

static struct socket *find(struct sockets *sockets, int fd)
{
    struct socket *socket = NULL;
    HASH_FIND(by_fd, sockets->by_fd, &fd, sizeof fd, socket);
    return socket;
}

/* The budget of descriptors sets the shared pool's aside; a private pool's are counted. */
static void count_in_pool(struct socket *socket, int change)
{
    socket->pool->count += (unsigned)change;
    if (socket->pool != &socket->sockets->shared)
        descriptors_count(change);
}

static void leave_pool(struct socket *socket)
{
    DL_DELETE(socket->pool->members, socket);
    count_in_pool(socket, -1);
    socket->pool = NULL;
}

static void unchoose(struct handle_sockets *own)
{
    if (own->chosen && own->chosen->held)
        socket_hold_reading(own, false);
    if (own->chosen)
        own->chosen->user = NULL;
    own->chosen = NULL;
}

static void forget(struct socket *socket)
{
    struct sockets *sockets = socket->sockets;
    if (socket->state == SOCKET_USED) {
        HASH_DELETE(by_ends, sockets->by_ends, socket);
        if (socket->user)
            unchoose(socket->user);
        if (socket->pool)
            leave_pool(socket);
    } else if (socket->user) {
        DL_DELETE(socket->user->opened, socket);
    }
    ev_io_stop(sockets->loop->ev, &socket->watcher);
    loop_cancel(sockets->loop, &socket->uncork);
    HASH_DELETE(by_fd, sockets->by_fd, socket);
    free(socket);
}

static struct socket *remember(struct sockets *sockets, int fd)
{
    struct socket *socket = calloc(1, sizeof *socket);
    if (!socket)
        return NULL;
    socket->sockets = sockets;
    socket->fd = fd;
    socket->generation = sockets->generation;
    ev_io_init(&socket->watcher, on_ready, fd, 0);
    HASH_ADD(by_fd, sockets->by_fd, fd, sizeof fd, socket);
    if (socket->by_fd.tbl)
        return socket;
    free(socket);
    return NULL;
}

int sockets_open(struct handle_sockets *own, const struct curl_sockaddr *address,
                 const struct endpoint *peer)
{
    int fd = socket(address->family, address->socktype | SOCK_CLOEXEC | SOCK_NONBLOCK,
                    address->protocol);
    if (fd < 0)
        return CURL_SOCKET_BAD;

    /* When libcurl has just closed this number, it believes that it is still being watched. */
    struct socket *socket = find(own->all, fd);
    int wanted = socket ? socket->wanted : 0;
    if (socket)
        forget(socket);
    socket = remember(own->all, fd);
    if (!socket) {
        close(fd);
        errno = ENOMEM;
        return CURL_SOCKET_BAD;
    }
    socket->state = SOCKET_OPENED;
    socket->wanted = wanted;
    update_watcher(socket);
    socket->ends.peer = as_reached(peer);
    socket->user = own;
    DL_APPEND(own->opened, socket);
    return fd;
}

void sockets_let_go(struct handle_sockets *own)
{
    struct socket *socket = NULL;
    struct socket *next = NULL;
    DL_FOREACH_SAFE (own->opened, socket, next)
        forget(socket);
    socket_uncork_soon(own);
    unchoose(own);
}

int sockets_close(void *context, curl_socket_t fd)
{
    struct socket *socket = find(context, fd);
    bool is_kept = socket && socket->state == SOCKET_KEPT;
    if (socket)
        forget(socket);
    return is_kept ? 0 : close(fd);
}

void sockets_keep(struct sockets *sockets, int fd)
{
    struct socket *socket = find(sockets, fd);
    if (socket)
        socket->state = SOCKET_KEPT;
}

void sockets_forget_all(struct sockets *sockets)
{
    struct socket *socket = NULL;
    struct socket *next = NULL;
    HASH_ITER (by_fd, sockets->by_fd, socket, next)
        forget(socket);
}

void sockets_watch(struct sockets *sockets, int fd, int events)
{
    struct socket *socket = find(sockets, fd);
    /* An error for libcurl would end every transfer. Unwatched, this one times out alone. */
    if (!socket && !(events && (socket = remember(sockets, fd))))
        return;
    if (events && !ev_is_active(&socket->watcher))
        ev_io_set(&socket->watcher, fd, 0);
    socket->wanted = events;
    /* Between requests a connection stays in epoll, which saves two system calls on each. */
    if (!events && socket->state == SOCKET_INTERNAL)
        forget(socket);
    else if (events || socket->state != SOCKET_USED)
        update_watcher(socket);
}

struct private_pool *private_pool_new(void)
{
    struct private_pool *pool = calloc(1, sizeof *pool);
    if (pool && (pool->share = curl_share_init()) &&
        curl_share_setopt(pool->share, CURLSHOPT_SHARE, CURL_LOCK_DATA_CONNECT) == CURLSHE_OK)
        return pool;
    private_pool_free(pool);
    return NULL;
}

void private_pool_free(struct private_pool *pool)
{
    if (!pool)
        return;
    while (pool->connections.members)
        leave_pool(pool->connections.members);
    curl_share_cleanup(pool->share);
    free(pool);
}

static unsigned pool_size(const struct handle_sockets *own)
{
    return own->pool == &own->all->shared ? descriptors_per_pool() : PRIVATE_POOL_SIZE;
}

bool sockets_choose_pool(struct handle_sockets *own, CURL *easy, struct private_pool *pool)
{
    own->pool = pool ? &pool->connections : &own->all->shared;
    bool is_crowded = own->pool->count > pool_size(own) / 4 * 3;
    curl_easy_setopt(easy, CURLOPT_MAXAGE_CONN, is_crowded ? CROWDED_IDLE_SECONDS : IDLE_SECONDS);
    curl_easy_setopt(easy, CURLOPT_FORBID_REUSE, 0L);
    return !pool || curl_easy_setopt(easy, CURLOPT_SHARE, pool->share) == CURLE_OK;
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

static bool begin_use(struct socket *socket, CURL *easy, const struct ends *ends)
{
    struct handle_sockets *own = socket->user;
    socket->ends = *ends;
    HASH_ADD(by_ends, socket->sockets->by_ends, ends, sizeof *ends, socket);
    if (!socket->by_ends.tbl)
        return false;
    DL_DELETE(own->opened, socket);
    socket->state = SOCKET_USED;
    own->chosen = socket;

    if (own->pool->count < pool_size(own)) {
        socket->pool = own->pool;
        DL_APPEND(socket->pool->members, socket);
        count_in_pool(socket, 1);
    }
    curl_easy_setopt(easy, CURLOPT_FORBID_REUSE, (long)!socket->pool);

    struct curl_tlssessioninfo *tls = NULL;
    curl_easy_getinfo(easy, CURLINFO_TLS_SSL_PTR, &tls);
    socket->tls = tls ? tls->internals : NULL;
    return true;
}

static bool has_unread_bytes(const struct socket *socket)
{
    char byte = 0;
    return (socket->tls && SSL_has_pending(socket->tls)) ||
           recv(socket->fd, &byte, 1, MSG_PEEK) >= 0 || errno != EAGAIN;
}

/* One that a client has logged in on stays, as its tunnel would. */
static bool has_old_trust(const struct handle_sockets *own, const struct socket *socket)
{
    return own->uses_tls && own->pool == &own->all->shared &&
           socket->generation != own->all->generation;
}

bool sockets_vet(struct handle_sockets *own, CURL *easy, const struct ends *reported)
{
    const struct ends ends = {as_reached(&reported->peer), reported->local_port};
    struct socket *socket = NULL;
    unchoose(own);
    DL_FOREACH (own->opened, socket)
        if (has_ends(socket, &ends))
            return begin_use(socket, easy, &ends);

    HASH_FIND(by_ends, own->all->by_ends, &ends, sizeof ends, socket);
    if (!socket)
        return false;
    if (has_unread_bytes(socket) || has_old_trust(own, socket)) {
        stream_reset(&(struct stream){.fd = socket->fd});
        /* Its port is free for the next connection. */
        forget(socket);
        return false;
    }
    if (socket->user)
        unchoose(socket->user);
    socket->user = own;
    own->chosen = socket;
    return true;
}

void socket_hold_reading(struct handle_sockets *own, bool is_held)
{
    if (!own->chosen)
        return;
    own->chosen->held = is_held ? EV_READ : 0;
    update_watcher(own->chosen);
}

static void set_cork(const struct socket *socket, int is_on)
{
    setsockopt(socket->fd, IPPROTO_TCP, TCP_CORK, &is_on, sizeof is_on);
}

static void uncork(struct task *task)
{
    task->run = NULL;
    set_cork(CONTAINER_OF(task, struct socket, uncork), false);
}

void socket_cork(struct handle_sockets *own)
{
    own->chosen->uncork.run = uncork;
    set_cork(own->chosen, true);
}

void socket_uncork_soon(struct handle_sockets *own)
{
    if (own->chosen && own->chosen->uncork.run)
        loop_defer(own->all->loop, &own->chosen->uncork);
}
