/*
 * A stream begins with no window, so a request that waits for its slot keeps its body with the
 * client. The window of the connection as a whole is too large to hold anything up.
 */
#include "inbound/http2/stream.h"

#include <stdlib.h>
#include <string.h>

enum {
    STREAM_WINDOW = 256 * KIB,
    CONNECTION_WINDOW = 1 << 30,
    FIELD_PUNCTUATION = sizeof ": \r\n" - 1, /* heads are measured as HTTP/1 would carry them */
};

/* What the owner asks for. */

static void get_fields(const struct request *request, struct request_fields *fields)
{
    fields_unpack(&http2_stream_of(request)->fields, &fields->list);
    if (request->head.framing == FRAMING_CHUNKED)
        fields_drop(&fields->list, "Content-Length");
}

static void set_due(struct request *request)
{
    http2_stream_set_due(http2_stream_of(request), true);
}

/*
 * After every round, not when half is used: while any of its streams has no window, curl 8.23
 * sends more on the others only when it receives something, or else once a second. A body that is
 * no longer needed gets all the room there is, ahead of the reply's end.
 */
static void refill_window(struct http2_stream *stream)
{
    nghttp2_session *session = http2_of(stream)->session;
    bool is_needed = !reply_has_ended(&stream->base);
    if (nghttp2_session_get_stream_remote_close(session, stream->id) ||
        (is_needed && stream->base.demand != BODY_WANTED))
        return;
    int32_t missing = (is_needed ? STREAM_WINDOW : CONNECTION_WINDOW) -
                      nghttp2_session_get_stream_local_window_size(session, stream->id);
    if (missing > 0)
        nghttp2_submit_window_update(session, NGHTTP2_FLAG_NONE, stream->id, missing);
}

static void read_body(struct request *request)
{
    refill_window(http2_stream_of(request));
    set_due(request);
}

static void drop(struct request *request)
{
    http2_stream_reset(http2_stream_of(request), NGHTTP2_INTERNAL_ERROR);
}

/* The head. */

static int on_begin_headers(nghttp2_session *session UNUSED, const nghttp2_frame *frame,
                            void *context)
{
    /* A stream has no socket to be taken. */
    static const struct request_methods methods = {get_fields, read_body, http2_reply_send_head,
                                                   set_due,    drop,      drop};
    struct http2 *http2 = context;
    if (frame->headers.cat != NGHTTP2_HCAT_REQUEST)
        return 0;
    http2->arriving = http2_stream_new(http2, frame->hd.stream_id, &methods);
    client_set_deadline(&http2->client, http2->client.inbound->head_timeout);
    return http2->arriving ? 0 : NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
}

/* nghttp2 has checked the field, and has made sure that the pseudo-fields come first. */
static bool add_to_head(struct http2_stream *stream, const struct field *field)
{
    static const char host[] = "host";
    if (field_is(field, ":method"))
        return (stream->method = strdup(field->value)) != NULL;
    if (field_is(field, ":path"))
        return (stream->target = strdup(field->value)) != NULL;
    if (field_is(field, ":authority"))
        return field_pack(&FIELD(host, field->value), &stream->fields);
    /* HTTP/1.1 allows only one of each (RFC 9113, 8.2.3 and 8.3.1). */
    if (field_is(field, "cookie"))
        return buffer_append(&stream->cookie, "; ", buffer_size(&stream->cookie) > 0 ? 2 : 0) &&
               buffer_append(&stream->cookie, field->value, field->value_length);
    bool is_second_host = field_is(field, host) && buffer_size(&stream->fields) > 0 &&
                          strcmp(buffer_data(&stream->fields), host) == 0;
    return field->name[0] == ':' || is_second_host || field_pack(field, &stream->fields);
}

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_length, const uint8_t *value, size_t value_length,
                     uint8_t flags UNUSED, void *context UNUSED)
{
    struct http2_stream *stream = http2_stream_find(session, frame->hd.stream_id);
    if (!stream)
        return 0;
    const struct field field = {(const char *)name, (const char *)value, name_length, value_length};
    bool is_head = stream->intake == INTAKE_HEAD;
    size_t *size = is_head ? &stream->base.head.size : &stream->trailers_size;
    *size += name_length + value_length + FIELD_PUNCTUATION;
    if (*size > LARGEST_HEAD && *name != ':')
        return 0;
    bool is_kept = is_head ? add_to_head(stream, &field) : field_pack(&field, &stream->trailers);
    return is_kept ? 0 : NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
}

static bool has_field(const struct http2_stream *stream, const char *name)
{
    struct field field;
    for (struct buffer rest = stream->fields; field_unpack(&rest, &field);)
        if (field_is(&field, name))
            return true;
    return false;
}

