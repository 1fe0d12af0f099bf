#include "base/descriptors.h"
#include "base/log.h"
#include "inbound/private.h"

#include <fcntl.h>
#include <linux/tcp.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <unistd.h>
#include <utlist.h>

/* How long a connection stays with libmicrohttpd, and so holds its pool, after a response. */
static const nanos REST = 200 * MILLISECOND;
/* For a head that is on its way when the client hangs up or the daemon drains. */
static const nanos LAST_CHANCE = SECOND;
/* For the last 503 to get out. */
static const nanos LAST_WORDS = 200 * MILLISECOND;

enum {
    EVENTS_AT_ONCE = 128,
    TCP_STATE_CLOSE_WAIT = 8,
};

static void destroy(struct client *client)
{
    struct inbound *inbound = client->inbound;
    void *caller = client->caller;
    if (client->owns_socket)
        stream_close(&client->stream);
    ev_timer_stop(inbound->loop->ev, &client->timer);
    DL_DELETE(inbound->clients, client);
    tls_free(client->tls);
    free(client);
    if (caller)
        inbound->events->on_close(caller);
}

static bool poll_for(struct client *client, int operation, uint32_t events)
{
    struct epoll_event event = {.events = events | EPOLLRDHUP | EPOLLONESHOT, .data.ptr = client};
    return epoll_ctl(client->inbound->poller.fd, operation, client->stream.fd, &event) == 0;
}

void client_watch(struct client *client, uint32_t events)
{
    poll_for(client, EPOLL_CTL_MOD, events);
}

void client_suspend(struct client *client)
{
    if (!client->is_suspended)
        MHD_suspend_connection(client->connection);
    client->is_suspended = true;
}

/* Resuming a connection that is not suspended would cancel its next suspension. */
void client_resume(struct client *client)
{
    if (!client->is_suspended)
        return;
    client->is_suspended = false;
    MHD_resume_connection(client->connection);
    shard_run_soon(client->shard);
}

/* Deadlines move with every request, nearly always later; the timer follows only when it must. */
void client_set_deadline(struct client *client, nanos delay)
{
    client->deadline = delay == NEVER ? NEVER : clock_now() + delay;
    if (client->deadline < client->timer_due) {
        client->timer_due = client->deadline;
        loop_set_timer(client->inbound->loop, &client->timer, delay);
    }
}

static void hasten(struct client *client)
{
    if (client->deadline > clock_now() + LAST_CHANCE)
        client_set_deadline(client, LAST_CHANCE);
}

void client_enter(struct client *client, enum client_stage stage)
{
    const struct inbound *inbound = client->inbound;
    if (client->stage == CLIENT_CLOSES)
        return;
    client->stage = stage;
    if (stage == CLIENT_BUSY)
        client_set_deadline(client, NEVER);
    else if (stage == CLIENT_AWAITS_HEAD)
        client_set_deadline(
            client, inbound->draining || client->has_hung_up ? LAST_CHANCE : inbound->head_timeout);
    else if (stage == CLIENT_RESTS)
        client_set_deadline(client, inbound->draining ? 0 : MIN(REST, inbound->idle_timeout));
    else
        client_set_deadline(client, MAX(0, inbound->idle_timeout - REST));
}

/*
 * 0.9.75 overlooks a connection that its reader has ended, or whose buffer is full. It looks at
 * those with a time-out of their own on every run.
 */
void client_see_off(struct client *client)
{
    MHD_set_connection_option(client->connection, MHD_CONNECTION_OPTION_TIMEOUT, 1U);
    shard_run_soon(client->shard);
}

/* libmicrohttpd has no call to close a connection, but it does so when the socket fails. */
void client_close(struct client *client)
{
    if (!client->connection) {
        destroy(client);
        return;
    }
    client_set_deadline(client, NEVER);
    client->stage = CLIENT_CLOSES;
    const struct request *request = client->request;
    if (request && !request->is_delivered && reply_ends_by_closing(request)) {
        socket_reset(client->stream.fd);
    } else if (client->stream.fd >= 0) {
        tls_say_goodbye(client->tls);
        shutdown(client->stream.fd, SHUT_RDWR);
    }
    client_see_off(client);
    client_resume(client);
}

