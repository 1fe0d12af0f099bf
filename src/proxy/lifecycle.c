#include "proxy/lifecycle.h"

#include "proxy/exchange.h"
#include "tunnel/relay.h"

#include <string.h>
#include <utlist.h>

bool proxy_init(struct proxy *proxy, struct loop *loop, struct admission *admission,
                struct issuer *issuer, struct config *config, struct task *on_unused)
{
    proxy->loop = loop;
    proxy->admission = admission;
    proxy->issuer = issuer;
    proxy->on_unused = on_unused;
    proxy->config = config_hold(config);
    if ((proxy->inbox = inbox_new(admission, loop)) &&
        (proxy->inbound = inbound_new(loop, &proxy->idlers, &exchange_events)) &&
        (proxy->upstream = upstream_new(loop, config)) &&
        (proxy->relays = relay_commons_new(loop))) {
        inbound_configure(proxy->inbound, config);
        return true;
    }
    proxy_destroy(proxy);
    return false;
}

void proxy_destroy(struct proxy *proxy)
{
    if (proxy->relays)
        relay_commons_free(proxy->relays);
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
    memset(proxy->logins, 0, sizeof proxy->logins);
    inbound_configure(proxy->inbound, config);
    upstream_configure(proxy->upstream, config);
}

void proxy_adopt(struct proxy *proxy, int fd, const struct endpoint *client,
                 const struct endpoint *listener)
{
    idlers_make_way(&proxy->idlers);
    session_open(proxy, &(struct caller){.client = *client, .listener = *listener},
                 &(struct stream){.fd = fd});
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
    struct tenant *tenant = NULL;
    DL_FOREACH (proxy->tenants, tenant)
        if (tenant->drain)
            tenant->drain(tenant);
}

void proxy_abandon(struct proxy *proxy)
{
    abort_calls(proxy, NULL, &fault_stopping);
    struct tenant *tenant = NULL;
    struct tenant *next = NULL;
    DL_FOREACH_SAFE (proxy->tenants, tenant, next)
        tenant->abandon(tenant);
    inbound_abandon(proxy->inbound);
}
