/* One worker's proxy: both sides, and all that is under way between them. It has one thread. */
#pragma once

#include "base/idlers.h"
#include "base/loop.h"
#include "base/outcome.h"
#include "config/config.h"
#include "dispatch/admission.h"
#include "upstream/upstream.h"

/* The digest of credentials that have passed. */
struct login {
    unsigned char digest[32];
};

struct proxy {
    struct loop *loop;
    struct admission *admission;
    struct issuer *issuer;
    struct inbox *inbox;
    struct config *config; /* replaced by a reload: keep no pointer into it */
    bool draining;

    struct inbound *inbound;
    struct upstream *upstream;
    struct relay_commons *relays;
    struct tenant *tenants;
    struct opening *seekers; /* the openings that need a finding on their origin */
    struct idlers idlers;
    struct ticket *tickets; /* every call that waits or runs */
    struct login logins[64];

    atomic_uint users;      /* clients, tunnels and errands; the main thread reads and raises it */
    struct task *on_unused; /* deferred when the last one goes */
};

/* Who is at the other end of a client connection. */
struct caller {
    struct endpoint client;
    struct endpoint listener;
    uint8_t level;
    bool unlimited;
};

struct route caller_route(const struct caller *caller, const struct authority *target,
                          bool is_tunnel);

extern const struct fault fault_stopping;

/* Whatever needs the worker to go on holds the proxy. proxy_hold may be called on any thread. */
void proxy_hold(struct proxy *proxy);
void proxy_release(struct proxy *proxy);

/* Something that holds the proxy, and must hear when that stops. */
struct tenant {
    void (*drain)(struct tenant *tenant); /* may be NULL */
    void (*abandon)(struct tenant *tenant);
    struct tenant *prev, *next;
};

void tenant_enter(struct proxy *proxy, struct tenant *tenant);
void tenant_leave(struct proxy *proxy, struct tenant *tenant);
