#include "base/descriptors.h"
#include "base/log.h"
#include "inbound/private.h"

#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>
#include <utlist.h>

/* How long a connection stays with libmicrohttpd, and so holds its pool, after a response. */
static const nanos REST = 200 * MILLISECOND;
/* For a head that is on its way when the client hangs up or the daemon drains. */
static const nanos LAST_CHANCE = SECOND;

static void destroy(struct client *client)
{
    struct inbound *inbound = client->inbound;
    void *caller = client->caller;
    tls_stop_watching(client);
    if (client->owns_socket)
        close(client->stream.fd);
    ev_timer_stop(inbound->loop->ev, &client->timer);
    DL_DELETE(inbound->clients, client);
    tls_free(client->tls);
    free(client);
    if (caller)
        inbound->events->on_close(caller);
}

void client_suspend(struct client *client)
{
    if (!client->is_suspended)
        MHD_suspend_connection(client->connection);
    shard_set_suspended(client, true);
}

/* Resuming a connection that is not suspended would cancel its next suspension. */
void client_resume(struct client *client)
{
    if (!client->is_suspended && !client->drowsy_prev)
        return;
    shard_rouse(client);
    if (client->is_suspended)
        MHD_resume_connection(client->connection);
    shard_set_suspended(client, false);
    shard_run_soon(client->shard);
}

/* After a resume, libmicrohttpd takes a socket to be both readable and writable. */
void client_nudge(struct client *client)
{
    if (client->is_suspended && (client->stage == CLIENT_BUSY || client->stage == CLIENT_CLOSES))
        return;
    client_suspend(client);
    client_resume(client);
}

/* It waits for its response, or libmicrohttpd has parsed all that it has and it rests. */
void client_doze(struct client *client)
{
    if (client->stage == CLIENT_RESTS) {
        if (!client->tls)
            client_listen(client);
        else if (!tls_has_input(client->tls))
            tls_await(client, EV_READ);
        else
            return;
    }
    client_suspend(client);
}

/* Deadlines move with every request, nearly always later; the timer follows only when it must. */
void client_set_deadline(struct client *client, nanos delay)
{
    client->deadline = delay == NEVER ? NEVER : loop_now(client->inbound->loop) + delay;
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

/* libmicrohttpd has no call to close a connection, but it does so when a read or a write fails. The
 * shutdown also wakes whoever waits on the socket. */
void client_close(struct client *client)
{
    if (!client->connection) {
        destroy(client);
        return;
    }
    client_set_deadline(client, NEVER);
    client->stage = CLIENT_CLOSES;
    if (client->request)
        reply_break_off(client->request);
    if (client->stream.fd >= 0) {
        tls_say_goodbye(client->tls);
        shutdown(client->stream.fd, SHUT_RDWR);
    }
    client_see_off(client);
    client_resume(client);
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
    client_resume(client);
    if (ahead > 0 || client_bytes_unread(client) > 0)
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
    if (client->stage != CLIENT_PARKED || !client_poll(client, EPOLL_CTL_ADD, EPOLLIN))
        destroy(client);
}

static void unpark(struct client *client)
{
    if (client_bytes_unread(client) > 0 && shard_add(client)) {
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

/* direct.c is reading the client to its end, and so sees to a hang-up itself. */
static bool lingers(const struct request *request)
{
    return request && request->is_direct && request->end != REPLY_GOES_ON &&
           (!request->stays_open || request->is_delivered);
}

void client_on_events(struct client *client, uint32_t events)
{
    struct request *request = client->request;
    if (client->is_listened_to && client->stage == CLIENT_RESTS && events == EPOLLIN) {
        client_resume(client);
        return;
    }
    /* Else these bytes are not about to be read, and would be reported without end. */
    if (client->is_listened_to)
        client_watch(client, 0);

    if (client->stage == CLIENT_PARKED)
        unpark(client);
    else if (events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR) && !lingers(request))
        on_hang_up(client);
    else if (request)
        loop_defer(client->inbound->loop, &request->flush);
    else
        read_on(client);
}

void client_drain(struct client *client)
{
    if (client->stage == CLIENT_AWAITS_HEAD)
        hasten(client);
    else if (client->stage == CLIENT_RESTS || client->stage == CLIENT_IDLE)
        settle(client);
    else if (client->stage == CLIENT_PARKED && !client->connection)
        unpark(client);
    else if (client->stage == CLIENT_PARKED)
        client_close(client);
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
    if (!client_poll(client, EPOLL_CTL_ADD, 0) || !shard_add(client)) {
        destroy(client);
        return false;
    }
    client->caller = caller;
    client_enter(client, CLIENT_AWAITS_HEAD);
    return true;
}
