#include "inbound/http2/http2.h"
#include "inbound/http2/stream.h"

#include <errno.h>
#include <linux/sockios.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <utlist.h>

/* Closing on unread bytes sends a reset, which would drop what the kernel has yet to send. */
static const nanos LINGER = SECOND;

enum {
    MOST_STREAMS = 1024,
    /* A client that gives up on all of its calls, several times over, stays within this. */
    MOST_RESETS_AT_ONCE = 4 * MOST_STREAMS,
    RESETS_PER_SECOND = MOST_STREAMS,
    /* Only a client that goes on asking and never reads has so many waiting. */
    MOST_UNSENT_FRAMES = 32 * MOST_STREAMS,
    READ_SIZE = 64 * KIB,
};

static struct loop *loop_of(const struct http2 *http2)
{
    return http2->client.inbound->loop;
}

static void destroy(struct http2 *http2)
{
    struct http2_stream *stream = NULL;
    struct http2_stream *next = NULL;
    DL_FOREACH_SAFE (http2->streams, stream, next)
        http2_stream_free(stream);
    nghttp2_session_del(http2->session);
    loop_watch(loop_of(http2), &http2->watcher, 0);
    loop_cancel(loop_of(http2), &http2->read);
    loop_cancel(loop_of(http2), &http2->work);
    buffer_free(&http2->frames);
    client_destroy(&http2->client);
    free(http2);
}

/* Sending. */

static void work(struct task *task)
{
    struct http2 *http2 = CONTAINER_OF(task, struct http2, work);
    struct client *client = &http2->client;
    if (http2->stage == HTTP2_LINGERS)
        return;
    while (http2->due) {
        struct http2_stream *stream = http2->due;
        http2_stream_set_due(stream, false);
        http2_intake_advance(stream);
        http2_reply_advance(stream);
    }
    if (!frames_send(http2->session, &client->stream, &http2->frames) ||
        nghttp2_session_get_outbound_queue_size(http2->session) > MOST_UNSENT_FRAMES) {
        destroy(http2);
        return;
    }

    bool is_blocked = buffer_size(&http2->frames) > 0;
    bool has_more = nghttp2_session_want_write(http2->session);
    if (!is_blocked && has_more) {
        loop_defer(loop_of(http2), task);
    } else if (!is_blocked && !nghttp2_session_want_read(http2->session)) {
        is_blocked = !stream_finish(&client->stream);
        if (!is_blocked)
            http2->stage = HTTP2_LINGERS;
    }
    loop_watch(loop_of(http2), &http2->watcher, EV_READ | (is_blocked ? EV_WRITE : 0));
    client_set_idle(client, !http2->streams && !is_blocked);
    if (http2->stage == HTTP2_LINGERS) {
        http2->lingers_until = clock_now() + client->inbound->idle_timeout;
        client_set_deadline(client, LINGER);
    } else if (!http2->arriving) {
        client_set_deadline(client, client->inbound->idle_timeout);
    }
}

/* Receiving. */

static void read_frames(struct task *task)
{
    struct http2 *http2 = CONTAINER_OF(task, struct http2, read);
    uint8_t data[READ_SIZE];
    ssize_t size = stream_receive(&http2->client.stream, data, sizeof data);
    if (size < 0 && errno == EAGAIN)
        return;
    if (size <= 0 || (http2->stage != HTTP2_LINGERS &&
                      nghttp2_session_mem_recv(http2->session, data, (size_t)size) < 0)) {
        destroy(http2);
        return;
    }
    if (http2->streams)
        client_set_idle(&http2->client, false);
    loop_defer(loop_of(http2), task);
    loop_defer(loop_of(http2), &http2->work);
}

static void on_ready(struct ev_loop *ev UNUSED, ev_io *watcher, int events)
{
    struct http2 *http2 = CONTAINER_OF(watcher, struct http2, watcher);
    if (events & EV_WRITE)
        loop_defer(loop_of(http2), &http2->work);
    if (events & EV_READ)
        read_frames(&http2->read);
}

/* nghttp2 ignores a head on a stream that it does not know and whose number has been passed. That
 * is right only where it may have crossed a reset (RFC 9113, 5.1.1). */
