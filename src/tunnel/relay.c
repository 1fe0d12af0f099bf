#include "tunnel/relay.h"

#include "base/poller.h"
#include "tunnel/pipes.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/ioctl.h>

/* The other end mostly follows a close within this, and until then a reset is not looked for. */
#define HALF_CLOSE_GRACE (250 * MILLISECOND)

enum {
    BULKY_READ = 8 * KIB,
};

/* How long a peer may take no bytes once the other has failed. A client is given longer, since it
 * may be working slowly through a complete answer. */
static const unsigned wind_up_milliseconds[SIDE_COUNT] = {
    [SIDE_CLIENT] = 60000,
    [SIDE_ORIGIN] = 1000,
};

struct relay_commons {
    struct loop *loop;
    struct pipes pipes;
    struct poller hangups;
    uint8_t scratch[64 * KIB];
};

static void on_hangup(void *subject, uint32_t events)
{
    struct relay_end *end = subject;
    end->hangup = MAX(end->hangup, events & EPOLLERR ? HANGUP_FAILED : HANGUP_CLOSED);
    relay_wake(end->watcher.data);
}

struct relay_commons *relay_commons_new(struct loop *loop)
{
    struct relay_commons *commons = malloc(sizeof *commons);
    if (!commons || !poller_init(&commons->hangups, loop, on_hangup)) {
        free(commons);
        return NULL;
    }
    commons->loop = loop;
    pipes_init(&commons->pipes, loop);
    return commons;
}

void relay_commons_free(struct relay_commons *commons)
{
    poller_destroy(&commons->hangups, commons->loop);
    pipes_destroy(&commons->pipes);
    free(commons);
}

static size_t inspect(struct relay *relay, enum side from, const uint8_t *data, size_t size)
{
    return relay->hooks->inspect ? relay->hooks->inspect(relay, from, data, size) : size;
}

static bool would_block(void)
{
    return errno == EAGAIN || errno == EINTR;
}

static void fail(struct relay_end *end, int error)
{
    if (!end->error)
        end->error = error;
}

static void return_pipe(struct relay *relay, struct relay_end *end)
{
    if (end->pipe)
        pipes_return(&relay->commons->pipes, end->pipe);
    end->pipe = NULL;
}

static void drop_backlog(struct relay *relay, struct relay_end *end)
{
    return_pipe(relay, end);
    buffer_free(&end->backlog);
    end->cleared = 0;
    end->is_held = false;
}

/* Sending. */

/* Returns how much was taken. */
static size_t send_to(struct relay_end *to, const void *data, size_t size)
{
    size_t done = 0;
    while (done < size) {
        ssize_t sent = stream_send(&to->stream, (const char *)data + done, size - done);
        if (sent < 0 && !would_block())
            fail(to, errno);
        if (sent <= 0)
            break;
        done += (size_t)sent;
        /* A socket takes all that fits at once; a layer may take one record at a time. */
        if (stream_can_splice(&to->stream))
            break;
    }
    return done;
}

static void flush_pipe(struct relay *relay, struct relay_end *from, struct relay_end *to)
{
    struct pipe *pipe = from->pipe;
    ssize_t sent =
        splice(pipe->read_fd, NULL, to->stream.fd, NULL, pipe->filled, SPLICE_F_NONBLOCK);
    if (sent > 0)
        pipe->filled -= (size_t)sent;
    else if (!would_block())
        fail(to, errno);
    if (pipe->filled == 0)
        return_pipe(relay, from);
}

static void flush(struct relay *relay, enum side side)
{
    struct relay_end *from = &relay->ends[side];
    struct relay_end *to = &relay->ends[other_side(side)];
    if (from->pipe) {
        flush_pipe(relay, from, to);
        return;
    }

    const uint8_t *data = (const uint8_t *)buffer_data(&from->backlog);
    size_t size = buffer_size(&from->backlog);
    if (size == 0)
        return;
    if (from->cleared < size && !from->is_held) {
        from->cleared += inspect(relay, side, data + from->cleared, size - from->cleared);
        from->is_held = from->cleared < size;
    }
    /* The peer is to find the end with the last bytes, before it can reply to them. */
    if (from->flow != FLOW_OPEN && !from->error && from->cleared == size)
        setsockopt(to->stream.fd, IPPROTO_TCP, TCP_CORK, &(int){1}, sizeof(int));
    size_t sent = send_to(to, data, relay_sendable(from));
    from->cleared -= sent;
    buffer_drop(&from->backlog, sent);
    if (sent == size)
        buffer_free(&from->backlog);
}