static int64_t bytes_unread(const struct client *client)
{
    int unread = 0;
    return ioctl(client->stream.fd, FIONREAD, &unread) == 0 ? unread : -1;
}

int64_t client_bytes_ahead(const struct client *client)
{
    struct tcp_info info = {0};
    socklen_t size = sizeof info;
    int64_t unread = client->is_uncounted ? -1 : bytes_unread(client);
    if (unread < 0 || getsockopt(client->stream.fd, IPPROTO_TCP, TCP_INFO, &info, &size) != 0 ||
        bytes_unread(client) != unread)
        return -1;
    /* The kernel counts the end of the stream as a byte. */
    uint64_t received = info.tcpi_bytes_received - (info.tcpi_state == TCP_STATE_CLOSE_WAIT);
    return MAX(-1, (int64_t)(received - client->bytes_parsed) - unread);
}

bool client_detach(struct client *client, int stand_in)
{
    int copy = fcntl(client->stream.fd, F_DUPFD_CLOEXEC, 0);
    if (copy < 0)
        return false;
    /* Suspension takes the socket out of libmicrohttpd's epoll set while its number still works. */
    client_suspend(client);
    poll_for(client, EPOLL_CTL_DEL, 0);
    dup3(stand_in, client->stream.fd, O_CLOEXEC);
    client->stream.fd = copy;
    client->owns_socket = true;
    client_resume(client);
    return true;
}

struct stream client_give_up_socket(struct client *client)
{
    client->stage = CLIENT_CLOSES;
    client_set_deadline(client, NEVER);
    if (!client->owns_socket)
        poll_for(client, EPOLL_CTL_DEL, 0);
    if (client->tls)
        return client->stream;

    struct stream stream = stream_move(&client->stream);
    if (!client->owns_socket)
        stream.fd = fcntl(stream.fd, F_DUPFD_CLOEXEC, 0);
    client->owns_socket = false;
    return stream;
}

bool client_may_stay(const struct client *client)
{
    return !client->inbound->draining && !descriptors_are_short();
}

bool client_park(struct client *client)
{
    if (!client_detach(client, client->inbound->dead_socket))
        return false;
    client_enter(client, CLIENT_PARKED);
    return true;
}

/* Once used, libmicrohttpd's pool is resident in full; a parked connection has none. */
static void settle(struct client *client)
{
    int64_t ahead = client_bytes_ahead(client);
    if (ahead > 0 || bytes_unread(client) > 0)
        client_enter(client, CLIENT_AWAITS_HEAD);
    else if (client->inbound->draining || client->has_hung_up)
        client_close(client);
    else if (ahead != 0 || !client_park(client))
        client_enter(client, CLIENT_IDLE);
}

static void on_timer(struct ev_loop *ev UNUSED, ev_timer *timer, int events UNUSED)
{
    struct client *client = CONTAINER_OF(timer, struct client, timer);
    client->timer_due = NEVER;
    if (client->deadline == NEVER)
        return;
    nanos left = client->deadline - clock_now();
    if (left > 0)
        client_set_deadline(client, left);
    else if (client->stage == CLIENT_RESTS)
        settle(client);
    else
        client_close(client);
}

/* Only now is it worth a look at what a client that never made a request has sent. */
static void log_unused(const struct client *client)
{
    static struct log_throttle throttle;
    if (client->tls && client->stage != CLIENT_CLOSES)
        tls_log_unused(client->tls);
    else if (!client->tls && client_bytes_ahead(client) > 1) /* the end may count as one */
        log_throttled(&throttle, LOG_WARNING,
                      "a client sent something other than an HTTP request; this is not a SOCKS or "
                      "HTTPS proxy, so its URL must begin with http://");
}

void client_on_connection(void *context, struct MHD_Connection *connection, void **slot,
                          enum MHD_ConnectionNotificationCode code)
{
    struct inbound *inbound = context;
    if (code == MHD_CONNECTION_NOTIFY_STARTED) {
        *slot = inbound->arriving;
        inbound->arriving->connection = connection;
        if (inbound->arriving->tls)
            tls_attach(inbound->arriving);
        return;
    }
    struct client *client = *slot;
    if (!client->shard)
        return; /* shard_add is failing */
    if (!client->has_asked)
        log_unused(client);
    shard_remove(client);
    if (client->stage != CLIENT_PARKED || !poll_for(client, EPOLL_CTL_ADD, EPOLLIN))
        destroy(client);
}

