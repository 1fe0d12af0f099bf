/* The life of a tunnel, from the client's CONNECT or upgrade to its end. */
#include "proxy/connect_private.h"

#include "base/descriptors.h"
#include "base/log.h"
#include "http/own_response.h"

#include <assert.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <utlist.h>

static struct tunnel *tunnel_of(struct relay *relay)
{
    return CONTAINER_OF(relay, struct tunnel, relay);
}

/* The end. */

/* The socket has carried at most some earlier responses, so a short one fits without waiting. */
static void refuse(struct stream *client, const struct fault *fault)
{
    struct buffer body = {0};
    struct buffer text = {0};
    struct response *response = own_error("CONNECT", fault, &body);
    if (response && response_write(response, true, &text) &&
        buffer_append(&text, buffer_data(&body), buffer_size(&body)))
        stream_send(client, buffer_data(&text), buffer_size(&text));
    free(response);
    buffer_free(&body);
    buffer_free(&text);
    /* Closing over unread bytes would send a reset, which can overtake the response. */
    recv(client->fd, NULL, INT_MAX, MSG_TRUNC);
}

static enum outcome natural_outcome(const struct tunnel *tunnel)
{
    bool is_unanswered = turns_holds_client(&tunnel->turns) || tunnel->turns.phase == TURN_ASKING;
    return !tunnel->is_open || is_unanswered ? OUTCOME_CLIENT_LEFT : OUTCOME_OK;
}

void tunnel_end(struct tunnel *tunnel, const struct fault *fault)
{
    struct tunnels *tunnels = tunnel->tunnels;
    enum outcome outcome = fault ? fault->outcome : natural_outcome(tunnel);
    counting_end(tunnel, outcome);
    opening_free(tunnel);

    if (fault)
        log_fault(tunnel->host, fault);
    bool can_respond = !tunnel->is_open && !tunnel->was_answered;
    if (fault && can_respond)
        refuse(&tunnel->relay.ends[SIDE_CLIENT].stream, fault);
    descriptors_count(tunnel->relay.ends[SIDE_ORIGIN].stream.fd >= 0 ? -2 : -1);
    relay_close(&tunnel->relay, fault && !can_respond);

    DL_DELETE(tunnels->all, tunnel);
    free(tunnel);
    report_gauge(GAUGE_TUNNELS, -1);
    proxy_release(tunnels->proxy);
}

/* Waiting. */

/* The call that the client is waiting for, or NULL. */
static const struct ticket *waiting_ticket(const struct tunnel *tunnel)
{
    if (ticket_waits(&tunnel->ticket))
        return &tunnel->ticket;
    return tunnel->opening && ticket_waits(&tunnel->opening->permit) ? &tunnel->opening->permit
                                                                     : NULL;
}

static void log_lost_wait(struct tunnel *tunnel)
{
    static struct log_throttle throttle;
    const struct ticket *ticket = waiting_ticket(tunnel);
    if (!ticket || tunnel->has_logged_wait)
        return;
    const char *event = NULL;
    if (relay_peer_has_closed(&tunnel->relay, SIDE_ORIGIN))
        event = "the origin closed a tunnel whose request had waited";
    else if (relay_peer_has_closed(&tunnel->relay, SIDE_CLIENT))
        event = "a tunnel's client gave up after waiting";
    else
        return;
    tunnel->has_logged_wait = true;
    log_throttled(&throttle, LOG_WARNING,
                  "%s: %s %.1f s for a slot; send fewer at once or raise the host's max_requests",
                  tunnel->host, event, to_seconds(clock_now() - ticket->since));
}

/* A close may be a half-close, so it cancels the wait only if nothing was sent before it. */
static bool client_has_left(const struct tunnel *tunnel)
{
    const struct relay_end *client = &tunnel->relay.ends[SIDE_CLIENT];
    char byte = 0;
    return client->error || (client->hangup.peer_has_closed && buffer_size(&client->backlog) == 0 &&
                             recv(client->stream.fd, &byte, 1, MSG_PEEK) <= 0);
}

static bool is_idle(const struct tunnel *tunnel)
{
    return tunnel->is_open && turns_is_idle(&tunnel->turns) &&
           !relay_is_backed_up(&tunnel->relay, SIDE_CLIENT) &&
           !relay_is_backed_up(&tunnel->relay, SIDE_ORIGIN);
}

void tunnel_advance(struct tunnel *tunnel)
{
    log_lost_wait(tunnel);
    struct fault fault;
    bool is_counted = tunnel->is_open && tunnel->counting != COUNTING_NOTHING;
    if (is_counted && !counting_advance(tunnel, &fault))
        tunnel_end(tunnel, &fault);
    else if (tunnel->relay.is_over || (waiting_ticket(tunnel) && client_has_left(tunnel)) ||
             (tunnel->tunnels->proxy->draining && is_idle(tunnel)))
        tunnel_end(tunnel, NULL);
}

