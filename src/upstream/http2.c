#include "upstream/http2.h"

#include "base/descriptors.h"
#include "base/memo.h"
#include "upstream/destination.h"
#include "upstream/dial.h"
#include "upstream/http1.h"
#include "upstream/http2_call.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <utlist.h>

enum {
    MOST_UNUSED = 32,   /* connections, for each worker */
    MOST_STREAMS = 100, /* on one connection, unless the origin allows fewer */
    READ_SIZE = 64 * 1024,
    MOST_KNOWN_ORIGINS = 1024,
};

static const nanos UNUSED_LIFE = 118 * SECOND;
static const nanos LACK_REMEMBERED = 600 * SECOND;

/* Origins that lack HTTP/2, each with the time at which it is to be asked again. */
static struct memo lacking = MEMO_INITIALIZER(nanos, MOST_KNOWN_ORIGINS);

struct http2_connection {
    struct upstream *upstream;
    struct route route;
    unsigned generation; /* of the settings when it was dialled */
    struct dial *dial;   /* until there is a session */
    struct stream stream;
    nghttp2_session *session;
    struct buffer unsent;
    ev_io watcher;
    ev_timer unused_timer;
    struct task pump;
    struct http2_call *calls;
    unsigned call_count;
    struct http2_connection *prev, *next;
};

static void wake(struct http2_connection *connection)
{
    if (connection && connection->session)
        loop_defer(connection->upstream->loop, &connection->pump);
}

static void detach(struct http2_call *call)
{
    struct http2_connection *connection = call->connection;
    http2_call_leave_session(call);
    DL_DELETE(connection->calls, call);
    connection->call_count--;
    call->connection = NULL;
}

/* Its calls fail, unless there is no fault: then they look for another way. */
static void close_connection(struct http2_connection *connection, const struct fault *fault)
{
    struct loop *loop = connection->upstream->loop;
    for (struct http2_call *call; (call = connection->calls);) {
        detach(call);
        if (fault && call->state != HTTP2_REFUSED)
            http2_call_fail(call, fault);
        loop_defer(loop, &call->step);
    }
    if (connection->dial)
        dial_cancel(connection->dial);
    ev_io_stop(loop->ev, &connection->watcher);
    ev_timer_stop(loop->ev, &connection->unused_timer);
    loop_cancel(loop, &connection->pump);
    nghttp2_session_del(connection->session);
    stream_close(&connection->stream);
    buffer_free(&connection->unsent);
    DL_DELETE(connection->upstream->http2_connections, connection);
    descriptors_count(-1);
    free(connection);
}

/* Those that have been unused for longest go first. */
static void keep_unused(struct upstream *upstream, unsigned most)
{
    struct http2_connection *connection = NULL;
    struct http2_connection *next = NULL;
    unsigned count = 0;
    DL_FOREACH_SAFE (upstream->http2_connections, connection, next)
        if (!connection->calls && ++count > most)
            close_connection(connection, NULL);
}

void http2_close_unused(struct upstream *upstream)
{
    keep_unused(upstream, 0);
}

static void on_unused_timer(struct ev_loop *ev UNUSED, ev_timer *timer, int events UNUSED)
{
    close_connection(CONTAINER_OF(timer, struct http2_connection, unused_timer), NULL);
}

static void leave_connection(struct http2_call *call)
{
    struct http2_connection *connection = call->connection;
    if (!connection)
        return;
    struct upstream *upstream = connection->upstream;
    detach(call);
    wake(connection);
    if (connection->calls)
        return;
    if (!connection->session) {
        close_connection(connection, NULL);
        return;
    }
    loop_set_timer(upstream->loop, &connection->unused_timer, UNUSED_LIFE);
    DL_DELETE(upstream->http2_connections, connection);
    DL_PREPEND(upstream->http2_connections, connection);
    keep_unused(upstream, MOST_UNUSED);
}

