/*
 * The worker threads, as the main thread sees them. A worker starts when a client needs one and
 * ends after a minute without clients. All of these are called on the main thread.
 */
#pragma once

#include "base/loop.h"
#include "config/config.h"
#include "dispatch/admission.h"

struct issuer;
struct pool;

/* The most workers that these settings allow on this machine. */
unsigned pool_most_workers(const struct config *config);

/* `loop` is the main thread's. */
struct pool *pool_new(struct loop *loop, struct admission *admission, struct issuer *issuer,
                      struct config *config);
/* Only after a drain has ended, or before the first client. */
void pool_free(struct pool *pool);

void pool_configure(struct pool *pool, struct config *config);

/* Takes over a non-blocking socket that was accepted on the listener bound to `listener`, and
 * counts it against the descriptor budget. */
void pool_adopt(struct pool *pool, int fd, const struct endpoint *client,
                const struct endpoint *listener);

/* If descriptors are running short, has idle connections closed. Returns whether new clients had
 * better wait a moment for that. */
bool pool_make_way(struct pool *pool);

/* Ends the waiting and running calls of one host, or with NULL of all. */
void pool_cancel(struct pool *pool, const char *host);

/* Lets calls finish, closes what is idle, and defers `on_drained` once no worker is left. */
void pool_drain(struct pool *pool, struct task *on_drained);
/* Cuts a drain short: what remains is answered with 503. */
void pool_abandon(struct pool *pool);

/* Whether every worker has come round its loop since the last time that this was asked. */
bool pool_is_responsive(struct pool *pool);
