/* libmicrohttpd reads only sockets, so a stream with a layer reaches it through a pair of them. */
#pragma once

#include "base/stream.h"
#include "proxy/proxy.h"

/*
 * Replaces the stream by one that can be spliced. Once that is closed, the bridge still delivers
 * what was sent into it. False, and nothing has changed, for lack of memory or descriptors.
 */
bool bridge_insert(struct proxy *proxy, struct stream *stream);