/* This and the next give false if the connection is of no more use. */
static bool receive(struct http2_connection *connection)
{
    uint8_t data[READ_SIZE];
    ssize_t size = stream_receive(&connection->stream, data, sizeof data);
    if (size <= 0)
        return size < 0 && errno == EAGAIN;
    wake(connection);
    return nghttp2_session_mem_recv(connection->session, data, (size_t)size) >= 0;
}

static bool send_some(struct http2_connection *connection)
{
    nghttp2_session *session = connection->session;
    if (!frames_send(session, &connection->stream, &connection->unsent))
        return false;
    bool is_blocked = buffer_size(&connection->unsent) > 0;
    bool has_more = nghttp2_session_want_write(session);
    if (has_more && !is_blocked)
        wake(connection);
    return is_blocked || has_more || nghttp2_session_want_read(session);
}

static void pump(struct task *task)
{
    static const struct fault lost = {OUTCOME_CONNECTION_LOST,
                                      "the HTTP/2 connection to the origin ended"};
    struct http2_connection *connection = CONTAINER_OF(task, struct http2_connection, pump);
    /* What has come is read to its end even if nothing more can be sent. */
    if (!receive(connection) || (!send_some(connection) && !task->prev))
        close_connection(connection, &lost);
    else
        loop_watch(connection->upstream->loop, &connection->watcher,
                   EV_READ | (buffer_size(&connection->unsent) && !task->prev ? EV_WRITE : 0));
}

static void on_ready(struct ev_loop *ev UNUSED, ev_io *watcher, int events UNUSED)
{
    wake(CONTAINER_OF(watcher, struct http2_connection, watcher));
}

static bool lacks_http2(struct upstream *upstream, const struct route *route)
{
    char name[AUTHORITY_TEXT_SIZE];
    nanos until = 0;
    return memo_read(&lacking, authority_format(&route->target, name), &until) &&
           until > loop_now(upstream->loop);
}

static void on_dialled(void *owner, struct stream *stream, const struct fault *fault)
{
    struct http2_connection *connection = owner;
    struct loop *loop = connection->upstream->loop;
    connection->dial = NULL;
    if (fault) {
        close_connection(connection, fault);
        return;
    }
    connection->stream = *stream;
    if (!dial_chose_http2(stream)) {
        char name[AUTHORITY_TEXT_SIZE];
        memo_write(&lacking, authority_format(&connection->route.target, name),
                   &(nanos){loop_now(loop) + LACK_REMEMBERED});
        close_connection(connection, NULL);
        return;
    }
    connection->session = http2_session_new();
    if (!connection->session) {
        close_connection(connection, &fault_no_memory);
        return;
    }
    ev_io_set(&connection->watcher, stream->fd, 0);
    for (struct http2_call *call = connection->calls; call; call = call->next)
        loop_defer(loop, &call->step);
}

static struct http2_connection *open_connection(struct upstream *upstream,
                                                const struct http2_call *call)
{
    struct http2_connection *connection = malloc(sizeof *connection);
    if (!connection)
        return NULL;
    *connection = (struct http2_connection){.upstream = upstream,
                                            .route = call->route,
                                            .generation = upstream->config->generation,
                                            .stream.fd = -1,
                                            .pump.run = pump};
    connection->route.offers_http2 = true;
    ev_init(&connection->watcher, on_ready);
    ev_init(&connection->unused_timer, on_unused_timer);
    connection->dial = dial_start(upstream, &connection->route, call->via, on_dialled, connection);
    if (!connection->dial) {
        free(connection);
        return NULL;
    }
    DL_PREPEND(upstream->http2_connections, connection);
    descriptors_count(1);
    return connection;
}

static bool has_room(const struct http2_connection *connection)
{
    nghttp2_session *session = connection->session;
    return connection->call_count < MOST_STREAMS &&
           connection->generation == connection->upstream->config->generation &&
           (!session ||
            (nghttp2_session_check_request_allowed(session) &&
             connection->call_count < nghttp2_session_get_remote_settings(
                                          session, NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS)));
}

