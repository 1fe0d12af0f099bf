/*
 * Interim responses, and final ones that libmicrohttpd cannot send, are written straight to the
 * socket. After a final one libmicrohttpd cannot go on, so the connection is parked or closed. One
 * with TLS cannot be parked; there, libmicrohttpd sends a response of its own that goes nowhere.
 */
#include "inbound/private.h"

#include <errno.h>
#include <sys/epoll.h>

/* Closing on unread bytes sends a reset, which could wipe the response before the client reads it.
 * So they are read and dropped until the client closes, is quiet for this long or runs out of time.
 */
static const nanos LINGER = 2 * SECOND;

enum {
    DISCARD_AT_ONCE = 1024 * 1024
};

bool direct_begin(struct request *request)
{
    if (request->response->status == 101)
        return response_write(request->response, false, &request->direct);
    request->stays_open = request->upload == UPLOAD_DONE && request->is_valid &&
                          request->head.is_persistent && !request->head.is_http_1_0 &&
                          request->response->framing <= FRAMING_SIZED &&
                          client_may_stay(request->client) &&
                          (request->client->tls || client_bytes_ahead(request->client) == 0);
    return response_write(request->response, !request->stays_open, &request->direct);
}

/* False if the connection has failed. */
static bool send_backlog(struct request *request)
{
    struct buffer *out = &request->direct;
    while (buffer_size(out) > 0) {
        ssize_t sent = stream_send(&request->client->stream, buffer_data(out), buffer_size(out));
        if (sent < 0)
            return errno == EAGAIN;
        buffer_drop(out, (size_t)sent);
    }
    return true;
}

/* False once the client has nothing more to send. */
static bool discard_input(struct client *client)
{
    ssize_t size = recv(client->stream.fd, NULL, DISCARD_AT_ONCE, MSG_TRUNC);
    return size > 0 || (size < 0 && errno == EAGAIN);
}

static bool await_next_request(struct request *request)
{
    struct client *client = request->client;
    if (!client->tls)
        return client_park(client);
    request->is_direct = false;
    client_watch(client, 0);
    client_resume(client);
    return true;
}

static void wind_down(struct request *request)
{
    struct client *client = request->client;
    bool is_sent = buffer_size(&request->direct) == 0;
    client_suspend(client);

    if (is_sent && !request->is_delivered) {
        if (request->end == REPLY_CUT_SHORT)
            reply_break_off(request);
        request->is_delivered = true;
        request->lingers_until = clock_now() + client->inbound->head_timeout;
        if (request->end == REPLY_FINISHED && request->stays_open && client_may_stay(client) &&
            await_next_request(request))
            return;
        tls_say_goodbye(client->tls);
        shutdown(client->stream.fd, SHUT_WR);
    }
    /* Whatever comes meanwhile is the next request. */
    if (!is_sent && request->stays_open) {
        client_watch(client, EPOLLOUT);
        return;
    }
    if (!discard_input(client)) {
        client_close(client);
        return;
    }
    if (is_sent)
        client_set_deadline(client, MIN(LINGER, request->lingers_until - clock_now()));
    client_watch(client, is_sent ? EPOLLIN : EPOLLIN | EPOLLOUT);
}

void direct_flush(struct task *flush)
{
    struct request *request = CONTAINER_OF(flush, struct request, flush);
    struct client *client = request->client;
    if (client->stage != CLIENT_BUSY)
        return;
    if (!send_backlog(request)) {
        client_close(client);
        return;
    }
    if (request->is_direct && request->end != REPLY_GOES_ON) {
        wind_down(request);
        return;
    }

    bool is_blocked = buffer_size(&request->direct) > 0;
    client_watch(client, is_blocked ? EPOLLOUT : 0);
    if (request->is_direct && request->response->status == 101 && !is_blocked)
        takeover_tls(request);
    else if (request->is_direct)
        reply_offer_room(request);
    else if (request->response && !is_blocked)
        client_resume(client);
}
