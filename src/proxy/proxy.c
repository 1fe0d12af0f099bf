#include "proxy/proxy.h"

#include <utlist.h>

const struct fault fault_stopping = {OUTCOME_STOPPING, "the proxy is stopping"};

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

void tenant_enter(struct proxy *proxy, struct tenant *tenant)
{
    DL_APPEND(proxy->tenants, tenant);
    proxy_hold(proxy);
}

void tenant_leave(struct proxy *proxy, struct tenant *tenant)
{
    DL_DELETE(proxy->tenants, tenant);
    proxy_release(proxy);
}
