/* What a worker does with its proxy. */
#pragma once

#include "proxy/proxy.h"

/* The proxy must be zeroed, but for `users`. */
bool proxy_init(struct proxy *proxy, struct loop *loop, struct admission *admission,
                struct issuer *issuer, struct config *config, struct task *on_unused);
/* It must have no users. */
void proxy_destroy(struct proxy *proxy);
void proxy_configure(struct proxy *proxy, struct config *config);

/* Serves a new client connection. */
void proxy_adopt(struct proxy *proxy, int fd, const struct endpoint *client,
                 const struct endpoint *listener);

/* Ends the waiting and running calls of one host, or with NULL of all. */
void proxy_cancel(struct proxy *proxy, const char *host);

/* Closes each connection and tunnel once it is idle. */
void proxy_drain(struct proxy *proxy);
/* Answers what is left with 503 and closes everything. */
void proxy_abandon(struct proxy *proxy);
