#include "inbound/http2/stream.h"

#include <stdlib.h>
#include <utlist.h>

static const nanos LINGER = 2 * SECOND;

static void on_lingered(struct ev_loop *ev UNUSED, ev_timer *timer, int events UNUSED)
{
    struct http2_stream *stream = CONTAINER_OF(timer, struct http2_stream, linger);
    if (stream->outlet == OUTLET_DELIVERED) {
        http2_stream_reset(stream, NGHTTP2_NO_ERROR);
    } else if (stream->outlet == OUTLET_AWAITS_UPLOAD) {
        stream->outlet = OUTLET_READY;
        http2_stream_set_due(stream, true);
    }
}

void http2_stream_linger(struct http2_stream *stream)
{
    const struct inbound *inbound = stream->base.client->inbound;
    nanos now = loop_now(inbound->loop);
    if (stream->lingers_until == 0)
        stream->lingers_until = now + inbound->head_timeout;
    nanos left = stream->lingers_until - now;
    if (left > 0 || !ev_is_active(&stream->linger))
        loop_set_timer(inbound->loop, &stream->linger, MAX(0, MIN(LINGER, left)));
}

struct http2_stream *http2_stream_new(struct http2 *http2, int32_t id,
                                      const struct request_methods *methods)
{
    struct http2_stream *stream = malloc(sizeof *stream);
    if (!stream)
        return NULL;
    *stream =
        (struct http2_stream){.base = {.methods = methods, .client = &http2->client}, .id = id};
    ev_init(&stream->linger, on_lingered);
    nghttp2_session_set_stream_user_data(http2->session, id, stream);
    DL_APPEND(http2->streams, stream);
    return stream;
}

struct http2_stream *http2_stream_find(nghttp2_session *session, int32_t id)
{
    return nghttp2_session_get_stream_user_data(session, id);
}

void http2_stream_set_due(struct http2_stream *stream, bool is_due)
{
    struct http2 *http2 = http2_of(stream);
    if (is_due && !stream->due_prev) {
        DL_APPEND2(http2->due, stream, due_prev, due_next);
        loop_defer(http2->client.inbound->loop, &http2->work);
    } else if (!is_due && stream->due_prev) {
        DL_DELETE2(http2->due, stream, due_prev, due_next);
        stream->due_prev = NULL;
    }
}

void http2_stream_reset(struct http2_stream *stream, uint32_t error)
{
    struct http2 *http2 = http2_of(stream);
    nghttp2_submit_rst_stream(http2->session, NGHTTP2_FLAG_NONE, stream->id, error);
    loop_defer(http2->client.inbound->loop, &http2->work);
}

void http2_stream_free(struct http2_stream *stream)
{
    struct http2 *http2 = http2_of(stream);
    request_end(&stream->base, stream->outlet == OUTLET_DELIVERED);
    request_destroy(&stream->base);
    nghttp2_session_set_stream_user_data(http2->session, stream->id, NULL);
    http2_stream_set_due(stream, false);
    ev_timer_stop(http2->client.inbound->loop->ev, &stream->linger);
    DL_DELETE(http2->streams, stream);
    if (http2->arriving == stream)
        http2->arriving = NULL;
    free(stream->method);
    free(stream->target);
    buffer_free(&stream->fields);
    buffer_free(&stream->cookie);
    buffer_free(&stream->upload);
    buffer_free(&stream->trailers);
    free(stream);
}
