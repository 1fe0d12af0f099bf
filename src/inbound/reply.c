#include "inbound/private.h"

#include <stdlib.h>
#include <string.h>

enum {
    SEND_SIZE = 256 * 1024,
    SMALL_WRITE = 4 * 1024,
    /* For the status line, the fields that libmicrohttpd adds, and a first chunk. */
    POOL_SLACK = 1024,
};

static void wake(struct request *request)
{
    if (request->is_direct || buffer_size(&request->direct) > 0)
        loop_defer(request->client->inbound->loop, &request->flush);
    else
        client_resume(request->client);
}

/*
 * libmicrohttpd cannot respond before it has read the whole request, gives a head without a body
 * either a length or a last chunk, and closes silently on a head that does not fit in its pool.
 */
static bool must_go_directly(const struct request *request, const struct response *response)
{
    if (response->status == 101)
        return request->client->tls != NULL;
    bool lacks_framing =
        response->framing == FRAMING_NONE && !response->has_length && response->status != 204;
    /* Each field may gain a space and a carriage return. */
    size_t size = response->size + 2 * response->fields.count;
    bool fits = request->pool_used + size + POOL_SLACK <= POOL_SIZE;
    return request->upload != UPLOAD_DONE || !request->is_valid || lacks_framing || !fits;
}

void reply_continue(struct request *request)
{
    if (!request->head.expects_continue || request->head.is_http_1_0)
        return;
    if (buffer_append_text(&request->direct, "HTTP/1.1 100 Continue\r\n\r\n"))
        wake(request);
    else
        request_drop(request);
}

static void send_interim(struct request *request, struct response *response)
{
    bool is_wanted = !request->head.is_http_1_0 && buffer_size(&request->direct) < LARGEST_HEAD &&
                     !(response->status == 100 && request->head.expects_continue);
    if (is_wanted && !response_write(response, false, &request->direct))
        request_drop(request);
    else if (is_wanted)
        wake(request);
    free(response);
}

void request_respond(struct request *request, struct response *response)
{
    if (response->status < 200 && response->status != 101) {
        send_interim(request, response);
        return;
    }
    request->response = response;
    request->is_direct = must_go_directly(request, response);
    if (request->is_direct && !direct_begin(request))
        request_drop(request);
    else
        wake(request);
}

static struct buffer *backlog(struct request *request)
{
    return request->is_direct ? &request->direct : &request->body;
}

bool request_write(struct request *request, const char *data, size_t size)
{
    if (request->response->framing == FRAMING_NONE || request->client->stage == CLIENT_CLOSES)
        return true;
    request->writer_waits = buffer_size(backlog(request)) >= REPLY_BACKLOG;
    if (request->writer_waits)
        return false;
    /* libcurl gives what it has read in small pieces; growing with each would copy them again. */
    if (!backlog(request)->memory && size >= SMALL_WRITE) {
        const struct response *response = request->response;
        buffer_reserve(backlog(request),
                       MIN(response->has_length ? response->length : UINT64_MAX, REPLY_BACKLOG));
    }
    if (buffer_append(backlog(request), data, size))
        wake(request);
    else
        request_drop(request);
    return true;
}

void reply_offer_room(struct request *request)
{
    if (request->writer_waits && buffer_size(backlog(request)) <= REPLY_BACKLOG / 2) {
        request->writer_waits = false;
        request->client->inbound->events->on_room(request->owner);
    }
}

static void end_reply(struct request *request, enum reply_end end)
{
    request->end = end;
    /* Nothing upstream is left to time out if the client stops reading. */
    client_set_deadline(request->client, request->client->inbound->idle_timeout);
    wake(request);
}

void request_finish(struct request *request, const struct fields *trailers)
{
    bool is_kept = true;
    for (size_t i = 0; trailers && i < trailers->count; i++) {
        const struct field *field = &trailers->at[i];
        is_kept = is_kept &&
                  buffer_append(&request->trailers, field->name, field->name_length + 1) &&
                  buffer_append(&request->trailers, field->value, field->value_length + 1);
    }
    end_reply(request, is_kept ? REPLY_FINISHED : REPLY_CUT_SHORT);
}

void request_cut_short(struct request *request)
{
    end_reply(request, REPLY_CUT_SHORT);
}

/* libmicrohttpd refuses an empty value; a space means the same. */
static const char *never_empty(const char *value)
{
    return value[0] ? value : " ";
}

static bool add_trailers(struct request *request)
{
    const char *name = buffer_data(&request->trailers);
    for (size_t left = buffer_size(&request->trailers); left > 0;) {
        const char *value = name + strlen(name) + 1;
        const char *next = value + strlen(value) + 1;
        if (MHD_add_response_footer(request->queued, name, never_empty(value)) != MHD_YES)
            return false;
        left -= (size_t)(next - name);
        name = next;
    }
    return true;
}

