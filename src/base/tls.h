/* TLS as a layer of a stream, for either side of the handshake. */
#pragma once

#include "base/buffer.h"
#include "base/stream.h"

#include <openssl/ssl.h>

/*
 * Puts the session on top of the stream, and takes over the bytes in `ahead` (which may be NULL)
 * as the first that were received. Takes over the session even if it fails for lack of memory; it
 * then changes nothing else. `session` may be NULL.
 */
bool tls_wrap(struct stream *stream, SSL *session, struct buffer *ahead);

SSL *tls_session(const struct stream *stream);

enum tls_progress {
    TLS_WAITS, /* until the stream is readable */
    TLS_DONE,
    TLS_FAILED, /* with an alert, sent or received */
    TLS_CLOSED,
};

enum tls_progress tls_shake_hands(struct stream *stream);
/* The same, but done only once the peer has sent data too, which stays to be received. */
enum tls_progress tls_await_data(struct stream *stream);

/* Whether ALPN chose this protocol or, with "", none. */
bool tls_chose(const struct stream *stream, const char *protocol);
