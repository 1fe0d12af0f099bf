/*
 * Interim responses, and final ones that libmicrohttpd cannot send, are written straight to the
 * socket. After a final one libmicrohttpd cannot go on, so the connection is parked or closed.
 */
#include "inbound/http1/steps.h"

#include <errno.h>
#include <sys/epoll.h>

/* Closing on unread bytes sends a reset, which could wipe the response before the client reads it.
 * So they are read and dropped until the client closes, is quiet for this long or runs out of time.
 */
static const nanos LINGER = 2 * SECOND;

bool direct_begin(struct http1_request *request)
{
    const struct request_head *head = &request->base.head;
    const struct response *response = request->base.response;
    request->stays_open = request->intake == INTAKE_DONE && head->is_persistent &&
                          !head->is_http_1_0 && response->framing <= FRAMING_SIZED &&
                          http1_may_stay(request->http1) && http1_bytes_ahead(request->http1) == 0;
    return response_write(response, !request->stays_open, &request->heads);
}

bool direct_lingers(const struct http1_request *request)
{
    return request->outlet == OUTLET_DELIVERED ||
           (request->outlet == OUTLET_DIRECT && reply_has_ended(&request->base) &&
            !request->stays_open);
}

static size_t body_to_send(const struct http1_request *request)
{
    return request->outlet == OUTLET_DIRECT ? buffer_size(&request->base.body) : 0;
}

static bool is_blocked(const struct http1_request *request)
{
    return buffer_size(&request->heads) + body_to_send(request) > 0;
}

/* False if the connection has failed. */
static bool send_backlog(struct http1_request *request)
{
    while (is_blocked(request)) {
        size_t head_size = buffer_size(&request->heads);
        struct iovec pieces[] = {{buffer_data(&request->heads), head_size},
                                 {buffer_data(&request->base.body), body_to_send(request)}};
        const struct msghdr message = {.msg_iov = pieces, .msg_iovlen = COUNT_OF(pieces)};
        ssize_t sent = sendmsg(request->base.client->stream.fd, &message, MSG_NOSIGNAL);
        if (sent < 0)
            return errno == EAGAIN;
        buffer_drop(&request->heads, MIN((size_t)sent, head_size));
        if ((size_t)sent > head_size)
            reply_sent(&request->base, (size_t)sent - head_size);
    }
    return true;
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
    bool is_direct = request->outlet == OUTLET_DIRECT || request->outlet == OUTLET_DELIVERED;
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
