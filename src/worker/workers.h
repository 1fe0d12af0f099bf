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
struct workers;

/* The most workers that these settings allow on this machine. */
unsigned workers_most(const struct config *config);

/* `loop` is the main thread's. */
struct workers *workers_new(struct loop *loop, struct admission *admission, struct issuer *issuer,
                            struct config *config);
/* Only after a drain has ended, or before the first client. */
void workers_free(struct workers *workers);

void workers_configure(struct workers *workers, struct config *config);

/* Clients are accepted from the entrances that are open in it. */
struct door *workers_door(struct workers *workers);
/* Accepts those that wait at an entrance that is about to be closed for good. */
void workers_accept_backlog(struct workers *workers, const struct entrance *entrance);

/* Ends the waiting and running calls of one host, or with NULL of all. */
void workers_cancel(struct workers *workers, const char *host);

/* Lets calls finish, closes what is idle, and defers `on_drained` once no worker is left. */
void workers_drain(struct workers *workers, struct task *on_drained);
/* Cuts a drain short: what remains is answered with 503. */
void workers_abandon(struct workers *workers);

/* Whether every worker has come round its loop since the last time that this was asked. */
bool workers_is_responsive(struct workers *workers);