static int on_begin_frame(nghttp2_session *session, const nghttp2_frame_hd *frame, void *context)
{
    const struct http2 *http2 = context;
    int32_t id = frame->stream_id;
    if (frame->type == NGHTTP2_HEADERS && id > http2->last_reset &&
        id <= nghttp2_session_get_last_proc_stream_id(session) && !http2_stream_find(session, id))
        nghttp2_session_terminate_session(session, NGHTTP2_STREAM_CLOSED);
    return 0;
}

static int on_stream_close(nghttp2_session *session, int32_t id, uint32_t error UNUSED,
                           void *context UNUSED)
{
    struct http2_stream *stream = http2_stream_find(session, id);
    if (stream)
        http2_stream_free(stream);
    return 0;
}

/* The end. */

static void drain(struct client *client)
{
    struct http2 *http2 = CONTAINER_OF(client, struct http2, client);
    nghttp2_submit_goaway(http2->session, NGHTTP2_FLAG_NONE,
                          nghttp2_session_get_last_proc_stream_id(http2->session), NGHTTP2_NO_ERROR,
                          NULL, 0);
    loop_defer(loop_of(http2), &http2->work);
}

/* The GOAWAY tells the client which of its last requests are safe to send again. */
static void close_client(struct client *client)
{
    struct http2 *http2 = CONTAINER_OF(client, struct http2, client);
    nghttp2_session_terminate_session(http2->session, NGHTTP2_NO_ERROR);
    if (http2->stage != HTTP2_LINGERS &&
        frames_send(http2->session, &client->stream, &http2->frames))
        stream_finish(&client->stream);
    destroy(http2);
}

static bool has_unsent_bytes(const struct client *client)
{
    int size = 0;
    return ioctl(client->stream.fd, SIOCOUTQ, &size) == 0 && size > 0;
}

/* A call that waits or runs has time-outs of its own. */
static void on_deadline(struct client *client)
{
    struct http2 *http2 = CONTAINER_OF(client, struct http2, client);
    const struct http2_stream *stream = http2->streams;
    while (stream && reply_has_ended(&stream->base))
        stream = stream->next;
    if (stream && !http2->arriving && http2->stage != HTTP2_LINGERS)
        client_set_deadline(client, client->inbound->idle_timeout);
    else if (clock_now() < http2->lingers_until && has_unsent_bytes(client))
        client_set_deadline(client, LINGER);
    else
        close_client(client);
}

/* The beginning. */

static bool start_session(struct http2 *http2)
{
    static const nghttp2_settings_entry settings[] = {
        {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, MOST_STREAMS},
        {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, 0},
    };
    nghttp2_session_callbacks *callbacks = NULL;
    nghttp2_option *options = NULL;
    bool is_started =
        nghttp2_session_callbacks_new(&callbacks) == 0 && nghttp2_option_new(&options) == 0;
    if (is_started) {
        nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_close);
        nghttp2_session_callbacks_set_on_begin_frame_callback(callbacks, on_begin_frame);
        http2_intake_set_callbacks(callbacks);
        http2_reply_set_callbacks(callbacks);
        nghttp2_option_set_no_auto_window_update(options, 1);
        nghttp2_option_set_stream_reset_rate_limit(options, MOST_RESETS_AT_ONCE, RESETS_PER_SECOND);
        is_started = nghttp2_session_server_new2(&http2->session, callbacks, http2, options) == 0 &&
                     nghttp2_submit_settings(http2->session, NGHTTP2_FLAG_NONE, settings,
                                             COUNT_OF(settings)) == 0;
    }
    nghttp2_session_callbacks_del(callbacks);
    nghttp2_option_del(options);
    return is_started;
}

bool http2_adopt(struct inbound *inbound, struct stream *stream, void *caller)
{
    static const struct client_methods methods = {drain, on_deadline, close_client};
    struct http2 *http2 = calloc(1, sizeof *http2);
    if (!http2 || !start_session(http2)) {
        if (http2)
            nghttp2_session_del(http2->session);
        free(http2);
        return false;
    }
    client_init(&http2->client, &methods, inbound, stream, caller);
    ev_io_init(&http2->watcher, on_ready, http2->client.stream.fd, 0);
    http2->read.run = read_frames;
    http2->work.run = work;
    loop_defer(inbound->loop, &http2->read);
    loop_defer(inbound->loop, &http2->work);
    if (inbound->draining)
        drain(&http2->client);
    return true;
}
