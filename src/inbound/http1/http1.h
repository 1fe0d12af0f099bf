/*
 * The HTTP/1 front, on libmicrohttpd. Each file calls only those below it.
 *
 *   http1.c         a connection's events, and who reads its next request
 *   connect_head.c  a CONNECT, read without libmicrohttpd
 *   intake.c        a request, read by libmicrohttpd
 *   takeover.c      getting the socket back for a tunnel
 *   reply.c         a response, sent by libmicrohttpd
 *   direct.c        the responses that libmicrohttpd cannot send
 *   connection.c    a connection's stages and its socket
 *   shard.c         libmicrohttpd's daemons, and when they run
 *   microhttpd.c    what works around libmicrohttpd
 */
#pragma once

#include "inbound/front.h"

struct http1_commons *http1_commons_new(struct loop *loop);
void http1_commons_free(struct http1_commons *commons);

/* False, and the stream is still the caller's, for lack of memory. */
bool http1_adopt(struct inbound *inbound, struct stream *stream, void *caller);
