/* libcurl's sockets: opened and closed here, watched for it, and inspected before each reuse. */
#pragma once

#include "base/address.h"

#include <curl/curl.h>

struct socket;
struct upstream;

struct sockets {
    struct socket *by_fd;
    struct socket *by_ends; /* those that have carried a request */
    unsigned reusable;      /* how many of them are, or will be, in the shared pool */
};

/*
 * Gives CURL_SOCKET_BAD and errno on failure. Until it carries a request the socket is on the list
 * `opened`, since libcurl 7.88 closes one that never connected without saying so.
 */
int sockets_open(struct upstream *upstream, const struct curl_sockaddr *address,
                 const struct endpoint *peer, struct socket **opened);
/* For when the handle that opened them has stopped. */
void sockets_forget_opened(struct socket **opened);

/* libcurl's callback; the context is the upstream. */
int sockets_close(void *context, curl_socket_t fd);

void sockets_watch(struct upstream *upstream, int fd, int events);
void sockets_unwatch(struct upstream *upstream, int fd);

/* The descriptor stays open, for the caller, when libcurl closes it. */
void sockets_keep(struct upstream *upstream, int fd);

/*
 * When libcurl 7.88 evicts a connection from a full pool it keeps the host's entry for good, and
 * walks them all at the next eviction. So the pool is bounded here: past its size a new connection
 * serves one request, and while it is crowded idle ones expire early. Call before each request.
 */
void sockets_apply_pool_limit(struct upstream *upstream, CURL *easy, bool shares_pool);

/*
 * The connection with these ends, or NULL if no request may be sent on it. libcurl would take what
 * an origin sent after its last response for the answer to the next client, and would go on
 * trusting a certificate after a reload. Such a connection is reset instead, and libcurl will find
 * it dead.
 */
struct socket *sockets_vet(struct upstream *upstream, CURL *easy, struct socket **opened,
                           const struct endpoint *peer, uint16_t local_port, bool shares_pool);

/* What libcurl writes from the first until it returns after the second leaves together. */
void socket_cork(struct socket *socket);
void socket_uncork_soon(struct socket *socket);

void sockets_forget_all(struct upstream *upstream);