/* Receiving. */

static bool has_backlog(const struct relay_end *end)
{
    return end->pipe || buffer_size(&end->backlog) > 0;
}

/* False if nothing moved. Copying then finds out why: splice also stops short of urgent data. */
static bool splice_from(struct relay *relay, enum side side)
{
    struct relay_end *from = &relay->ends[side];
    struct relay_end *to = &relay->ends[other_side(side)];
    if (!stream_can_splice(&from->stream) || !stream_can_splice(&to->stream))
        return false;
    from->pipe = pipes_lend(&relay->commons->pipes);
    if (!from->pipe)
        return false;

    ssize_t size =
        splice(from->stream.fd, NULL, from->pipe->write_fd, NULL, PIPE_SIZE, SPLICE_F_NONBLOCK);
    if (size <= 0) {
        if (size < 0 && !would_block())
            fail(from, errno);
        return_pipe(relay, from);
        return false;
    }
    from->pipe->filled = (size_t)size;
    from->carried += (size_t)size;
    from->is_bulky = size >= BULKY_READ;
    if (from->is_bulky)
        batch_continue(&relay->batch, relay->commons->loop, from->stream.fd, (size_t)size);
    else
        batch_stop(&relay->batch, relay->commons->loop);
    inspect(relay, side, NULL, (size_t)size);
    flush_pipe(relay, from, to);
    return true;
}

/* Reads into the scratch buffer, and returns how much. */
static size_t receive(struct relay *relay, struct relay_end *from)
{
    size_t most = sizeof relay->commons->scratch - buffer_size(&from->backlog);
    batch_stop(&relay->batch, relay->commons->loop);
    ssize_t size = stream_receive(&from->stream, relay->commons->scratch, most);
    from->may_have_more = size > 0 && !stream_can_splice(&from->stream);
    from->is_bulky = size >= BULKY_READ;
    if (size > 0)
        return (size_t)size;
    if (size < 0 && !would_block())
        fail(from, errno);
    if (size == 0 || from->error)
        from->flow = FLOW_ENDED;
    return 0;
}

static bool keep(struct relay_end *from, const uint8_t *data, size_t size)
{
    if (buffer_append(&from->backlog, data, size))
        return true;
    fail(from, ENOMEM);
    from->flow = FLOW_ENDED;
    return false;
}

static void copy_from(struct relay *relay, enum side side)
{
    struct relay_end *from = &relay->ends[side];
    const uint8_t *data = relay->commons->scratch;
    size_t size = receive(relay, from);
    from->carried += size;
    if (has_backlog(from)) {
        if (size > 0 && keep(from, data, size))
            from->is_held = false;
        flush(relay, side);
    } else if (size > 0) {
        from->cleared = inspect(relay, side, data, size);
        from->is_held = from->cleared < size;
        size_t sent = send_to(&relay->ends[other_side(side)], data, relay_sendable(from));
        from->cleared -= sent;
        if (!keep(from, data + sent, size - sent))
            drop_backlog(relay, from);
    }
}

/* What is held or kept back is read past, up to one buffer's worth, to see what follows it. */
static bool wants_to_read(const struct relay *relay, enum side side)
{
    const struct relay_end *end = &relay->ends[side];
    return end->flow == FLOW_OPEN && !relay_is_backed_up(relay, side) &&
           buffer_size(&end->backlog) < sizeof relay->commons->scratch;
}

static void read_from(struct relay *relay, enum side side)
{
    struct relay_end *from = &relay->ends[side];
    if (!wants_to_read(relay, side))
        return;
    if (relay->ends[other_side(side)].error) {
        /* Dropped, so that a peer that writes before it reads gets to read. */
        receive(relay, from);
        return;
    }
    bool may_splice = from->is_bulky && !has_backlog(from) &&
                      (!relay->hooks->may_skip || relay->hooks->may_skip(relay, side));
    if (!may_splice || !splice_from(relay, side))
        copy_from(relay, side);
}

