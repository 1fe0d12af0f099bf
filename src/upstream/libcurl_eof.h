/*
 * Many servers end a body by closing without close_notify, and browsers accept that. OpenSSL can
 * too, if it hears that the input has ended; libcurl before 8.6 does not tell it. A body with a
 * length or chunks is still known to be cut short. tests/core/test_libcurl_releases.py pins this.
 */
#pragma once

#include <openssl/types.h>

/* At the start of the handshake. */
void libcurl_accept_bare_eof(SSL *tls);
