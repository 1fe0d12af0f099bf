#include "base/descriptors.h"
#include "proxy/connect.h"
#include "proxy/exchange.h"
#include "upstream/transfer.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <utlist.h>

const struct fault fault_stopping = {OUTCOME_STOPPING,
                                     "the proxy is stopping (see timeouts.drain)"};

bool proxy_init(struct proxy *proxy, struct loop *loop, struct admission *admission,
                struct config *config, struct task *on_unused)
{
    proxy->loop = loop;
    proxy->admission = admission;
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

void session_close(struct session *session)
{
    struct proxy *proxy = session->proxy;
    if (session->pool)
        private_pool_free(session->pool);
    free(session);
    report_gauge(GAUGE_CLIENTS, -1);
    descriptors_count(-1);
    proxy_release(proxy);
}

void proxy_adopt(struct proxy *proxy, int fd, const struct endpoint *client,
                 const struct endpoint *listener)
{
    struct session *session = malloc(sizeof *session);
    if (!session) {
        close(fd);
        descriptors_count(-1);
        proxy_release(proxy);
        return;
    }
    *session = (struct session){.proxy = proxy, .caller = {*client, *listener}};
    report_gauge(GAUGE_CLIENTS, 1);
    if (!inbound_adopt(proxy->inbound, fd, session))
        session_close(session);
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
    tunnels_drain(proxy->tunnels);
}

void proxy_abandon(struct proxy *proxy)
{
    abort_calls(proxy, NULL, &fault_stopping);
    tunnels_abandon(proxy->tunnels);
    inbound_abandon(proxy->inbound);
}
