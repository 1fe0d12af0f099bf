/*
 * Interim responses, and final ones that libmicrohttpd cannot send, are written straight to the
 * socket. After a final one libmicrohttpd cannot go on, so the connection is parked or closed.
 */
#include "inbound/http1/steps.h"

#include <errno.h>
#include <string.h>

/* Closing on unread bytes sends a reset, which could wipe the response before the client reads it.
 * So they are read and dropped until the client closes, is quiet for this long or runs out of time.
 */
static const nanos LINGER = 2 * SECOND;

bool direct_begin(struct http1_request *request, bool may_park)
{
    const struct request_head *head = &request->base.head;
    struct response *response = request->base.response;
    bool is_chunked =
        !response->has_length && response->framing != FRAMING_NONE && !head->is_http_1_0;
    request->outlet = is_chunked ? OUTLET_CHUNKS : OUTLET_DIRECT;
    request->stays_open = request->intake == INTAKE_DONE && head->is_persistent &&
                          !head->is_http_1_0 && http1_may_stay(request->http1) && may_park;
    return response_write(response, is_chunked, !request->stays_open, &request->heads);
}

bool direct_is_used(const struct http1_request *request)
{
    return request->outlet >= OUTLET_DIRECT && request->outlet <= OUTLET_DELIVERED;
}

bool direct_lingers(const struct http1_request *request)
{
    return request->outlet == OUTLET_DELIVERED ||
           (direct_is_used(request) && reply_has_ended(&request->base) && !request->stays_open);
}

/* Adds the framing of the next chunk, if that is due. False for lack of memory. */
static bool frame_chunk(struct http1_request *request)
{
    struct request *base = &request->base;
    if (request->outlet != OUTLET_CHUNKS || request->chunk_left > 0)
        return true;
    request->chunk_left = buffer_size(&base->body);
    if (request->chunk_left > 0)
        return buffer_printf(&request->heads, "%zx\r\n", request->chunk_left);
    if (!reply_has_ended(base))
        return true;
    request->outlet = OUTLET_DIRECT;
    return base->reply == REPLY_CUT_SHORT || chunks_write_end(base->trailers, &request->heads);
}

static size_t body_to_send(const struct http1_request *request)
{
    if (request->outlet == OUTLET_CHUNKS)
        return request->chunk_left;
    return request->outlet == OUTLET_DIRECT ? buffer_size(&request->base.body) : 0;
}

static bool is_blocked(const struct http1_request *request)
{
    return buffer_size(&request->heads) + body_to_send(request) > 0;
}

/* False if the connection has failed. */
static bool send_backlog(struct http1_request *request)
{
    struct buffer *heads = &request->heads;
    while (frame_chunk(request)) {
        if (!is_blocked(request))
            return true;
        size_t head_size = buffer_size(heads);
        size_t chunk_end = request->chunk_left > 0 ? strlen("\r\n") : 0;
        struct iovec pieces[] = {{buffer_data(heads), head_size},
                                 {buffer_data(&request->base.body), body_to_send(request)},
                                 {(char *)"\r\n", chunk_end}};
        const struct msghdr message = {.msg_iov = pieces, .msg_iovlen = COUNT_OF(pieces)};
        bool end_follows =
            request->outlet == OUTLET_CHUNKS && request->base.reply == REPLY_FINISHED;
        ssize_t sent = sendmsg(request->base.client->stream.fd, &message,
                               MSG_NOSIGNAL | (end_follows ? MSG_MORE : 0));
        if (sent < 0)
            return errno == EAGAIN;

        size_t of_heads = MIN((size_t)sent, head_size);
        size_t of_body = MIN((size_t)sent - of_heads, pieces[1].iov_len);
        size_t of_end = (size_t)sent - of_heads - of_body;
        buffer_drop(heads, of_heads);
        reply_sent(&request->base, of_body);
        request->chunk_left -= chunk_end ? of_body : 0;
        if (request->chunk_left == 0 && !buffer_append(heads, &"\r\n"[of_end], chunk_end - of_end))
            return false;
    }
    return false;
}

/* False once the client has nothing more to send. */
static bool discard_input(struct client *client)
{
    char ignored[64 * KIB];
    ssize_t size = recv(client->stream.fd, ignored, sizeof ignored, MSG_TRUNC);
    return size > 0 || (size < 0 && errno == EAGAIN);
}

static void wind_down(struct http1_request *request)
{
    struct http1 *http1 = request->http1;
    struct client *client = &http1->client;
    member_suspend(&http1->member);

    if (!is_blocked(request) && request->outlet == OUTLET_DIRECT) {
        bool is_whole = request->base.reply == REPLY_FINISHED;
        if (!is_whole && http1_reply_ends_by_closing(request))
            stream_reset(&client->stream);
        request->outlet = OUTLET_DELIVERED;
        request->lingers_until = clock_now() + client->inbound->head_timeout;
        if (is_whole && request->stays_open && http1_may_stay(http1)) {
            if (!http1_park(http1))
                http1_close(http1);
            return;
        }
        stream_finish(&client->stream);
    }
    /* Whatever comes meanwhile is the next request. */
    if (is_blocked(request) && request->stays_open) {
        http1_watch(http1, EPOLLOUT);
        return;
    }
    if (!discard_input(client)) {
        http1_close(http1);
        return;
    }
    if (!is_blocked(request))
        client_set_deadline(client, MIN(LINGER, request->lingers_until - clock_now()));
    http1_watch(http1, is_blocked(request) ? EPOLLIN | EPOLLOUT : EPOLLIN);
}

void direct_flush(struct http1_request *request)
{
    struct http1 *http1 = request->http1;
    bool is_direct = direct_is_used(request);
    if (!send_backlog(request)) {
        http1_close(http1);
    } else if (is_direct && reply_has_ended(&request->base)) {
        wind_down(request);
    } else {
        http1_watch(http1, is_blocked(request) ? EPOLLOUT : 0);
        if (!is_direct && request->outlet != OUTLET_NONE && !is_blocked(request))
            member_resume(&http1->member);
    }
}