static void unpark(struct client *client)
{
    if (bytes_unread(client) > 0 && shard_add(client)) {
        client_watch(client, 0);
        client_enter(client, CLIENT_AWAITS_HEAD);
    } else {
        destroy(client);
    }
}

/* A client that has closed cannot be told from one that has only stopped sending. */
static void on_hang_up(struct client *client)
{
    client->has_hung_up = true;
    if (client->stage != CLIENT_BUSY || !client->request) {
        hasten(client);
        client_resume(client);
    } else if (!client->request->wants_socket) {
        client_close(client);
    }
}

static void read_on(struct client *client)
{
    client_watch(client, 0);
    client_resume(client);
}

static void on_events(struct ev_loop *ev UNUSED, ev_io *poller, int events UNUSED)
{
    struct epoll_event ready[EVENTS_AT_ONCE];
    int count = epoll_wait(poller->fd, ready, EVENTS_AT_ONCE, 0);
    for (int i = 0; i < count; i++) {
        struct client *client = ready[i].data.ptr;
        struct request *request = client->request;
        bool lingers = request && request->is_direct && request->end != REPLY_GOES_ON &&
                       (!request->stays_open || request->is_delivered);
        if (client->stage == CLIENT_PARKED)
            unpark(client);
        else if (ready[i].events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR) && !lingers)
            on_hang_up(client);
        else if (request)
            loop_defer(client->inbound->loop, &request->flush);
        else
            read_on(client);
    }
}

bool inbound_adopt(struct inbound *inbound, int fd, struct tls *tls, void *caller)
{
    struct client *client = malloc(sizeof *client);
    if (!client) {
        close(fd);
        tls_free(tls);
        return false;
    }
    *client = (struct client){.inbound = inbound,
                              .stream.fd = fd,
                              .tls = tls,
                              .is_uncounted = tls != NULL,
                              .owns_socket = true,
                              .timer_due = NEVER};
    ev_timer_init(&client->timer, on_timer, 0, 0);
    DL_APPEND(inbound->clients, client);
    if (!poll_for(client, EPOLL_CTL_ADD, 0) || !shard_add(client)) {
        destroy(client);
        return false;
    }
    client->caller = caller;
    client_enter(client, CLIENT_AWAITS_HEAD);
    return true;
}

void inbound_drain(struct inbound *inbound)
{
    inbound->draining = true;
    struct client *client = NULL;
    struct client *next = NULL;
    DL_FOREACH_SAFE (inbound->clients, client, next) {
        if (client->stage == CLIENT_AWAITS_HEAD)
            hasten(client);
        else if (client->stage == CLIENT_RESTS || client->stage == CLIENT_IDLE)
            settle(client);
        else if (client->stage == CLIENT_PARKED && !client->connection)
            unpark(client);
        else if (client->stage == CLIENT_PARKED)
            client_close(client);
    }
}

void inbound_abandon(struct inbound *inbound)
{
    struct client *client = NULL;
    DL_FOREACH (inbound->clients, client)
        client_set_deadline(client, LAST_WORDS);
}

void inbound_configure(struct inbound *inbound, const struct config *config)
{
    inbound->head_timeout = config->timeouts.request_head;
    inbound->idle_timeout = config->timeouts.idle;
}

struct inbound *inbound_new(struct loop *loop, const struct inbound_events *events)
{
    struct inbound *inbound = calloc(1, sizeof *inbound);
    if (!inbound)
        return NULL;
    inbound->loop = loop;
    inbound->events = events;
    inbound->dead_socket = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    ev_io_init(&inbound->poller, on_events, epoll_create1(EPOLL_CLOEXEC), EV_READ);
    if (inbound->dead_socket < 0 || inbound->poller.fd < 0) {
        inbound_free(inbound);
        return NULL;
    }
    ev_io_start(loop->ev, &inbound->poller);
    return inbound;
}

void inbound_free(struct inbound *inbound)
{
    shards_free(inbound);
    ev_io_stop(inbound->loop->ev, &inbound->poller);
    if (inbound->poller.fd >= 0)
        close(inbound->poller.fd);
    if (inbound->dead_socket >= 0)
        close(inbound->dead_socket);
    free(inbound);
}
