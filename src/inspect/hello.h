/* What a client's first bytes say, if they are a TLS ClientHello (RFC 8446, 4.1.2). */
#pragma once

#include "base/authority.h"

enum {
    LARGEST_HELLO = 32 * 1024
};

enum hello_state {
    HELLO_INCOMPLETE,
    HELLO_WHOLE,
    HELLO_NOT_TLS, /* or malformed, or larger than LARGEST_HELLO */
};

struct hello {
    bool names_protocols; /* with ALPN */
    bool offers_http_1, offers_h2;
    char server_name[NAME_SIZE]; /* as it was sent; empty if there is none, or it is too long */
};

/* `hello` is filled in for HELLO_WHOLE. */
enum hello_state hello_read(const uint8_t *data, size_t size, struct hello *hello);
