#include "proxy/bridge.h"

#include "base/descriptors.h"
#include "tunnel/relay.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

/* Closing on unread bytes sends a reset, which would drop what the kernel has yet to send. */
static const nanos LINGER = SECOND;
/* For the last 503 to get out. */
static const nanos LAST_WORDS = 250 * MILLISECOND;

/* The relay's "origin" is the far end of the pair. */
struct bridge {
    struct tenant tenant;
    struct proxy *proxy;
    struct relay relay;
    bool is_relaying;
    bool is_in_use; /* the near end of the pair is open */
    ev_timer deadline;
};

static void destroy_if_done(struct bridge *bridge)
{
    if (bridge->is_relaying || bridge->is_in_use)
        return;
    ev_timer_stop(bridge->proxy->loop->ev, &bridge->deadline);
    descriptors_count(-2);
    tenant_leave(bridge->proxy, &bridge->tenant);
    free(bridge);
}

static void stop_relaying(struct bridge *bridge, bool reset)
{
    if (bridge->is_relaying)
        relay_close(&bridge->relay, reset);
    bridge->is_relaying = false;
    destroy_if_done(bridge);
}

static void close_within(struct bridge *bridge, nanos delay)
{
    struct loop *loop = bridge->proxy->loop;
    if (!ev_is_active(&bridge->deadline) ||
        ev_timer_remaining(loop->ev, &bridge->deadline) > to_seconds(delay))
        loop_set_timer(loop, &bridge->deadline, delay);
}

static void on_deadline(struct ev_loop *ev UNUSED, ev_timer *timer, int events UNUSED)
{
    struct bridge *bridge = CONTAINER_OF(timer, struct bridge, deadline);
    stop_relaying(bridge, bridge->relay.ends[SIDE_ORIGIN].flow != FLOW_FINISHED);
}

static void abandon(struct tenant *tenant)
{
    close_within(CONTAINER_OF(tenant, struct bridge, tenant), LAST_WORDS);
}

static nanos time_to_linger(const struct bridge *bridge)
{
    if (descriptors_crowding() > DESCRIPTORS_PLENTY)
        return 0;
    return bridge->proxy->draining ? LAST_WORDS : LINGER;
}

/* A client that has gone must not stay hidden behind an upload that nobody is reading yet. */
static void on_change(struct relay *relay)
{
    struct bridge *bridge = CONTAINER_OF(relay, struct bridge, relay);
    if (relay->state == RELAY_OVER || (relay->ends[SIDE_CLIENT].error && bridge->is_in_use))
        stop_relaying(bridge, false);
    else if (!bridge->is_in_use && relay->ends[SIDE_ORIGIN].flow == FLOW_FINISHED)
        close_within(bridge, time_to_linger(bridge));
}

/* The near end's layer. */

static void close_near_end(struct stream *stream)
{
    struct bridge *bridge = stream->session;
    if (stream->fd >= 0)
        close(stream->fd);
    bridge->is_in_use = false;
    if (bridge->is_relaying) {
        close_within(bridge, bridge->proxy->config->timeouts.idle);
        relay_wake(&bridge->relay);
    }
    destroy_if_done(bridge);
}

/* The relay delivers what a failed end has sent, and then resets the other. */
static void reset(struct stream *stream)
{
    struct bridge *bridge = stream->session;
    bridge->relay.ends[SIDE_ORIGIN].error = ECONNRESET;
    shutdown(stream->fd, SHUT_RDWR);
}

static uint64_t bytes_fed(const struct stream *stream)
{
    const struct bridge *bridge = stream->session;
    const struct relay_end *client = &bridge->relay.ends[SIDE_CLIENT];
    return client->carried - buffer_size(&client->backlog);
}

bool bridge_insert(struct proxy *proxy, struct stream *stream)
{
    static const struct relay_hooks hooks = {.on_change = on_change};
    static const struct stream_layer layer = {
        .close = close_near_end, .reset = reset, .bytes_fed = bytes_fed};
    int pair[2];
    struct bridge *bridge = malloc(sizeof *bridge);
    if (!bridge || socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) != 0) {
        free(bridge);
        return false;
    }
    *bridge = (struct bridge){
        .tenant.abandon = abandon, .proxy = proxy, .is_relaying = true, .is_in_use = true};
    ev_init(&bridge->deadline, on_deadline);
    relay_init(&bridge->relay, proxy->relays, &hooks);
    relay_attach(&bridge->relay, SIDE_CLIENT, stream, NULL);
    relay_attach(&bridge->relay, SIDE_ORIGIN, &(struct stream){.fd = pair[0]}, NULL);
    *stream = (struct stream){pair[1], &layer, bridge};
    descriptors_count(2);
    tenant_enter(proxy, &bridge->tenant);
    return true;
}