static bool join_connection(struct http2_call *call)
{
    struct upstream *upstream = call->transfer->upstream;
    struct http2_connection *connection = upstream->http2_connections;
    while (connection &&
           !(routes_are_alike(&connection->route, &call->route) && has_room(connection)))
        connection = connection->next;
    if (!connection && !(connection = open_connection(upstream, call)))
        return false;
    ev_timer_stop(upstream->loop->ev, &connection->unused_timer);
    DL_APPEND(connection->calls, call);
    connection->call_count++;
    call->connection = connection;
    return true;
}

static void stop(void *carriage)
{
    struct http2_call *call = carriage;
    leave_connection(call);
    loop_cancel(call->transfer->upstream->loop, &call->step);
    free(call->fields);
    free(call->via);
    buffer_free(&call->sent);
    buffer_free(&call->heads.text);
    buffer_free(&call->body);
    free(call);
}

/* The call is gone if this succeeds. */
static bool fall_back(struct http2_call *call)
{
    const struct outgoing outgoing = {
        .route = &call->route, .head = call->head, .fields = call->fields, .via = call->via};
    if (!http1_carry(call->transfer, &outgoing))
        return false;
    stop(call);
    return true;
}

/* Takes an unsent call as far as it can go now. False for lack of memory. */
static bool advance(struct http2_call *call)
{
    if (!call->connection && lacks_http2(call->transfer->upstream, &call->route))
        return fall_back(call);
    if (!call->connection && !join_connection(call))
        return false;
    struct http2_connection *connection = call->connection;
    if (!connection->session)
        return true;
    if (!transfer_may_send(call->transfer)) {
        leave_connection(call);
        return true;
    }
    wake(connection);
    return http2_call_send(call, connection->session);
}

static void step(struct task *task)
{
    struct http2_call *call = CONTAINER_OF(task, struct http2_call, step);
    struct transfer *transfer = call->transfer;
    if (call->state == HTTP2_REFUSED) {
        leave_connection(call);
        if (!http2_call_rewind(call))
            http2_call_fail(call, &fault_no_memory);
    }
    if (call->state == HTTP2_UNSENT) {
        if (!advance(call))
            transfer_end(transfer, &fault_no_memory, NULL);
    } else if (http2_call_deliver(call)) {
        const struct fault fault = call->fault;
        transfer_end(transfer, call->state == HTTP2_FAILED ? &fault : NULL, &call->heads.text);
    } else if (call->session && nghttp2_session_want_write(call->session)) {
        wake(call->connection);
    }
}

static bool restart(void *carriage)
{
    struct http2_call *call = carriage;
    loop_defer(call->transfer->upstream->loop, &call->step);
    return true;
}

static void on_upload(void *carriage)
{
    struct http2_call *call = carriage;
    if (call->session && nghttp2_session_resume_data(call->session, call->stream) == 0)
        wake(call->connection);
}

static void resume(void *carriage)
{
    struct http2_call *call = carriage;
    if (call->state != HTTP2_UNSENT)
        restart(call);
}

bool http2_carry(struct transfer *transfer, const struct outgoing *outgoing)
{
    static const struct carrier carrier = {restart, on_upload, resume, stop};
    struct http2_call *call = malloc(sizeof *call);
    if (!call)
        return false;
    *call = (struct http2_call){
        .transfer = transfer,
        .route = *outgoing->route,
        .head = outgoing->head,
        .fields = fields_copy(outgoing->fields),
        .via = outgoing->via ? strdup(outgoing->via) : NULL,
        .step.run = step,
        .heads.answers_head = strcmp(outgoing->head->method, "HEAD") == 0,
    };
    transfer->carrier = &carrier;
    transfer->carriage = call;
    return call->fields && (call->via || !outgoing->via) && restart(call);
}
