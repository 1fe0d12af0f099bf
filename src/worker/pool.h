/*
 * The worker threads, as the main thread sees them. A worker starts when a client needs one and
 * ends after a minute without clients. All of these are called on the main thread.
 */
#pragma once

#include "base/loop.h"
#include "config/config.h"
#include "dispatch/admission.h"
#include "worker/door.h"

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

/* Clients are accepted from the entrances that are open in it. */
struct door *pool_door(struct pool *pool);
/* Accepts those that wait at an entrance that is about to be closed for good. */
void pool_accept_backlog(struct pool *pool, const struct entrance *entrance);

/* Ends the waiting and running calls of one host, or with NULL of all. */
void pool_cancel(struct pool *pool, const char *host);

/* Lets calls finish, closes what is idle, and defers `on_drained` once no worker is left. */
void pool_drain(struct pool *pool, struct task *on_drained);
/* Cuts a drain short: what remains is answered with 503. */
void pool_abandon(struct pool *pool);

/* Whether every worker has come round its loop since the last time that this was asked. */
bool pool_is_responsive(struct pool *pool);