static ssize_t end_connection(struct request *request, ssize_t how)
{
    client_see_off(request->client);
    return how;
}

static bool ends_by_closing(const struct request *request)
{
    const struct response *response = request->response;
    return response && !response->has_length && response->framing != FRAMING_NONE &&
           (request->head.is_http_1_0 || request->is_direct);
}

void reply_break_off(const struct request *request)
{
    if (!request->is_delivered && ends_by_closing(request))
        socket_reset(request->client->stream.fd);
}

static ssize_t read_body(void *context, uint64_t position UNUSED, char *into, size_t room)
{
    struct request *request = context;
    struct client *client = request->client;
    shard_note_progress(client->shard);
    if (client->stage == CLIENT_CLOSES)
        return end_connection(request, MHD_CONTENT_READER_END_WITH_ERROR);

    size_t size = buffer_take(&request->body, into, room);
    if (size > 0) {
        tls_expect(client->tls, false, size);
        reply_offer_room(request);
        return (ssize_t)size;
    }
    if (request->end == REPLY_GOES_ON) {
        client_suspend(client);
        return 0;
    }
    if (request->end == REPLY_FINISHED && ends_by_closing(request))
        return end_connection(request, MHD_CONTENT_READER_END_OF_STREAM);
    if (request->end == REPLY_FINISHED && add_trailers(request))
        return MHD_CONTENT_READER_END_OF_STREAM;
    return end_connection(request, MHD_CONTENT_READER_END_WITH_ERROR);
}

enum MHD_Result reply_submit(struct request *request, unsigned status, struct MHD_Response *reply)
{
    if (!reply)
        return MHD_NO;
    const struct response *response = request->response;
    bool is_ready = true;
    for (size_t i = 0; response && is_ready && i < response->fields.count; i++) {
        const struct field *field = &response->fields.at[i];
        is_ready = MHD_add_response_header(reply, field->name, never_empty(field->value));
    }
    if (is_ready && MHD_queue_response(request->client->connection, status, reply) == MHD_YES)
        request->queued = reply;
    MHD_destroy_response(reply);
    return request->queued ? MHD_YES : MHD_NO;
}

static bool is_all_here(const struct request *request)
{
    const struct response *response = request->response;
    if (response->framing == FRAMING_NONE)
        return response->status == 204;
    if (response->framing == FRAMING_SIZED)
        return buffer_size(&request->body) == response->length;
    return request->end == REPLY_FINISHED && buffer_size(&request->trailers) == 0 &&
           !fields_find(&response->fields, "Trailer");
}

static struct MHD_Response *create_reply(struct request *request)
{
    const struct response *response = request->response;
    struct buffer *body = &request->body;
    /* A body that is all here goes out in one write with its head; as chunks it would take three.
     */
    if (is_all_here(request))
        return MHD_create_response_from_buffer(buffer_size(body), buffer_data(body),
                                               MHD_RESPMEM_PERSISTENT);

    uint64_t length = response->has_length ? response->length : MHD_SIZE_UNKNOWN;
    /* Chunks are put together in the pool, and need no block. */
    bool needs_block = response->framing == FRAMING_SIZED ||
                       (response->framing != FRAMING_NONE && request->head.is_http_1_0);
    return MHD_create_response_from_callback(length, needs_block ? MIN(length, SEND_SIZE) : 1,
                                             read_body, request, NULL);
}

/* direct.c has answered, but libmicrohttpd reads no further request until it has done so too. */
static enum MHD_Result queue_unheard(struct request *request)
{
    request->response->fields.count = 0;
    tls_mute(request->client->tls);
    return reply_submit(request, MHD_HTTP_NO_CONTENT,
                        MHD_create_response_from_buffer(0, NULL, MHD_RESPMEM_PERSISTENT));
}

enum MHD_Result reply_queue(struct request *request)
{
    if (request->is_delivered)
        return queue_unheard(request);
    struct MHD_Response *reply = create_reply(request);
    bool may_stay = client_may_stay(request->client);
    request->stays_open = may_stay && request->head.is_persistent && !ends_by_closing(request);
    /* Only so much of the body is certain to follow the head; read_body tells of the rest. */
    size_t size = buffer_size(&request->body);
    tls_expect(request->client->tls, true, is_all_here(request) ? size : MIN(size, 1));
    if (reply && !may_stay)
        MHD_add_response_header(reply, MHD_HTTP_HEADER_CONNECTION, "close");
    return reply_submit(request, request->response->status, reply);
}
