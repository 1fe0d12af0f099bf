#include "upstream/upgrade.h"

#include "upstream/carrier.h"
#include "upstream/dial.h"
#include "upstream/head_reader.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum {
    READ_SIZE = 16 * 1024
};

struct upgrade {
    struct upstream *upstream;
    const struct outgoing_events *events;
    void *owner;
    struct dial *dial;
    struct stream origin;
    ev_io watcher;
    ev_timer idle_timer;
    struct task step;
    struct buffer request;
    struct head_reader received; /* heads, then what follows the last */
    bool is_refused;
    enum framing framing; /* of a refusal's body */
    uint64_t left;        /* of that, or of its current chunk */
};

static const struct fault lost = {OUTCOME_CONNECTION_LOST,
                                  "the origin closed the connection during a websocket handshake"};

void upgrade_cancel(struct upgrade *upgrade)
{
    struct loop *loop = upgrade->upstream->loop;
    if (upgrade->dial)
        dial_cancel(upgrade->dial);
    ev_io_stop(loop->ev, &upgrade->watcher);
    ev_timer_stop(loop->ev, &upgrade->idle_timer);
    loop_cancel(loop, &upgrade->step);
    stream_close(&upgrade->origin);
    buffer_free(&upgrade->request);
    buffer_free(&upgrade->received.text);
    free(upgrade);
}

/* What a step leaves to be done. */
enum next {
    GO_ON,
    WAIT_TO_READ = EV_READ,
    WAIT_TO_WRITE = EV_WRITE,
    WAIT_FOR_ROOM,
    GONE,
};

static enum next end(struct upgrade *upgrade, const struct fault *fault)
{
    const struct outgoing_events *events = upgrade->events;
    void *owner = upgrade->owner;
    upgrade_cancel(upgrade);
    events->on_end(owner, fault, NULL);
    return GONE;
}

static enum next hand_over(struct upgrade *upgrade)
{
    const struct outgoing_events *events = upgrade->events;
    void *owner = upgrade->owner;
    struct stream origin = stream_move(&upgrade->origin);
    struct buffer pending = upgrade->received.text;
    upgrade->received.text = (struct buffer){0};
    upgrade_cancel(upgrade);
    events->on_switch(owner, &origin, &pending);
    return GONE;
}

static enum next send_request(struct upgrade *upgrade)
{
    struct buffer *request = &upgrade->request;
    ssize_t sent = stream_send(&upgrade->origin, buffer_data(request), buffer_size(request));
    if (sent < 0)
        return errno == EAGAIN ? WAIT_TO_WRITE : end(upgrade, &lost);
    buffer_drop(request, (size_t)sent);
    return GO_ON;
}

static enum next receive(struct upgrade *upgrade)
{
    char data[READ_SIZE];
    struct fault fault;
    ssize_t size = stream_receive(&upgrade->origin, data, sizeof data);
    if (size < 0 && errno == EAGAIN)
        return WAIT_TO_READ;
    if (size <= 0)
        return end(upgrade, size == 0 && upgrade->framing == FRAMING_UNTIL_CLOSE ? NULL : &lost);
    if (!head_reader_add(&upgrade->received, data, (size_t)size, &fault))
        return end(upgrade, &fault);
    return GO_ON;
}

static enum next read_head(struct upgrade *upgrade)
{
    struct response *response = NULL;
    struct fault fault;
    if (!head_reader_next(&upgrade->received, &response, &fault))
        return end(upgrade, &fault);
    if (!response)
        return receive(upgrade);

    bool switches = response->status == 101;
    if (response->status >= 200) {
        upgrade->is_refused = true;
        upgrade->framing = response->framing;
        upgrade->left = response->framing == FRAMING_SIZED ? response->length : 0;
        if (response->framing == FRAMING_UNTIL_CLOSE)
            upgrade->left = UINT64_MAX;
    }
    if (!upgrade->events->on_head(upgrade->owner, response, &fault))
        return end(upgrade, &fault);
    return switches ? hand_over(upgrade) : GO_ON;
}

/* Takes one line: a chunk's size, or the empty one that follows its data. */
static enum next read_chunk_line(struct upgrade *upgrade)
{
    static const struct fault malformed = {OUTCOME_BAD_RESPONSE,
                                           "the origin's response has a malformed chunk"};
    struct buffer *text = &upgrade->received.text;
    const char *line = buffer_data(text);
    const char *line_end = line ? memchr(line, '\n', buffer_size(text)) : NULL;
    if (!line_end)
        return buffer_size(text) < READ_SIZE ? receive(upgrade) : end(upgrade, &malformed);

