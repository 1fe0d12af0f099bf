/* What the two sides of HTTP/2 have in common. */
#pragma once

#include "base/stream.h"
#include "http/fields.h"

#include <nghttp2/nghttp2.h>

enum {
    /* Frames are gathered for one write until they come to this. */
    FRAMES_AT_ONCE = 112 * KIB
};

/* Fields as nghttp2 takes them. It copies them, and puts the names in lower case. */
struct pairs {
    size_t count;
    nghttp2_nv at[];
};

/* With room for so many, to be released with free(). NULL for lack of memory. */
struct pairs *pairs_new(size_t room);
void pairs_add(struct pairs *pairs, struct field field);

/* False for lack of memory. */
bool frames_submit_trailers(nghttp2_session *session, int32_t id, const struct fields *trailers);
/* Sends one batch, of which `unsent` keeps what the stream does not take. False on a failure. */
bool frames_send(nghttp2_session *session, struct stream *stream, struct buffer *unsent);