/* Endings. */

static bool is_spent(const struct relay_end *end)
{
    return end->flow != FLOW_OPEN && !has_backlog(end);
}

static bool is_due_to_finish(const struct relay_end *end)
{
    return is_spent(end) && end->flow != FLOW_FINISHED;
}

/* Linux reports EPIPE for a reset that follows an orderly close: all that was sent has arrived. */
static bool was_cut_short(const struct relay_end *end)
{
    return end->error && end->error != EPIPE && end->flow != FLOW_FINISHED;
}

static void note_failure(struct relay_end *end)
{
    if (end->hangup != HANGUP_FAILED || end->error)
        return;
    socklen_t size = sizeof end->error;
    getsockopt(end->stream.fd, SOL_SOCKET, SO_ERROR, &end->error, &size);
    fail(end, ECONNRESET);
}

static enum relay_state pass_ends_on(struct relay_end *ends)
{
    if (is_spent(&ends[SIDE_CLIENT]) && is_spent(&ends[SIDE_ORIGIN]))
        return RELAY_OVER;
    for (enum side side = 0; side < SIDE_COUNT; side++) {
        if (is_due_to_finish(&ends[side]) && stream_finish(&ends[other_side(side)].stream))
            ends[side].flow = FLOW_FINISHED;
    }
    return RELAY_CARRYING;
}

/* Closing or resetting a socket can drop what the kernel has yet to send, so that is waited for. */
static enum relay_state wind_up(struct relay *relay, enum side failed)
{
    enum side side = other_side(failed);
    struct relay_end *survivor = &relay->ends[side];
    int fd = survivor->stream.fd;
    drop_backlog(relay, survivor);
    if (survivor->error)
        return RELAY_OVER;

    int unsent = 0;
    bool may_be_dropped = survivor->flow == FLOW_OPEN || was_cut_short(&relay->ends[failed]);
    if (is_spent(&relay->ends[failed]) &&
        (!may_be_dropped || ioctl(fd, SIOCOUTQNSD, &unsent) < 0 || unsent == 0))
        return RELAY_OVER;
    if (relay->state == RELAY_CARRYING) {
        setsockopt(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &(int){1}, sizeof(int));
        setsockopt(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, &wind_up_milliseconds[side],
                   sizeof(unsigned));
    }
    return RELAY_WINDING_UP;
}

/* The round of work. */

static void watch_hangup(struct relay *relay, struct relay_end *end)
{
    if (end->hangup == HANGUP_UNWATCHED &&
        poller_control(&relay->commons->hangups, EPOLL_CTL_ADD, end->stream.fd, EPOLLET, end))
        end->hangup = HANGUP_WATCHED;
}

static void on_half_close(struct ev_loop *ev UNUSED, ev_timer *timer, int events UNUSED)
{
    struct relay *relay = CONTAINER_OF(timer, struct relay, half_close);
    for (enum side side = 0; side < SIDE_COUNT; side++)
        watch_hangup(relay, &relay->ends[side]);
}

static void watch(struct relay *relay, enum side side)
{
    struct relay_end *end = &relay->ends[side];
    /* A socket that has failed is always ready. */
    bool writes = !end->error && (relay_is_backed_up(relay, other_side(side)) ||
                                  is_due_to_finish(&relay->ends[other_side(side)]));
    bool reads = wants_to_read(relay, side);
    int events = (reads ? EV_READ : 0) | (writes ? EV_WRITE : 0);
    loop_watch(relay->commons->loop, &end->watcher, events);
    if (!events && end->flow == FLOW_OPEN)
        watch_hangup(relay, end);
    else if (!events && end->hangup == HANGUP_UNWATCHED && !ev_is_active(&relay->half_close))
        loop_set_timer(relay->commons->loop, &relay->half_close, HALF_CLOSE_GRACE);
    if (reads && end->may_have_more)
        relay_wake(relay);
}

