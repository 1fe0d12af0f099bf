/* A CONNECT, from its head until it is an opaque tunnel, an inspected connection or an error. */
#pragma once

#include "base/stream.h"
#include "http/fields.h"
#include "proxy/proxy.h"

/* A CONNECT that the client may make. */
struct connect_request {
    const struct caller *caller;
    const struct authority *target;
    const char *via;                /* for dial_start */
    const char *mark;               /* see inspect/ca.h; empty if it shows none */
    const struct field *user_agent; /* or NULL */
};

/* Takes over the client's socket and the bytes that followed the head; copies the rest. */
void opening_begin(struct proxy *proxy, const struct connect_request *request,
                   struct stream *client, struct buffer *early);
