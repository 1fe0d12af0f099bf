#include "inbound/http1/steps.h"

#include <string.h>

enum {
    SEND_SIZE = 256 * KIB,
    /* For the status line, the fields that libmicrohttpd adds, and a first chunk. */
    BLOCK_SLACK = 1024,
};

void reply_send_more(struct request *base)
{
    struct http1_request *request = http1_request_of(base);
    struct client *client = base->client;
    /* Nothing upstream is left to time out if the client stops reading. */
    if (reply_has_ended(base) && request->http1->stage == HTTP1_BUSY)
        client_set_deadline(client, client->inbound->idle_timeout);
    if (direct_is_used(request) || buffer_size(&request->heads) > 0 ||
        !request->http1->member.shard)
        loop_defer(client->inbound->loop, &request->flush);
    else
        member_resume(&request->http1->member);
}

/*
 * libmicrohttpd cannot respond before it has read the whole request, gives a head without a body
 * either a length or a last chunk, and closes silently on a head that does not fit in its block.
 */
static bool must_go_directly(const struct http1_request *request, const struct response *response)
{
    bool lacks_framing =
        response->framing == FRAMING_NONE && !response->has_length && response->status != 204;
    /* Each field may gain a space and a carriage return. */
    size_t size = response->size + 2 * response->fields.count;
    bool fits = request->block_used + size + BLOCK_SLACK <= request->http1->member.block_size;
    return request->intake != INTAKE_DONE || lacks_framing || !fits;
}

void reply_send_head(struct request *base, const struct response *head)
{
    struct http1_request *request = http1_request_of(base);
    bool is_kept = true;
    if (head != base->response) {
        is_kept = buffer_size(&request->heads) >= LARGEST_HEAD ||
                  response_write(head, false, false, &request->heads);
    } else if (head->status == 101) {
        request->outlet = OUTLET_SOCKET;
    } else if (must_go_directly(request, head)) {
        is_kept = direct_begin(request, http1_bytes_ahead(request->http1) == 0);
    } else {
        request->outlet = OUTLET_LIBRARY;
    }
    if (is_kept)
        reply_send_more(base);
    else
        request_drop(base);
}

typedef enum MHD_Result field_adder(struct MHD_Response *, const char *name, const char *value);

/* `fields` may be NULL. */
static bool add_fields(struct MHD_Response *reply, field_adder *add, const struct fields *fields)
{
    for (size_t i = 0; fields && i < fields->count; i++)
        if (add(reply, fields->at[i].name, microhttpd_value(fields->at[i].value)) != MHD_YES)
            return false;
    return true;
}

static ssize_t end_connection(struct http1_request *request, ssize_t how)
{
    member_see_off(&request->http1->member);
    return how;
}

static ssize_t read_body(void *context, uint64_t position UNUSED, char *into, size_t room)
{
    struct http1_request *request = context;
    struct request *base = &request->base;
    member_note_progress(&request->http1->member);
    if (request->http1->stage == HTTP1_CLOSES)
        return end_connection(request, MHD_CONTENT_READER_END_WITH_ERROR);

    size_t size = MIN(room, buffer_size(&base->body));
    if (size > 0) {
        memcpy(into, buffer_data(&base->body), size);
        reply_sent(base, size);
        return (ssize_t)size;
    }
    if (!reply_has_ended(base)) {
        member_suspend(&request->http1->member);
        return 0;
    }
    if (base->reply == REPLY_FINISHED && http1_reply_ends_by_closing(request))
        return end_connection(request, MHD_CONTENT_READER_END_OF_STREAM);
    if (base->reply == REPLY_FINISHED &&
        add_fields(request->queued, MHD_add_response_footer, base->trailers))
        return MHD_CONTENT_READER_END_OF_STREAM;
    return end_connection(request, MHD_CONTENT_READER_END_WITH_ERROR);
}

enum MHD_Result reply_submit(struct http1_request *request, unsigned status,
                             struct MHD_Response *reply)
{
    if (!reply)
        return MHD_NO;
    const struct response *response = request->base.response;
    if (add_fields(reply, MHD_add_response_header, response ? &response->fields : NULL) &&
        MHD_queue_response(request->http1->member.connection, status, reply) == MHD_YES)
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
    return request->reply == REPLY_FINISHED && !request->trailers &&
           !fields_find(&response->fields, "Trailer");
}

static struct MHD_Response *create_reply(struct http1_request *request)
{
    const struct response *response = request->base.response;
    struct buffer *body = &request->base.body;
    /* A body that is all here goes out in one write with its head; as chunks it would take three.
     */
    if (is_all_here(&request->base))
        return MHD_create_response_from_buffer(buffer_size(body), buffer_data(body),
                                               MHD_RESPMEM_PERSISTENT);

    uint64_t length = response->has_length ? response->length : MHD_SIZE_UNKNOWN;
    /* Chunks are put together in the block, and need no buffer. */
    bool needs_buffer = response->framing == FRAMING_SIZED ||
                        (response->framing != FRAMING_NONE && request->base.head.is_http_1_0);
    return MHD_create_response_from_callback(length, needs_buffer ? MIN(length, SEND_SIZE) : 1,
                                             read_body, request, NULL);
}

enum MHD_Result reply_queue(struct http1_request *request)
{
    /* Its chunks would be no larger than the block. */
    const struct response *response = request->base.response;
    if (request->http1->member.block_size == BLOCK_SMALL && response->framing > FRAMING_SIZED &&
        !is_all_here(&request->base) && http1_bytes_ahead(request->http1) == 0) {
        member_suspend_soon(&request->http1->member);
        loop_defer(request->base.client->inbound->loop, &request->flush);
        return direct_begin(request, true) ? MHD_YES : MHD_NO;
    }
    struct MHD_Response *reply = create_reply(request);
    bool may_stay = http1_may_stay(request->http1);
    request->stays_open =
        may_stay && request->base.head.is_persistent && !http1_reply_ends_by_closing(request);
    if (reply && !may_stay)
        MHD_add_response_header(reply, MHD_HTTP_HEADER_CONNECTION, "close");
    return reply_submit(request, response->status, reply);
}