static void end_round(struct relay *relay)
{
    enum side failed = relay->ends[SIDE_CLIENT].error ? SIDE_CLIENT : SIDE_ORIGIN;
    relay->state = relay->ends[failed].error ? wind_up(relay, failed) : pass_ends_on(relay->ends);
    for (enum side side = 0; side < SIDE_COUNT && relay->state != RELAY_OVER; side++)
        watch(relay, side);
    relay->hooks->on_change(relay);
}

static void on_ready(struct ev_loop *ev UNUSED, ev_io *watcher, int events)
{
    struct relay *relay = watcher->data;
    enum side side = watcher == &relay->ends[SIDE_CLIENT].watcher ? SIDE_CLIENT : SIDE_ORIGIN;
    if (events & EV_WRITE)
        flush(relay, other_side(side));
    if (events & EV_READ)
        read_from(relay, side);
    end_round(relay);
}

static void on_batch_due(struct ev_loop *ev UNUSED, ev_timer *timer, int events UNUSED)
{
    struct relay *relay = CONTAINER_OF(timer, struct relay, batch.timer);
    bool is_client = relay->batch.fd == relay->ends[SIDE_CLIENT].stream.fd;
    read_from(relay, is_client ? SIDE_CLIENT : SIDE_ORIGIN);
    if (!ev_is_active(timer))
        batch_stop(&relay->batch, relay->commons->loop);
    end_round(relay);
}

static void on_task(struct task *task)
{
    struct relay *relay = CONTAINER_OF(task, struct relay, task);
    for (enum side side = 0; side < SIDE_COUNT; side++)
        note_failure(&relay->ends[side]);
    for (enum side side = 0; side < SIDE_COUNT; side++) {
        if (!relay->ends[other_side(side)].error)
            flush(relay, side);
        if (relay->ends[side].may_have_more)
            read_from(relay, side);
    }
    end_round(relay);
}

void relay_init(struct relay *relay, struct relay_commons *commons, const struct relay_hooks *hooks)
{
    *relay = (struct relay){.commons = commons, .hooks = hooks, .task.run = on_task};
    ev_init(&relay->batch.timer, on_batch_due);
    ev_init(&relay->half_close, on_half_close);
}

void relay_attach(struct relay *relay, enum side side, struct stream *stream, struct buffer *early)
{
    struct relay_end *end = &relay->ends[side];
    end->stream = stream_move(stream);
    ev_io_init(&end->watcher, on_ready, end->stream.fd, 0);
    end->watcher.data = relay;
    end->may_have_more = !stream_can_splice(&end->stream);
    if (early && buffer_size(early) > 0) {
        end->backlog = *early;
        end->carried = buffer_size(early);
        *early = (struct buffer){0};
    } else if (early) {
        buffer_free(early);
    }
    relay_wake(relay);
}

void relay_resume(struct relay *relay, enum side from)
{
    relay->ends[from].is_held = false;
    relay_wake(relay);
}

void relay_keep_back(struct relay *relay, enum side from, size_t size)
{
    if (size < relay->ends[from].kept_back)
        relay_wake(relay);
    relay->ends[from].kept_back = size;
}

void relay_wake(struct relay *relay)
{
    loop_defer(relay->commons->loop, &relay->task);
}

void relay_close(struct relay *relay, bool reset)
{
    struct relay_commons *commons = relay->commons;
    reset = reset || was_cut_short(&relay->ends[SIDE_CLIENT]) ||
            was_cut_short(&relay->ends[SIDE_ORIGIN]);
    loop_cancel(commons->loop, &relay->task);
    batch_stop(&relay->batch, commons->loop);
    ev_timer_stop(commons->loop->ev, &relay->half_close);
    for (enum side side = 0; side < SIDE_COUNT; side++) {
        struct relay_end *end = &relay->ends[side];
        drop_backlog(relay, end);
        ev_io_stop(commons->loop->ev, &end->watcher);
        if (end->hangup != HANGUP_UNWATCHED)
            poller_control(&commons->hangups, EPOLL_CTL_DEL, end->stream.fd, 0, end);
        if (reset && (end->error != ECONNRESET || end->stream.layer))
            stream_reset(&end->stream);
        stream_close(&end->stream);
    }
}
