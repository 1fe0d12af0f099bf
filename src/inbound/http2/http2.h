/*
 * The HTTP/2 front, on nghttp2. Each stream is a request. Each file calls only those below it.
 *
 *   connection.c  a connection's bytes, deadlines and end
 *   intake.c      a stream's request
 *   reply.c       its response
 *   stream.c      its life
 */
#pragma once

#include "inbound/front.h"

/* False, and the stream is still the caller's, for lack of memory. */
bool http2_adopt(struct inbound *inbound, struct stream *stream, void *caller);