/* The relay's hooks. */

static size_t inspect(struct relay *relay, enum side from, const uint8_t *data, size_t size)
{
    struct tunnel *tunnel = tunnel_of(relay);
    if (tunnel->counting == COUNTING_NOTHING)
        return size;
    if (from == SIDE_CLIENT)
        return turns_client_sent(&tunnel->turns, data, size, clock_now());
    turns_origin_sent(&tunnel->turns, data, size, clock_now());
    return size;
}

static bool may_skip(struct relay *relay, enum side from)
{
    const struct tunnel *tunnel = tunnel_of(relay);
    return tunnel->counting == COUNTING_NOTHING ||
           turns_may_skip(&tunnel->turns, from, clock_now());
}

static void on_change(struct relay *relay)
{
    tunnel_advance(tunnel_of(relay));
}

static const struct relay_hooks hooks = {inspect, may_skip, on_change};

/* The beginning. */

/* Takes over the stream and the buffer, unless it returns NULL for lack of memory. */
static struct tunnel *tunnel_new(struct tunnels *tunnels, const char *host, struct stream *client,
                                 struct buffer *early)
{
    size_t host_size = strlen(host) + 1;
    struct tunnel *tunnel = calloc(1, sizeof *tunnel + host_size);
    if (!tunnel)
        return NULL;
    tunnel->tunnels = tunnels;
    memcpy(tunnel->host, host, host_size);
    relay_init(&tunnel->relay, &tunnels->commons, &hooks);
    relay_attach(&tunnel->relay, SIDE_CLIENT, client, early);
    descriptors_count(1);

    DL_APPEND(tunnels->all, tunnel);
    report_gauge(GAUGE_TUNNELS, 1);
    proxy_hold(tunnels->proxy);
    return tunnel;
}

void tunnel_attach_origin(struct tunnel *tunnel, struct stream *origin, struct buffer *early)
{
    relay_attach(&tunnel->relay, SIDE_ORIGIN, origin, early);
    descriptors_count(1);
}

void tunnels_connect(struct tunnels *tunnels, const struct caller *caller,
                     const struct authority *target, const char *via, struct stream *client,
                     struct buffer *early, struct stream *origin)
{
    char text[AUTHORITY_TEXT_SIZE];
    const char *host = authority_host(target, text);
    struct tunnel *tunnel = tunnel_new(tunnels, host, client, early);
    if (!tunnel) {
        if (origin)
            stream_close(origin);
        else
            refuse(client, &fault_no_memory);
        stream_close(client);
        buffer_free(early);
        return;
    }
    bool for_life = config_host_policy(tunnels->proxy->config, host).count == COUNT_CONNECTIONS;
    tunnel->counting = for_life ? COUNTING_LIFE : COUNTING_TURNS;
    tunnel->caller = *caller;
    tunnel->was_answered = origin != NULL;
    counting_init(tunnel);
    opening_begin(tunnel, target, via, origin);
}

void tunnels_join(struct tunnels *tunnels, struct stream *client, struct buffer *from_client,
                  struct stream *origin, struct buffer *from_origin)
{
    struct tunnel *tunnel = tunnel_new(tunnels, "an upgraded connection", client, from_client);
    if (!tunnel) {
        socket_reset(client->fd);
        stream_close(client);
        stream_close(origin);
        buffer_free(from_client);
        buffer_free(from_origin);
        return;
    }
    tunnel->counting = COUNTING_NOTHING;
    tunnel->is_open = true;
    tunnel_attach_origin(tunnel, origin, from_origin);
}

/* All of a worker's tunnels. */

struct tunnels *tunnels_new(struct proxy *proxy)
{
    struct tunnels *tunnels = malloc(sizeof *tunnels);
    if (!tunnels || !relay_commons_init(&tunnels->commons, proxy->loop)) {
        free(tunnels);
        return NULL;
    }
    tunnels->proxy = proxy;
    tunnels->all = NULL;
    return tunnels;
}

void tunnels_free(struct tunnels *tunnels)
{
    assert(!tunnels->all);
    relay_commons_destroy(&tunnels->commons);
    free(tunnels);
}

void tunnels_drain(struct tunnels *tunnels)
{
    struct tunnel *tunnel = NULL;
    DL_FOREACH (tunnels->all, tunnel) {
        relay_wake(&tunnel->relay);
    }
}

void tunnels_abandon(struct tunnels *tunnels)
{
    struct tunnel *tunnel = NULL;
    struct tunnel *next = NULL;
    DL_FOREACH_SAFE (tunnels->all, tunnel, next) {
        tunnel_end(tunnel, &fault_stopping);
    }
}
