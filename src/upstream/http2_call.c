#include "upstream/http2_call.h"

#include <stdlib.h>
#include <string.h>

enum {
    STREAM_WINDOW = 512 * 1024,
    /* Streams are held back one by one, never the whole connection. */
    CONNECTION_WINDOW = 1 << 30,
    MOST_KEPT_FOR_REPEAT = 256 * 1024,
    PIECE_SIZE = 32 * 1024,
    MOST_REFUSALS = 3,
    PSEUDO_FIELDS = 4,
};

static struct http2_call *call_of(nghttp2_session *session, int32_t stream)
{
    struct http2_call *call = nghttp2_session_get_stream_user_data(session, stream);
    return call && call->state == HTTP2_OPEN ? call : NULL;
}

static void set_state(struct http2_call *call, enum http2_state state)
{
    call->state = state;
    loop_defer(call->transfer->upstream->loop, &call->step);
}

void http2_call_fail(struct http2_call *call, const struct fault *fault)
{
    if (call->state == HTTP2_COMPLETE || call->state == HTTP2_FAILED)
        return;
    call->fault = *fault;
    set_state(call, HTTP2_FAILED);
}

static void keep(struct http2_call *call, struct buffer *buffer, const void *data, size_t size)
{
    if (!buffer_append(buffer, data, size))
        http2_call_fail(call, &fault_no_memory);
}

/* Heads are written out as HTTP/1.1 has them, for the one parser. nghttp2 has vetted each byte. */
static int on_field(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                    size_t name_length, const uint8_t *value, size_t value_length,
                    uint8_t flags UNUSED, void *context UNUSED)
{
    struct http2_call *call = call_of(session, frame->hd.stream_id);
    if (!call)
        return 0;
    struct buffer *text = &call->heads.text;
    if (name[0] == ':') {
        call->status = (unsigned)strtoul((const char *)value, NULL, 10);
        call->is_head_alone = frame->hd.flags & NGHTTP2_FLAG_END_STREAM;
        keep(call, text, "HTTP/1.1 ", strlen("HTTP/1.1 "));
    } else {
        keep(call, text, name, name_length);
        keep(call, text, ":", 1);
    }
    keep(call, text, value, value_length);
    keep(call, text, "\r\n", 2);
    struct fault fault;
    if (buffer_size(text) > LARGEST_HEAD && !head_reader_refuse_size(&fault))
        http2_call_fail(call, &fault);
    return 0;
}

static int on_data(nghttp2_session *session, uint8_t flags UNUSED, int32_t stream,
                   const uint8_t *data, size_t size, void *context UNUSED)
{
    struct http2_call *call = call_of(session, stream);
    if (call) {
        keep(call, &call->body, data, size);
        set_state(call, call->state);
    }
    return nghttp2_session_consume_connection(session, size) ? NGHTTP2_ERR_CALLBACK_FAILURE : 0;
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *context UNUSED)
{
    struct http2_call *call = call_of(session, frame->hd.stream_id);
    if (!call || (frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA))
        return 0;
    if (frame->hd.type == NGHTTP2_HEADERS)
        keep(call, &call->heads.text, "\r\n", 2);
    if (call->state == HTTP2_OPEN)
        set_state(call, frame->hd.flags & NGHTTP2_FLAG_END_STREAM ? HTTP2_COMPLETE : HTTP2_OPEN);
    return 0;
}

/* Also for a stream that a GOAWAY has overtaken, as a refusal. */
static int on_close(nghttp2_session *session, int32_t stream, uint32_t code, void *context UNUSED)
{
    struct http2_call *call = call_of(session, stream);
    if (!call)
        return 0;
    if (code == NGHTTP2_REFUSED_STREAM && call->status == 0 &&
        buffer_size(&call->sent) == call->sent_size && call->refusals++ < MOST_REFUSALS) {
        set_state(call, HTTP2_REFUSED);
        return 0;
    }
    struct fault fault;
    fault_set(&fault,
              code == NGHTTP2_PROTOCOL_ERROR ? OUTCOME_BAD_RESPONSE : OUTCOME_CONNECTION_LOST,
              "the origin's HTTP/2 stream was reset: %s", nghttp2_http2_strerror(code));
    http2_call_fail(call, &fault);
    return 0;
}

nghttp2_session *http2_session_new(void)
{
    static const nghttp2_settings_entry settings[] = {
        {NGHTTP2_SETTINGS_ENABLE_PUSH, 0},
        {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, STREAM_WINDOW},
        {NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, LARGEST_HEAD},
    };
    nghttp2_session_callbacks *callbacks = NULL;
    nghttp2_option *options = NULL;
    nghttp2_session *session = NULL;
    if (nghttp2_session_callbacks_new(&callbacks) == 0 && nghttp2_option_new(&options) == 0) {
        nghttp2_session_callbacks_set_on_header_callback(callbacks, on_field);
        nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
        nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
        nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_close);
        nghttp2_option_set_no_auto_window_update(options, true);
        if (nghttp2_session_client_new2(&session, callbacks, NULL, options) != 0)
            session = NULL;
    }
    nghttp2_option_del(options);
    nghttp2_session_callbacks_del(callbacks);
    if (session &&
        nghttp2_submit_settings(session, NGHTTP2_FLAG_NONE, settings, COUNT_OF(settings)) == 0 &&
        nghttp2_session_set_local_window_size(session, NGHTTP2_FLAG_NONE, 0, CONNECTION_WINDOW) ==
            0)
        return session;
    nghttp2_session_del(session);
    return NULL;
}

