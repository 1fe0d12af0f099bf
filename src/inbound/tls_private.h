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
    bool is_sealing; /* every record is held */
    size_t sealed;   /* of the bytes offered to tls_send, those that are in `held` */
    bool is_muted;
    unsigned char muted_at[SEQUENCE_NUMBER_SIZE];
};

void tls_attach_transport(struct client *client);
/* As stream_send. */
ssize_t tls_send(struct client *client, const void *data, size_t size);
