#include "base/descriptors.h"
#include "proxy/connect.h"
#include "proxy/exchange.h"
#include "proxy/preamble.h"

#include <string.h>
#include <utlist.h>

const struct fault fault_stopping = {OUTCOME_STOPPING,
                                     "the proxy is stopping (see timeouts.drain)"};

bool proxy_init(struct proxy *proxy, struct loop *loop, struct admission *admission,
                struct issuer *issuer, struct config *config, struct task *on_unused)
{
    proxy->loop = loop;
    proxy->admission = admission;
    proxy->issuer = issuer;
    proxy->on_unused = on_unused;
    proxy->config = config_hold(config);
    proxy->generation = 1;
    if ((proxy->inbox = inbox_new(admission, loop)) &&
        (proxy->inbound = inbound_new(loop, &exchange_events)) &&
        (proxy->upstream = upstream_new(loop, config)) && (proxy->tunnels = tunnels_new(proxy))) {
        inbound_configure(proxy->inbound, config);
        return true;
    }
    proxy_destroy(proxy);
    return false;
}

void proxy_destroy(struct proxy *proxy)
{
    if (proxy->tunnels)
        tunnels_free(proxy->tunnels);
    if (proxy->upstream)
        upstream_free(proxy->upstream);
    if (proxy->inbound)
        inbound_free(proxy->inbound);
    if (proxy->inbox)
        inbox_free(proxy->inbox);
    config_release(proxy->config);
}

void proxy_configure(struct proxy *proxy, struct config *config)
{
    config_release(proxy->config);
    proxy->config = config_hold(config);
    proxy->generation++;
    memset(proxy->logins, 0, sizeof proxy->logins);
    inbound_configure(proxy->inbound, config);
    upstream_configure(proxy->upstream, config);
}

void proxy_hold(struct proxy *proxy)
{
    proxy->users++;
}

void proxy_release(struct proxy *proxy)
{
    if (--proxy->users == 0)
        loop_defer(proxy->loop, proxy->on_unused);
}

struct route caller_route(const struct caller *caller, const struct authority *target,
                          bool is_tunnel)
{
    return (struct route){
        .target = *target,
        .is_tunnel = is_tunnel,
        .client_is_local = address_is_loopback(&caller->client.address),
        .listener = caller->listener,
    };
}

void proxy_adopt(struct proxy *proxy, int fd, const struct endpoint *client,
                 const struct endpoint *listener)
{
    session_open(proxy, fd, &(struct caller){.client = *client, .listener = *listener}, NULL, NULL);
    /* The session has taken its own. */
    descriptors_count(-1);
    proxy_release(proxy);
}

static void abort_calls(struct proxy *proxy, const char *host, const struct fault *fault)
{
    struct ticket *ticket = NULL;
    struct ticket *next = NULL;
    DL_FOREACH_SAFE (proxy->tickets, ticket, next)
        if (!host || strcmp(call_host(&ticket->call), host) == 0)
            ticket->events->on_abort(ticket, fault);
}

void proxy_cancel(struct proxy *proxy, const char *host)
{
    static const struct fault cancelled = {OUTCOME_CANCELLED,
                                           "the call was cancelled with `headgate cancel`"};
    abort_calls(proxy, host, &cancelled);
}

void proxy_drain(struct proxy *proxy)
{
    proxy->draining = true;
    inbound_drain(proxy->inbound);
    preambles_hasten(proxy, SECOND);
    tunnels_drain(proxy->tunnels);
}

void proxy_abandon(struct proxy *proxy)
{
    abort_calls(proxy, NULL, &fault_stopping);
    preambles_hasten(proxy, 0);
    tunnels_abandon(proxy->tunnels);
    inbound_abandon(proxy->inbound);
}
