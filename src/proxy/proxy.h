/* One worker's proxy: both sides, and all that is under way between them. It has one thread. */
#pragma once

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
    unsigned generation;   /* counts those replacements */
    bool draining;

    struct inbound *inbound;
    struct upstream *upstream;
    struct tunnels *tunnels;
    struct preamble *preambles;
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

/* The proxy must be zeroed, but for `users`. */
bool proxy_init(struct proxy *proxy, struct loop *loop, struct admission *admission,
                struct issuer *issuer, struct config *config, struct task *on_unused);
/* It must have no users. */
void proxy_destroy(struct proxy *proxy);
void proxy_configure(struct proxy *proxy, struct config *config);

/* Whatever needs the worker to go on holds the proxy. proxy_hold may be called on any thread. */
void proxy_hold(struct proxy *proxy);
void proxy_release(struct proxy *proxy);

/* Serves a new client connection, and takes over one hold for it. */
void proxy_adopt(struct proxy *proxy, int fd, const struct endpoint *client,
                 const struct endpoint *listener);

/* Ends the waiting and running calls of one host, or with NULL of all. */
void proxy_cancel(struct proxy *proxy, const char *host);

/* Closes each connection and tunnel once it is idle. */
void proxy_drain(struct proxy *proxy);
/* Answers what is left with 503 and closes everything. */
void proxy_abandon(struct proxy *proxy);
