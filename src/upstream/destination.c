#include "upstream/destination.h"

#include "config/access.h"

#include <errno.h>
#include <ifaddrs.h>
#include <string.h>

/* If the interfaces cannot be listed the answer is yes, which refuses. */
static bool is_on_an_interface(const struct address *address)
{
    struct ifaddrs *interfaces = NULL;
    if (getifaddrs(&interfaces) != 0)
        return true;
    bool found = false;
    for (const struct ifaddrs *entry = interfaces; entry && !found; entry = entry->ifa_next) {
        struct endpoint own;
        found = entry->ifa_addr && endpoint_from_socket(entry->ifa_addr, &own) &&
                address_equal(&own.address, address);
    }
    freeifaddrs(interfaces);
    return found;
}

/* Listing the interfaces costs more than a request does, so an answer stands for a second. */
static bool is_own(const struct address *address)
{
    static _Thread_local struct answer {
        struct address address;
        nanos expires;
        bool is_own;
    } answers[UINT8_MAX + 1];

    if (address_is_loopback(address) || address_is_wildcard(address))
        return true;
    struct answer *answer = &answers[address->bytes[sizeof address->bytes - 1]];
    nanos now = clock_now();
    if (answer->expires <= now || !address_equal(&answer->address, address))
        *answer = (struct answer){*address, now + SECOND, is_on_an_interface(address)};
    return answer->is_own;
}

static bool reaches(const struct endpoint *peer, const struct endpoint *listener)
{
    if (peer->port != listener->port)
        return false;
    if (address_is_wildcard(&listener->address) || address_is_wildcard(&peer->address))
        return is_own(&peer->address);
    return address_equal(&peer->address, &listener->address);
}

static bool is_this_proxy(const struct config *config, const struct route *route,
                          const struct endpoint *peer)
{
    for (size_t i = 0; i < config->listener_count; i++)
        if (reaches(peer, &config->listeners[i].endpoint))
            return true;
    return reaches(peer, &route->listener);
}

bool destination_is_allowed(const struct config *config, const struct route *route,
                            const struct endpoint *peer, struct fault *fault)
{
    const struct address *written = route->target.is_address ? &route->target.address : NULL;
    const struct address *address = peer ? &peer->address : written;
    const struct access_question question = {
        .client_is_local = route->client_is_local,
        .is_tunnel = route->is_tunnel,
        .target = &route->target,
        .address = address,
        .address_is_own = address && !route->client_is_local && is_own(address),
    };
    const char *refusal = access_refusal(config, &question);
    if (refusal)
        return fault_set(fault, OUTCOME_DENIED, "%s", refusal);
    if (peer && is_this_proxy(config, route, peer))
        return fault_set(fault, OUTCOME_LOOP,
                         "the target is this proxy itself; to see its pages, bypass it (NO_PROXY)");
    return true;
}

const char *destination_parent(const struct config *config, const struct route *route)
{
    /* Node tunnels plain HTTP too. */
    bool is_https = route->secure || (route->is_tunnel && route->target.port != 80);
    return config_parent_for(config, &route->target, is_https);
}

bool routes_are_alike(const struct route *a, const struct route *b)
{
    return a->secure == b->secure && a->is_tunnel == b->is_tunnel &&
           a->client_is_local == b->client_is_local && authority_equal(&a->target, &b->target) &&
           strcmp(a->server_name, b->server_name) == 0;
}

void fault_set_unconnected(struct fault *fault, const struct authority *peer, int error)
{
    char text[AUTHORITY_TEXT_SIZE];
    authority_format(peer, text);
    if (error == EMFILE || error == ENFILE)
        *fault = fault_no_descriptors;
    else if (error == ENOMEM || error == ENOBUFS)
        *fault = fault_no_memory;
    else if (error == ETIMEDOUT)
        fault_set(fault, OUTCOME_CONNECT_TIMEOUT,
                  "connecting to %s timed out (see timeouts.connect)", text);
    else
        fault_set(fault, error == ECONNREFUSED ? OUTCOME_CONNECT_FAILED : OUTCOME_UNREACHABLE,
                  "cannot connect to %s: %s", text, strerror(error));
}
