/* What the files of this module share. */
#pragma once

#include "base/outcome.h"
#include "upstream/name_caches.h"
#include "upstream/sockets.h"
#include "upstream/upstream.h"

#include <curl/curl.h>
#include <openssl/types.h>

struct upstream {
    struct loop *loop;
    struct config *config;
    unsigned generation; /* counts the settings */
    CURLM *multi;
    ev_timer timer;
    struct task kick;
    struct sockets sockets;
    struct name_caches name_caches;
    X509_STORE *roots; /* loaded on first need */

    struct transfer *spare, *orphans;
    unsigned spare_count;
};

/* Lets libcurl act on a socket, or on CURL_SOCKET_TIMEOUT, and ends the attempts that are done. */
void upstream_act(struct upstream *upstream, int fd, int events);

/* Frees the transfers that nobody owns. */
void transfers_free_spare(struct upstream *upstream);
void transfers_free_orphans(struct upstream *upstream);
