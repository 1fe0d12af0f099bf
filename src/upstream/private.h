/* What the files of this module share. */
#pragma once

#include "base/outcome.h"
#include "upstream/libcurl_names.h"
#include "upstream/libcurl_sockets.h"
#include "upstream/upstream.h"

#include <curl/curl.h>
#include <openssl/types.h>

struct upstream {
    struct loop *loop;
    struct config *config;
    CURLM *multi;
    ev_timer timer;
    struct task kick;
    struct sockets sockets;
    struct name_caches name_caches;
    X509_STORE *roots; /* loaded on first need */

    struct http1_carriage *spare;
    unsigned spare_count;
    struct http2_connection *http2_connections;
    struct transfer *released; /* uploads that outlast their answers, the oldest first */
    unsigned released_count;
};