/* Adds what HTTP/1.1 must say in a field. False for lack of memory. */
static bool complete_fields(struct http2_stream *stream, bool has_body)
{
    const struct field cookie = {"cookie", buffer_data(&stream->cookie), strlen("cookie"),
                                 buffer_size(&stream->cookie)};
    bool is_kept = cookie.value_length == 0 || field_pack(&cookie, &stream->fields);
    buffer_free(&stream->cookie);
    const char *method = stream->method;
    bool needs_length =
        strcmp(method, "POST") == 0 || strcmp(method, "PUT") == 0 || strcmp(method, "PATCH") == 0;
    if (!has_body && needs_length && !has_field(stream, "content-length"))
        return is_kept && field_pack(&FIELD("content-length", "0"), &stream->fields);
    return is_kept;
}

static bool read_head(struct http2_stream *stream, bool has_body, struct fault *fault)
{
    struct request_head *head = &stream->base.head;
    head->method = stream->method;
    if (!complete_fields(stream, has_body)) {
        *fault = fault_no_memory;
        return false;
    }
    struct request_fields fields;
    struct fields *list = &fields.list;
    *list = (struct fields){fields.storage, 0};
    bool is_whole = fields_unpack(&stream->fields, list);
    /* Only a CONNECT has no path, and its authority is the first field. */
    const char *target = stream->target ?: list->at[0].value;
    if (!request_read_head(&stream->base, target, list, is_whole, fault))
        return false;

    head->wants_http2 = fields_list(list, "TE", "trailers");
    bool needs_chunks = !fields_find(list, "Content-Length") || fields_find(list, "Trailer");
    if (has_body && needs_chunks && strcmp(head->method, "HEAD") != 0)
        head->framing = FRAMING_CHUNKED;
    return true;
}

static void end_head(struct http2_stream *stream, bool has_body)
{
    struct fault fault;
    bool is_valid = read_head(stream, has_body, &fault);
    stream->intake =
        is_valid && stream->base.head.framing != FRAMING_NONE ? INTAKE_BODY : INTAKE_DONE;
    http2_of(stream)->arriving = NULL;
    request_announce(&stream->base, is_valid ? NULL : &fault);
    if (!stream->base.owner)
        drop(&stream->base);
}

/* The body. */

/* Once the reply has ended the body is read away, for a client that writes before it reads. */
static bool pass_upload(struct http2_stream *stream, const char *data, size_t size)
{
    struct request *request = &stream->base;
    bool is_needed = stream->intake != INTAKE_DONE && !reply_has_ended(request);
    if (is_needed && request->demand != BODY_WANTED)
        return false;
    if (is_needed)
        request_pass_upload(request, data, size);
    return true;
}

static void end_upload(struct http2_stream *stream)
{
    struct request_fields trailers;
    trailers.list = (struct fields){trailers.storage, 0};
    bool is_whole = fields_unpack(&stream->trailers, &trailers.list);
    stream->intake = INTAKE_DONE;
    request_end_upload(&stream->base, &trailers.list,
                       is_whole && stream->trailers_size <= LARGEST_HEAD);
}

void http2_intake_advance(struct http2_stream *stream)
{
    struct buffer *upload = &stream->upload;
    if (buffer_size(upload) > 0 && !pass_upload(stream, buffer_data(upload), buffer_size(upload)))
        return;
    buffer_free(upload);
    refill_window(stream);
    if (stream->intake == INTAKE_BODY_ENDED && stream->base.demand != BODY_UNASKED)
        end_upload(stream);
}

static int on_data(nghttp2_session *session, uint8_t flags UNUSED, int32_t id, const uint8_t *data,
                   size_t size, void *context)
{
    const struct http2 *http2 = context;
    struct http2_stream *stream = http2_stream_find(session, id);
    /* Until then the connection's first window is all that bounds what waiting streams hold. */
    if (http2->stage == HTTP2_OPEN)
        nghttp2_session_consume_connection(session, size);
    if (!stream)
        return 0;
    bool is_passed =
        buffer_size(&stream->upload) == 0 && pass_upload(stream, (const char *)data, size);
    return is_passed || buffer_append(&stream->upload, data, size) ? 0
                                                                   : NGHTTP2_ERR_CALLBACK_FAILURE;
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    struct http2 *http2 = context;
    const nghttp2_frame_hd *header = &frame->hd;
    if (header->type == NGHTTP2_SETTINGS && header->flags & NGHTTP2_FLAG_ACK) {
        http2->stage = HTTP2_OPEN;
        nghttp2_session_set_local_window_size(session, NGHTTP2_FLAG_NONE, 0, CONNECTION_WINDOW);
    }
    struct http2_stream *stream = http2_stream_find(session, header->stream_id);
    if (!stream || (header->type != NGHTTP2_HEADERS && header->type != NGHTTP2_DATA))
        return 0;

    bool has_ended = header->flags & NGHTTP2_FLAG_END_STREAM;
    if (stream->intake == INTAKE_HEAD) {
        end_head(stream, !has_ended);
        return 0;
    }
    /* At once, since the stream closes with this frame if its reply has been sent. */
    if (has_ended && stream->intake == INTAKE_BODY) {
        stream->intake = INTAKE_BODY_ENDED;
        http2_intake_advance(stream);
    }
    http2_stream_set_due(stream, true);
    return 0;
}

void http2_intake_set_callbacks(nghttp2_session_callbacks *callbacks)
{
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
}
