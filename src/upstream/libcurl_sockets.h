/*
 * libcurl's sockets, which are opened, watched and closed here. libcurl does not say which of them
 * a request is about to use, so they are also known by their ends. That allows these remedies:
 *
 *   Release  What libcurl would do                                            See
 *   7.88     Give what an origin sent unasked to the next client              sockets_vet
 *   All      Go on trusting a certificate after a reload                      sockets_vet
 *   7.88     Keep a host's entry for good when it evicts from a full pool,    sockets_choose_pool
 *            and walk them all at the next eviction
 *   All      Let a pool grow that is not the multi handle's                   sockets_choose_pool
 *   7.88     Close a socket that never connected without saying so            sockets_let_go
 *   8.5      Read a paused response into memory, and drop that at its end     socket_hold_reading
 *
 * tests/wire/test_connection_reuse.py and tests/core/test_back_pressure.py pin them.
 */
#pragma once

#include "base/address.h"
#include "base/loop.h"

#include <curl/curl.h>

struct private_pool;
struct socket;

/* The connections that libcurl may keep for further requests. */
struct connection_pool {
    struct socket *members;
    unsigned count;
};

/* One multi handle's. */
struct sockets {
    struct loop *loop;
    void (*on_ready)(struct sockets *sockets, int fd, int curl_events);
    unsigned generation; /* of the settings */
    struct socket *by_fd;
    struct socket *by_ends; /* those that have carried a request */
    struct connection_pool shared;
};

/* One easy handle's. */
struct handle_sockets {
    struct sockets *all;
    struct connection_pool *pool;
    bool uses_tls;
    struct socket *opened; /* those that have carried no request yet */
    struct socket *chosen; /* for the request, or NULL */
};

/* All that libcurl tells of the connection that it has chosen for a request. */
struct ends {
    struct endpoint peer;
    uint16_t local_port;
};

/* Gives CURL_SOCKET_BAD and errno on failure. */
int sockets_open(struct handle_sockets *own, const struct curl_sockaddr *address,
                 const struct endpoint *peer);
/* For when the handle has stopped. */
void sockets_let_go(struct handle_sockets *own);

/* libcurl's callback; the context is the struct sockets. */
int sockets_close(void *context, curl_socket_t fd);
/* The descriptor stays open, for the caller, when libcurl closes it. */
void sockets_keep(struct sockets *sockets, int fd);
void sockets_forget_all(struct sockets *sockets);

/* With no events, libcurl has lost interest. */
void sockets_watch(struct sockets *sockets, int fd, int events);

/*
 * Before each request; `pool` is NULL for the shared one. Past a pool's size a new connection
 * serves one request, and while it is crowded idle ones expire early. False for lack of memory.
 */
bool sockets_choose_pool(struct handle_sockets *own, CURL *easy, struct private_pool *pool);

/* Whether a request may be sent on the connection with these ends, which becomes the chosen one.
 * If not it is reset, and libcurl will find it dead. */
bool sockets_vet(struct handle_sockets *own, CURL *easy, const struct ends *ends);

/* While the chosen socket is held, libcurl does not hear that it is readable. */
void socket_hold_reading(struct handle_sockets *own, bool is_held);

/* What libcurl writes from the first until it returns after the second leaves together. */
void socket_cork(struct handle_sockets *own);
void socket_uncork_soon(struct handle_sockets *own);
