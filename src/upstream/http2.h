/*
 * Carries a transfer over HTTP/2, which gRPC needs. libcurl only makes the connection: it would
 * buffer a paused stream by the tens of megabytes, and cannot hold back one stream alone.
 * The transfers of a worker share a connection to each origin.
 */
#pragma once

#include "upstream/carrier.h"

/* Becomes the transfer's carrier, or leaves that to HTTP/1.1 if the origin turns out to lack
 * HTTP/2. False for lack of memory. */
bool http2_carry(struct transfer *transfer, const struct outgoing *outgoing);

/* Closes the connections that carry nothing. */
void http2_close_unused(struct upstream *upstream);
