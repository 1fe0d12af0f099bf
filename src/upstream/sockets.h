/* libcurl's sockets: opened and closed here, watched for it, and inspected before each reuse. */
#pragma once

#include "base/address.h"

#include <curl/curl.h>

struct upstream;

struct sockets {
    struct socket *by_fd;
    struct socket *by_ends; /* pooled ones, once their local port is known */
    struct socket *unnamed; /* pooled ones before that */
};

/* Gives CURL_SOCKET_BAD and errno on failure. */
int sockets_open(struct upstream *upstream, const struct curl_sockaddr *address,
                 const struct endpoint *peer, bool pooled);

/* libcurl's callbacks; the context is the upstream. */
int sockets_close(void *context, curl_socket_t fd);
int sockets_watch(CURL *easy, curl_socket_t fd, int what, void *context, void *assigned);

/* The descriptor stays open, for the caller, when libcurl closes it. */
void sockets_keep(struct upstream *upstream, int fd);

/*
 * Whether a request may be sent on the connection with these ends. libcurl would take what an
 * origin sent after its last response for the answer to the next client; such a connection is
 * reset instead, and libcurl will find it dead.
 */
bool sockets_vet(struct upstream *upstream, CURL *easy, const struct endpoint *peer,
                 uint16_t local_port);

void sockets_forget_all(struct upstream *upstream);
