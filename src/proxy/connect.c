#include "proxy/connect.h"

#include "base/descriptors.h"
#include "proxy/tally.h"

#include <stdlib.h>
#include <string.h>

struct tunnel {
    struct tenant tenant;
    struct proxy *proxy;
    struct idler idler;
    struct relay relay;
    bool has_tally; /* an upgraded connection has none */
    struct tally tally;
    char host[];
};

static struct tunnel *tunnel_of(struct relay *relay)
{
    return CONTAINER_OF(relay, struct tunnel, relay);
}

/* With a fault, both ends get a reset. */
static void end(struct tunnel *tunnel, const struct fault *fault)
{
    const struct relay_end *ends = tunnel->relay.ends;
    if (tunnel->has_tally)
        tally_end(&tunnel->tally, fault);
    else
        report_bytes(tunnel->host, ends[SIDE_CLIENT].carried, ends[SIDE_ORIGIN].carried);
    if (fault)
        log_fault(tunnel->host, fault);
    relay_close(&tunnel->relay, fault != NULL);
    descriptors_count(-2);
    report_gauge(GAUGE_TUNNELS, -1);
    idler_set(&tunnel->proxy->idlers, &tunnel->idler, false);
    tenant_leave(tunnel->proxy, &tunnel->tenant);
    free(tunnel);
}

static bool is_idle(const struct tunnel *tunnel)
{
    return (!tunnel->has_tally || turns_is_idle(&tunnel->tally.turns)) &&
           !relay_is_backed_up(&tunnel->relay, SIDE_CLIENT) &&
           !relay_is_backed_up(&tunnel->relay, SIDE_ORIGIN);
}

/* A drain waits a moment for its first request, but a newcomer need not. */
static bool is_unused(const struct tunnel *tunnel)
{
    return tunnel->has_tally && tunnel->tally.turns.is_dialled_ahead &&
           tunnel->tally.turns.phase == TURN_NONE;
}

/* Events. */

static void on_change(struct relay *relay)
{
    struct tunnel *tunnel = tunnel_of(relay);
    struct fault fault;
    if (tunnel->has_tally && !tally_advance(&tunnel->tally, &fault)) {
        end(tunnel, &fault);
    } else if (relay->state == RELAY_OVER ||
               (tunnel->has_tally && tally_is_forsaken(&tunnel->tally)) ||
               (tunnel->proxy->draining && is_idle(tunnel))) {
        end(tunnel, NULL);
    } else {
        /* Any activity makes it the youngest of the idle. */
        idler_set(&tunnel->proxy->idlers, &tunnel->idler, false);
        idler_set(&tunnel->proxy->idlers, &tunnel->idler, is_idle(tunnel) || is_unused(tunnel));
    }
}

static size_t inspect(struct relay *relay, enum side from, const uint8_t *data, size_t size)
{
    return tally_inspect(&tunnel_of(relay)->tally, from, data, size);
}

static bool may_skip(struct relay *relay, enum side from)
{
    return turns_may_skip(&tunnel_of(relay)->tally.turns, from, clock_now());
}

static void on_tally_event(struct tally *tally, const struct fault *fault)
{
    struct tunnel *tunnel = CONTAINER_OF(tally, struct tunnel, tally);
    if (fault)
        end(tunnel, fault);
    else
        on_change(&tunnel->relay);
}

static void make_way(struct idler *idler)
{
    end(CONTAINER_OF(idler, struct tunnel, idler), NULL);
}

static void drain(struct tenant *tenant)
{
    relay_wake(&CONTAINER_OF(tenant, struct tunnel, tenant)->relay);
}

static void abandon(struct tenant *tenant)
{
    end(CONTAINER_OF(tenant, struct tunnel, tenant), &fault_stopping);
}

/* The beginning. */

/* Its relay is left for the caller to attach. NULL for lack of memory. */
static struct tunnel *tunnel_new(struct proxy *proxy, const char *host,
                                 const struct relay_hooks *hooks)
{
    size_t host_size = strlen(host) + 1;
    struct tunnel *tunnel = calloc(1, sizeof *tunnel + host_size);
    if (!tunnel)
        return NULL;
    tunnel->tenant = (struct tenant){.drain = drain, .abandon = abandon};
    tunnel->proxy = proxy;
    tunnel->idler.close = make_way;
    memcpy(tunnel->host, host, host_size);
    relay_init(&tunnel->relay, proxy->relays, hooks);
    descriptors_count(2);
    report_gauge(GAUGE_TUNNELS, 1);
    tenant_enter(proxy, &tunnel->tenant);
    return tunnel;
}

bool tunnel_open(struct proxy *proxy, struct permit *permit, const char *host,
                 struct stream *client, struct buffer *early, struct stream *origin)
{
    static const struct relay_hooks hooks = {inspect, may_skip, on_change};
    struct tunnel *tunnel = tunnel_new(proxy, host, &hooks);
    if (!tunnel)
        return false;
    relay_attach(&tunnel->relay, SIDE_CLIENT, client, early);
    relay_attach(&tunnel->relay, SIDE_ORIGIN, origin, NULL);
    tunnel->has_tally = true;
    tally_init(&tunnel->tally, &tunnel->relay, tunnel->host, permit, on_tally_event);
    return true;
}

void tunnel_join(struct proxy *proxy, struct stream *client, struct buffer *from_client,
                 struct stream *origin, struct buffer *from_origin)
{
    static const struct relay_hooks hooks = {.on_change = on_change};
    struct tunnel *tunnel = tunnel_new(proxy, "an upgraded connection", &hooks);
    if (tunnel) {
        relay_attach(&tunnel->relay, SIDE_CLIENT, client, from_client);
        relay_attach(&tunnel->relay, SIDE_ORIGIN, origin, from_origin);
        return;
    }
    stream_reset(client);
    stream_close(client);
    stream_close(origin);
    buffer_free(from_client);
    buffer_free(from_origin);
}
