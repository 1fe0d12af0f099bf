#include "inbound/http2/stream.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    FRAME_HEADER_SIZE = 9,
    /* While so many frames wait for the client, interim heads are dropped. */
    MOST_QUEUED_FRAMES = 2048,
};

/*
 * An origin may answer in full and still want the rest of the upload, which a client gives up, or
 * stops watching the window for, once it has the whole answer. So the answer's last byte, or its
 * head if it has none, waits until the origin is done.
 */
static bool withholds_end(const struct request *request)
{
    return request->head.framing != FRAMING_NONE && !reply_has_ended(request);
}

static bool may_send_head(const struct request *request)
{
    const struct response *response = request->response;
    bool is_empty = response->framing == FRAMING_NONE ||
                    (response->framing == FRAMING_SIZED && response->length == 0);
    return !is_empty || !withholds_end(request);
}

/* Says how much of the body the next frame takes; send_data then copies that. */
static ssize_t measure_data(nghttp2_session *session, int32_t id, uint8_t *unused UNUSED,
                            size_t room, uint32_t *flags, nghttp2_data_source *source,
                            void *context UNUSED)
{
    struct http2_stream *stream = source->ptr;
    const struct request *request = &stream->base;
    size_t size = MIN(room, buffer_size(&request->body));
    if (withholds_end(request) && request->response->framing == FRAMING_SIZED)
        size = MIN(size, request->response->length - stream->sent - 1);
    *flags |= NGHTTP2_DATA_FLAG_NO_COPY;
    if (size == buffer_size(&request->body) && request->reply == REPLY_FINISHED) {
        *flags |= NGHTTP2_DATA_FLAG_EOF | (request->trailers ? NGHTTP2_DATA_FLAG_NO_END_STREAM : 0);
        if (request->trailers && !frames_submit_trailers(session, id, request->trailers))
            return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    } else if (size == 0) {
        return request->reply == REPLY_CUT_SHORT ? NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE
                                                 : NGHTTP2_ERR_DEFERRED;
    }
    return (ssize_t)size;
}

static int send_data(nghttp2_session *session UNUSED, nghttp2_frame *frame UNUSED,
                     const uint8_t *header, size_t size, nghttp2_data_source *source, void *context)
{
    struct http2_stream *stream = source->ptr;
    struct buffer *frames = &((struct http2 *)context)->frames;
    size_t expected = MIN(buffer_size(&stream->base.body), FRAMES_AT_ONCE);
    if (!buffer_reserve(frames, buffer_size(frames) < KIB ? expected + KIB : 0) ||
        !buffer_append(frames, header, FRAME_HEADER_SIZE) ||
        !buffer_append(frames, buffer_data(&stream->base.body), size))
        return NGHTTP2_ERR_CALLBACK_FAILURE;
    stream->sent += size;
    reply_sent(&stream->base, size);
    return buffer_size(frames) < FRAMES_AT_ONCE ? 0 : NGHTTP2_ERR_PAUSE;
}

static bool has_body(const struct request *request)
{
    return request->response->framing != FRAMING_NONE &&
           (request->reply != REPLY_FINISHED || buffer_size(&request->body) > 0 ||
            request->trailers);
}

