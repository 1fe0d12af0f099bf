#include "http/frames.h"

#include <errno.h>
#include <stdlib.h>

struct pairs *pairs_new(size_t room)
{
    struct pairs *pairs = malloc(sizeof *pairs + room * sizeof *pairs->at);
    if (pairs)
        pairs->count = 0;
    return pairs;
}

void pairs_add(struct pairs *pairs, struct field field)
{
    /* HTTP/1.1 clients put up with a control character, but those of HTTP/2 fail the stream. */
    if (nghttp2_check_header_value((const uint8_t *)field.value, field.value_length))
        pairs->at[pairs->count++] =
            (nghttp2_nv){(uint8_t *)field.name, (uint8_t *)field.value, field.name_length,
                         field.value_length, NGHTTP2_NV_FLAG_NONE};
}

bool frames_submit_trailers(nghttp2_session *session, int32_t id, const struct fields *trailers)
{
    struct pairs *pairs = pairs_new(trailers->count);
    for (size_t i = 0; pairs && i < trailers->count; i++)
        pairs_add(pairs, trailers->at[i]);
    bool is_submitted = pairs && nghttp2_submit_trailer(session, id, pairs->at, pairs->count) == 0;
    free(pairs);
    return is_submitted;
}

bool frames_send(nghttp2_session *session, struct stream *stream, struct buffer *unsent)
{
    for (ssize_t size = 1; size > 0 && buffer_size(unsent) < FRAMES_AT_ONCE;) {
        const uint8_t *data = NULL;
        size = nghttp2_session_mem_send(session, &data);
        if (size < 0 || !buffer_append(unsent, data, (size_t)size))
            return false;
    }
    while (buffer_size(unsent) > 0) {
        ssize_t sent = stream_send(stream, buffer_data(unsent), buffer_size(unsent));
        if (sent < 0)
            return errno == EAGAIN;
        buffer_drop(unsent, (size_t)sent);
    }
    buffer_free(unsent);
    return true;
}
