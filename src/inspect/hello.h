/* Tells from a client's first bytes whether the tunnel can be inspected. */
#pragma once

#include "base/common.h"

enum {
    LARGEST_HELLO = 32 * 1024
};

enum hello_verdict {
    HELLO_INCOMPLETE,
    HELLO_SPEAKS_HTTP, /* TLS, and it offers HTTP/1 or names no protocol */
    HELLO_OPAQUE,
};

enum hello_verdict hello_judge(const uint8_t *data, size_t size);
