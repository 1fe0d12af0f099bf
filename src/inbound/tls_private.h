/* What an inspected connection's session and its transport share. */
#pragma once

#include "inbound/private.h"

enum {
    SEQUENCE_NUMBER_SIZE = 8
};

struct tls {
    struct leaf *leaf;
    gnutls_session_t session;
    nanos shook_hands_at; /* 0 until then */
    bool has_said_goodbye;

    ev_io watcher;       /* its data is the client */
    int awaited;         /* the events of which libmicrohttpd is to be told */
    struct buffer ahead; /* read, but not yet asked for; at first the hello */
    struct buffer held;  /* goes out with the next write */
    size_t records_to_hold;
    bool is_muted;
    unsigned char muted_at[SEQUENCE_NUMBER_SIZE];
};

void tls_attach_transport(struct client *client);
