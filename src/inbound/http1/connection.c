#include "inbound/http1/connection.h"

#include "base/descriptors.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

/* How long a connection stays with libmicrohttpd, and so holds its block, after a response. */
static const nanos REST = 200 * MILLISECOND;
/* For a head that is on its way when the client hangs up or the daemon drains. */
static const nanos LAST_CHANCE = SECOND;

/* Stages. */

static nanos time_allowed(const struct http1 *http1)
{
    const struct inbound *inbound = http1->client.inbound;
    switch (http1->stage) {
    case HTTP1_NEW:
    case HTTP1_AWAITS_HEAD:
        return inbound->draining || http1->has_hung_up ? LAST_CHANCE : inbound->head_timeout;
    case HTTP1_RESTS:
        return inbound->draining ? 0 : MIN(REST, inbound->idle_timeout);
    case HTTP1_IDLE:
    case HTTP1_PARKED:
        return inbound->draining ? 0 : MAX(0, inbound->idle_timeout - REST);
    default:
        return NEVER;
    }
}

void http1_enter(struct http1 *http1, enum http1_stage stage)
{
    if (http1->stage == HTTP1_CLOSES)
        return;
    /* The time for a first head runs from the start of the connection. */
    bool keeps_deadline = http1->stage == HTTP1_NEW && stage == HTTP1_AWAITS_HEAD;
    http1->stage = stage;
    if (stage == HTTP1_AWAITS_HEAD)
        client_set_idle(&http1->client, false);
    client_set_idle(&http1->client, stage != HTTP1_BUSY && stage != HTTP1_CLOSES);
    if (!keeps_deadline)
        client_set_deadline(&http1->client, time_allowed(http1));
}

void http1_hasten(struct http1 *http1)
{
    if (http1->client.deadline > clock_now() + LAST_CHANCE)
        client_set_deadline(&http1->client, LAST_CHANCE);
}

bool http1_may_stay(const struct http1 *http1)
{
    return !http1->client.inbound->draining && !descriptors_are_short();
}

/* The socket. */

static bool control(struct http1 *http1, int operation, uint32_t events)
{
    const struct client *client = &http1->client;
    return poller_control(&client->inbound->http1->poller, operation, client->stream.fd, events,
                          http1);
}

static bool poll_for(struct http1 *http1, uint32_t events)
{
    int operation = http1->polled == POLLED_NOT ? EPOLL_CTL_ADD : EPOLL_CTL_MOD;
    http1->polled = events & EPOLLONESHOT ? POLLED_ONCE : POLLED_FOR_BYTES;
    return control(http1, operation, events);
}

static void stop_polling(struct http1 *http1)
{
    if (http1->polled != POLLED_NOT)
        control(http1, EPOLL_CTL_DEL, 0);
    http1->polled = POLLED_NOT;
}

bool http1_watch(struct http1 *http1, uint32_t events)
{
    return poll_for(http1, events | EPOLLONESHOT);
}

bool http1_listen(struct http1 *http1)
{
    return http1->polled == POLLED_FOR_BYTES || poll_for(http1, EPOLLIN);
}

int64_t http1_bytes_ahead(const struct http1 *http1)
{
    if (http1->bytes_parsed < 0)
        return -1;
    int64_t ahead = microhttpd_bytes_read(&http1->client.stream) - http1->bytes_parsed;
    return MAX(ahead, -1);
}

bool http1_detach(struct http1 *http1, int stand_in)
{
    /* Suspension takes the socket out of libmicrohttpd's epoll set while its number still works. */
    member_suspend(&http1->member);
    stop_polling(http1);
    int fd = microhttpd_swap_socket(http1->client.stream.fd, stand_in);
    if (fd >= 0) {
        http1->client.stream.fd = fd;
        http1->lends_socket = false;
    } else {
        http1_watch(http1, 0);
    }
    member_resume(&http1->member);
    return fd >= 0;
}

bool http1_park(struct http1 *http1)
{
    if (!http1->member.shard)
        http1_end_request(http1, true);
    if (http1->member.shard ? !http1_detach(http1, http1->client.inbound->http1->dead_socket)
                            : !http1_listen(http1))
        return false;
    http1_enter(http1, HTTP1_PARKED);
    return true;
}

struct stream http1_give_up_stream(struct http1 *http1)
{
    http1_enter(http1, HTTP1_CLOSES);
    stop_polling(http1);
    struct stream stream = stream_move(&http1->client.stream);
    if (http1->lends_socket)
        stream.fd = fcntl(stream.fd, F_DUPFD_CLOEXEC, 0);
    http1->lends_socket = false;
    return stream;
}

/* Endings. */

bool http1_reply_ends_by_closing(const struct http1_request *request)
{
    const struct response *response = request->base.response;
    return response && !response->has_length && response->framing != FRAMING_NONE &&
           request->base.head.is_http_1_0;
}

static void break_off_reply(struct http1 *http1)
{
    const struct http1_request *request = http1->request;
    if (request && request->outlet != OUTLET_DELIVERED &&
        (request->outlet == OUTLET_CHUNKS || http1_reply_ends_by_closing(request)))
        stream_reset(&http1->client.stream);
}

void http1_end_request(struct http1 *http1, bool delivered)
{
    struct http1_request *request = http1->request;
    if (!request)
        return;
    if (!delivered)
        break_off_reply(http1);
    request_end(&request->base, delivered || request->outlet == OUTLET_DELIVERED);
    request_destroy(&request->base);
    loop_cancel(http1->client.inbound->loop, &request->flush);
    if (request->stand_in_peer >= 0)
        close(request->stand_in_peer);
    buffer_free(&request->heads);
    buffer_free(&request->received);
    buffer_free(&request->fields);
    buffer_free(&request->target);
    free(request);
    http1->request = NULL;
}

void http1_destroy(struct http1 *http1)
{
    http1_end_request(http1, false);
    if (http1->lends_socket)
        http1->client.stream.fd = -1;
    client_destroy(&http1->client);
    free(http1);
}

/* libmicrohttpd has no call to close a connection, but it does so when a read or a write fails. */
void http1_close_soon(struct http1 *http1)
{
    http1_enter(http1, HTTP1_CLOSES);
    if (!http1->member.shard) {
        client_set_deadline(&http1->client, 0);
        return;
    }
    break_off_reply(http1);
    if (http1->client.stream.fd >= 0)
        shutdown(http1->client.stream.fd, SHUT_RDWR);
    member_see_off(&http1->member);
    member_resume(&http1->member);
}

void http1_close(struct http1 *http1)
{
    if (http1->member.shard)
        http1_close_soon(http1);
    else
        http1_destroy(http1);
}
