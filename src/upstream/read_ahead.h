/*
 * Lets OpenSSL read as much as has arrived, instead of each record's header and body in turn.
 * libcurl 7.88 would overlook the records that this leaves in OpenSSL's buffer, so they are
 * reported to the socket's watcher as if they were still in the socket.
 */
#pragma once

#include "base/loop.h"

#include <openssl/types.h>

/* Zeroed, it stands for a connection without TLS. */
struct read_ahead {
    SSL *tls;
    struct loop *loop;
    ev_io *watcher;
    struct task report;
};

void read_ahead_begin(struct read_ahead *ahead, SSL *tls, struct loop *loop, ev_io *watcher);

/* For when the watcher has been told to wait for bytes. */
void read_ahead_report(struct read_ahead *ahead);

bool read_ahead_has_bytes(const struct read_ahead *ahead);

/* Needed before read_ahead_end if the session is to live on. */
void read_ahead_let_go(struct read_ahead *ahead);
void read_ahead_end(struct read_ahead *ahead);
