/* The life of a tunnel, from the client's CONNECT or upgrade to its end. */
#include "proxy/connect_private.h"

#include "base/descriptors.h"
#include "base/log.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <utlist.h>

static struct tunnel *tunnel_of(struct relay *relay)
{
    return CONTAINER_OF(relay, struct tunnel, relay);
}

/* The end. */

void tunnel_drop_permit(struct tunnel *tunnel)
{
    if (tunnel->permit)
        ticket_finish(&tunnel->permit->ticket, OUTCOME_OK);
    free(tunnel->permit);
    tunnel->permit = NULL;
}

static enum outcome natural_outcome(const struct tunnel *tunnel)
{
    bool is_unanswered = turns_holds_client(&tunnel->turns) || tunnel->turns.phase == TURN_ASKING;
    return is_unanswered ? OUTCOME_CLIENT_LEFT : OUTCOME_OK;
}

void tunnel_end(struct tunnel *tunnel, const struct fault *fault)
{
    struct tunnels *tunnels = tunnel->tunnels;
    enum outcome outcome = fault ? fault->outcome : natural_outcome(tunnel);
    counting_end(tunnel, outcome);
    tunnel_drop_permit(tunnel);
    idler_set(&tunnels->proxy->idlers, &tunnel->idler, false);

    if (fault)
        log_fault(tunnel->host, fault);
    descriptors_count(-2);
    relay_close(&tunnel->relay, fault != NULL);

    DL_DELETE(tunnels->all, tunnel);
    free(tunnel);
    report_gauge(GAUGE_TUNNELS, -1);
    proxy_release(tunnels->proxy);
}

/* Waiting. */

/* The call that the client is waiting for, or NULL. */
static const struct ticket *waiting_ticket(const struct tunnel *tunnel)
{
    return ticket_waits(&tunnel->ticket) ? &tunnel->ticket : NULL;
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
    return turns_is_idle(&tunnel->turns) && !relay_is_backed_up(&tunnel->relay, SIDE_CLIENT) &&
           !relay_is_backed_up(&tunnel->relay, SIDE_ORIGIN);
}

static void note_activity(struct tunnel *tunnel)
{
    struct idlers *idlers = &tunnel->tunnels->proxy->idlers;
    idler_set(idlers, &tunnel->idler, false);
    idler_set(idlers, &tunnel->idler, is_idle(tunnel));
}

static void make_way(struct idler *idler)
{
    tunnel_end(CONTAINER_OF(idler, struct tunnel, idler), NULL);
}

void tunnel_advance(struct tunnel *tunnel)
{
    log_lost_wait(tunnel);
    struct fault fault;
    bool is_counted = tunnel->counting != COUNTING_NOTHING;
    if (is_counted && !counting_advance(tunnel, &fault))
        tunnel_end(tunnel, &fault);
    else if (tunnel->relay.is_over || (waiting_ticket(tunnel) && client_has_left(tunnel)) ||
             (tunnel->tunnels->proxy->draining && is_idle(tunnel)))
        tunnel_end(tunnel, NULL);
    else
        note_activity(tunnel);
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

/* Takes over the streams and the buffers, unless it returns NULL for lack of memory. */
static struct tunnel *tunnel_new(struct tunnels *tunnels, const char *host, struct stream *client,
                                 struct buffer *from_client, struct stream *origin,
                                 struct buffer *from_origin)
{
    size_t host_size = strlen(host) + 1;
    struct tunnel *tunnel = calloc(1, sizeof *tunnel + host_size);
    if (!tunnel)
        return NULL;
    tunnel->tunnels = tunnels;
    tunnel->idler.close = make_way;
    memcpy(tunnel->host, host, host_size);
    relay_init(&tunnel->relay, &tunnels->commons, &hooks);
    relay_attach(&tunnel->relay, SIDE_CLIENT, client, from_client);
    relay_attach(&tunnel->relay, SIDE_ORIGIN, origin, from_origin);
    descriptors_count(2);

    DL_APPEND(tunnels->all, tunnel);
    report_gauge(GAUGE_TUNNELS, 1);
    proxy_hold(tunnels->proxy);
    return tunnel;
}

/* The tunnel's first turn may be waiting too, and an abort may finish no ticket but its own. */
static void on_permit_abort(struct ticket *ticket, const struct fault *fault)
{
    struct tunnel *tunnel = CONTAINER_OF(ticket, struct permit, ticket)->holder;
    if (ticket_is_live(&tunnel->ticket))
        ticket_finish(ticket, OUTCOME_OK);
    else
        tunnel_end(tunnel, fault);
}

bool tunnels_open(struct tunnels *tunnels, struct permit *permit, const char *host,
                  struct stream *client, struct buffer *early, struct stream *origin)
{
    static const struct ticket_events permit_events = {.on_abort = on_permit_abort};
    struct tunnel *tunnel = tunnel_new(tunnels, host, client, early, origin, NULL);
    if (!tunnel)
        return false;
    bool for_life = permit->ticket.call.ask.kind == CALL_CONNECTION;
    tunnel->counting = for_life ? COUNTING_LIFE : COUNTING_TURNS;
    tunnel->caller = permit->caller;
    tunnel->permit = permit;
    permit->holder = tunnel;
    permit->ticket.events = &permit_events;
    counting_init(tunnel);
    return true;
}

void tunnels_join(struct tunnels *tunnels, struct stream *client, struct buffer *from_client,
                  struct stream *origin, struct buffer *from_origin)
{
    if (tunnel_new(tunnels, "an upgraded connection", client, from_client, origin, from_origin))
        return;
    stream_reset(client);
    stream_close(client);
    stream_close(origin);
    buffer_free(from_client);
    buffer_free(from_origin);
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

struct relay_commons *tunnels_relay_commons(struct tunnels *tunnels)
{
    return &tunnels->commons;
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