static void submit_head(struct http2_stream *stream, const struct response *head)
{
    nghttp2_session *session = http2_of(stream)->session;
    struct pairs *pairs = pairs_new(head->fields.count + 3);
    if (!pairs) {
        http2_stream_reset(stream, NGHTTP2_INTERNAL_ERROR);
        return;
    }
    const char status[] = {(char)('0' + head->status / 100), (char)('0' + head->status / 10 % 10),
                           (char)('0' + head->status % 10), '\0'};
    char length[sizeof "18446744073709551615"];
    char date[DATE_SIZE];
    pairs_add(pairs, FIELD(":status", status));
    for (size_t i = 0; i < head->fields.count; i++)
        pairs_add(pairs, head->fields.at[i]);
    if (response_needs_date(head, date))
        pairs_add(pairs, FIELD("date", date));
    if (head->has_length && head->status >= 200 && head->status != 204) {
        snprintf(length, sizeof length, "%" PRIu64, head->length);
        pairs_add(pairs, FIELD("content-length", length));
    }

    const nghttp2_data_provider body = {.source.ptr = stream, .read_callback = measure_data};
    int result = head->status < 200
                     ? nghttp2_submit_headers(session, NGHTTP2_FLAG_NONE, stream->id, NULL,
                                              pairs->at, pairs->count, NULL)
                     : nghttp2_submit_response(session, stream->id, pairs->at, pairs->count,
                                               has_body(&stream->base) ? &body : NULL);
    free(pairs);
    if (result < 0)
        http2_stream_reset(stream, NGHTTP2_INTERNAL_ERROR);
}

/* The final head waits for the connection's next round of work, when its body may have come too. */
void http2_reply_send_head(struct request *request, const struct response *head)
{
    struct http2_stream *stream = http2_stream_of(request);
    if (head != request->response &&
        nghttp2_session_get_outbound_queue_size(http2_of(stream)->session) < MOST_QUEUED_FRAMES)
        submit_head(stream, head);
    http2_stream_set_due(stream, true);
}

/* curl 7 hangs if it is told to send a body again before it has sent it once. */
static bool asks_for_body_again(const struct request *request)
{
    unsigned status = request->response->status;
    return (status / 100 == 3 || status == 401) && request->head.framing == FRAMING_SIZED &&
           !request->head.expects_continue;
}

void http2_reply_advance(struct http2_stream *stream)
{
    nghttp2_session *session = http2_of(stream)->session;
    const struct request *request = &stream->base;
    if (stream->outlet == OUTLET_NONE && request->response)
        stream->outlet = asks_for_body_again(request) ? OUTLET_AWAITS_UPLOAD : OUTLET_READY;
    if (stream->outlet == OUTLET_AWAITS_UPLOAD && stream->intake != INTAKE_BODY)
        stream->outlet = OUTLET_READY;

    if (stream->outlet == OUTLET_AWAITS_UPLOAD || stream->outlet == OUTLET_DELIVERED) {
        http2_stream_linger(stream);
    } else if (stream->outlet == OUTLET_READY && may_send_head(request)) {
        stream->outlet = OUTLET_SENDS;
        submit_head(stream, request->response);
    } else if (stream->outlet == OUTLET_SENDS) {
        nghttp2_session_resume_data(session, stream->id);
    }
}

static int on_frame_sent(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    struct http2 *http2 = context;
    if (frame->hd.type == NGHTTP2_RST_STREAM)
        http2->last_reset = MAX(http2->last_reset, frame->hd.stream_id);
    struct http2_stream *stream = http2_stream_find(session, frame->hd.stream_id);
    if (!stream || !(frame->hd.flags & NGHTTP2_FLAG_END_STREAM))
        return 0;
    stream->outlet = OUTLET_DELIVERED;
    if (!nghttp2_session_get_stream_remote_close(session, stream->id))
        http2_stream_linger(stream);
    return 0;
}

/* Else the stream would stay open, and its client would wait for ever. */
static int on_frame_not_sent(nghttp2_session *session, const nghttp2_frame *frame, int error,
                             void *context UNUSED)
{
    struct http2_stream *stream = http2_stream_find(session, frame->hd.stream_id);
    if (stream && frame->hd.type == NGHTTP2_HEADERS && error == NGHTTP2_ERR_FRAME_SIZE_ERROR)
        http2_stream_reset(stream, NGHTTP2_INTERNAL_ERROR);
    return 0;
}

void http2_reply_set_callbacks(nghttp2_session_callbacks *callbacks)
{
    nghttp2_session_callbacks_set_send_data_callback(callbacks, send_data);
    nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_frame_sent);
    nghttp2_session_callbacks_set_on_frame_not_send_callback(callbacks, on_frame_not_sent);
}