    if (isxdigit((unsigned char)*line)) {
        upgrade->left = strtoull(line, NULL, 16);
        if (upgrade->left == 0)
            return end(upgrade, NULL);
    } else if (line_end - line > 1) {
        return end(upgrade, &malformed);
    }
    buffer_drop(text, (size_t)(line_end - line) + 1);
    return GO_ON;
}

static enum next pass_refusal(struct upgrade *upgrade)
{
    struct buffer *body = &upgrade->received.text;
    if (upgrade->left == 0)
        return upgrade->framing == FRAMING_CHUNKED ? read_chunk_line(upgrade) : end(upgrade, NULL);
    if (buffer_size(body) == 0)
        return receive(upgrade);

    size_t size = MIN(buffer_size(body), upgrade->left);
    if (!upgrade->events->on_body(upgrade->owner, buffer_data(body), size))
        return WAIT_FOR_ROOM;
    buffer_drop(body, size);
    upgrade->left -= size;
    return GO_ON;
}

static void step(struct task *task)
{
    struct upgrade *upgrade = CONTAINER_OF(task, struct upgrade, step);
    struct upstream *upstream = upgrade->upstream;
    enum next next = GO_ON;
    if (buffer_size(&upgrade->request) > 0)
        next = send_request(upgrade);
    else
        next = upgrade->is_refused ? pass_refusal(upgrade) : read_head(upgrade);
    if (next == GONE)
        return;

    loop_watch(upstream->loop, &upgrade->watcher, next == WAIT_FOR_ROOM ? 0 : (int)next);
    if (next == GO_ON) {
        loop_set_timer(upstream->loop, &upgrade->idle_timer, upstream->config->timeouts.idle);
        loop_defer(upstream->loop, task);
    }
}

void upgrade_resume(struct upgrade *upgrade)
{
    if (!upgrade->dial)
        loop_defer(upgrade->upstream->loop, &upgrade->step);
}

static void on_ready(struct ev_loop *ev UNUSED, ev_io *watcher, int events UNUSED)
{
    upgrade_resume(CONTAINER_OF(watcher, struct upgrade, watcher));
}

static void on_idle_timer(struct ev_loop *ev UNUSED, ev_timer *timer, int events UNUSED)
{
    struct upgrade *upgrade = CONTAINER_OF(timer, struct upgrade, idle_timer);
    struct fault fault;
    fault_set_idle(&fault, upgrade->upstream->config->timeouts.idle);
    end(upgrade, &fault);
}

static void on_dialled(void *owner, struct stream *stream, const struct fault *fault)
{
    struct upgrade *upgrade = owner;
    upgrade->dial = NULL;
    if (fault) {
        end(upgrade, fault);
        return;
    }
    upgrade->origin = *stream;
    ev_io_set(&upgrade->watcher, stream->fd, 0);
    if (upgrade->events->may_send(upgrade->owner))
        upgrade_resume(upgrade);
    else
        stream_close(&upgrade->origin);
}

struct upgrade *upgrade_start(struct upstream *upstream, const struct outgoing *outgoing)
{
    struct upgrade *upgrade = calloc(1, sizeof *upgrade);
    if (!upgrade)
        return NULL;
    upgrade->upstream = upstream;
    upgrade->events = outgoing->events;
    upgrade->owner = outgoing->owner;
    upgrade->origin.fd = -1;
    upgrade->step.run = step;
    ev_init(&upgrade->watcher, on_ready);
    ev_timer_init(&upgrade->idle_timer, on_idle_timer, 0, 0);

    struct buffer *request = &upgrade->request;
    if (buffer_append_text(request, "GET ") &&
        request_write_target(outgoing->head, false, request) &&
        buffer_append_text(request, " HTTP/1.1\r\n") && fields_write(outgoing->fields, request) &&
        buffer_append_text(request, "\r\n"))
        upgrade->dial = dial_start(upstream, outgoing->route, outgoing->via, on_dialled, upgrade);
    if (upgrade->dial)
        return upgrade;
    upgrade_cancel(upgrade);
    return NULL;
}