static ssize_t give_upload(nghttp2_session *session, int32_t stream, uint8_t *into, size_t room,
                           uint32_t *flags, nghttp2_data_source *source UNUSED,
                           void *context UNUSED)
{
    struct http2_call *call = call_of(session, stream);
    if (!call)
        return NGHTTP2_ERR_DEFERRED;
    struct transfer *transfer = call->transfer;
    size_t size = transfer_take_upload(transfer, into, room);
    call->sent_size += size;
    if (call->status != 0 || call->sent_size > MOST_KEPT_FOR_REPEAT)
        buffer_free(&call->sent);
    else
        keep(call, &call->sent, into, size);

    if (transfer->upload_state != UPLOAD_ENDED || buffer_size(&transfer->upload) > 0)
        return size > 0 ? (ssize_t)size : NGHTTP2_ERR_DEFERRED;
    *flags = NGHTTP2_DATA_FLAG_EOF | (transfer->trailers ? NGHTTP2_DATA_FLAG_NO_END_STREAM : 0);
    return !transfer->trailers || frames_submit_trailers(session, stream, transfer->trailers)
               ? (ssize_t)size
               : NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
}

bool http2_call_send(struct http2_call *call, nghttp2_session *session)
{
    static const nghttp2_data_provider upload = {.read_callback = give_upload};
    const struct request_head *head = call->head;
    char target[AUTHORITY_TEXT_SIZE];
    const struct field *host = fields_find(call->fields, "Host");
    SCOPED(buffer_free) struct buffer path = {0};
    const struct fields *fields = call->fields;
    struct pairs *pairs = pairs_new(PSEUDO_FIELDS + fields->count);

    call->stream = 0;
    if (pairs && request_write_target(head, false, &path) && buffer_append(&path, "", 1)) {
        authority_format(&call->route.target, target);
        pairs_add(pairs, FIELD(":method", head->method));
        pairs_add(pairs, FIELD(":scheme", "https"));
        pairs_add(pairs, FIELD(":authority", host ? host->value : target));
        pairs_add(pairs, FIELD(":path", buffer_data(&path)));
        for (const struct field *field = fields->at; field < fields->at + fields->count; field++)
            if (field != host && !field_is(field, "Connection"))
                pairs_add(pairs, *field);
        call->stream = nghttp2_submit_request(session, NULL, pairs->at, pairs->count,
                                              head->framing == FRAMING_NONE ? NULL : &upload, call);
    }
    free(pairs);
    if (call->stream <= 0)
        return false;
    call->session = session;
    call->state = HTTP2_OPEN;
    return true;
}

void http2_call_leave_session(struct http2_call *call)
{
    nghttp2_session *session = call->session;
    call->session = NULL;
    /* That fails for a stream that has closed. */
    if (session && nghttp2_session_set_stream_user_data(session, call->stream, NULL) == 0)
        nghttp2_submit_rst_stream(session, NGHTTP2_FLAG_NONE, call->stream, NGHTTP2_CANCEL);
}

bool http2_call_rewind(struct http2_call *call)
{
    struct buffer *upload = &call->transfer->upload;
    if (!buffer_append(&call->sent, buffer_data(upload), buffer_size(upload)))
        return false;
    buffer_free(upload);
    *upload = call->sent;
    call->sent = (struct buffer){0};
    call->sent_size = 0;
    call->state = HTTP2_UNSENT;
    return true;
}

/* False if there is none, or on a fault. */
static bool deliver_head(struct http2_call *call, struct fault *fault)
{
    struct response *response = NULL;
    if (!head_reader_next(&call->heads, &response, fault) || !response)
        return false;
    call->is_answered = response->status >= 200;
    if (response->framing == FRAMING_UNTIL_CLOSE)
        response->framing = call->is_head_alone ? FRAMING_NONE : FRAMING_CHUNKED;
    return transfer_pass_head(call->transfer, response, fault);
}

bool http2_call_deliver(struct http2_call *call)
{
    struct fault fault = {.outcome = OUTCOME_OK};
    while (!call->is_answered && deliver_head(call, &fault)) {
    }
    if (fault.outcome != OUTCOME_OK) {
        call->fault = fault;
        call->state = HTTP2_FAILED;
        return true;
    }
    for (size_t size; call->is_answered && (size = MIN(buffer_size(&call->body), PIECE_SIZE));) {
        if (!transfer_pass_body(call->transfer, buffer_data(&call->body), size))
            return false;
        buffer_drop(&call->body, size);
        if (call->session && nghttp2_session_consume_stream(call->session, call->stream, size) != 0)
            http2_call_fail(call, &fault_no_memory);
    }
    return call->state == HTTP2_COMPLETE || call->state == HTTP2_FAILED;
}
