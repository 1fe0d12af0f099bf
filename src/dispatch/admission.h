/*
 * The one dispatcher that all threads share: its lock, its clock and the delivery of admissions.
 * Every function may be called from any thread, but a call is touched only by its owner's.
 */
#pragma once

#include "base/loop.h"
#include "base/outcome.h"
#include "config/config.h"
#include "dispatch/call.h"

struct admission;

/* `loop` is the main thread's. It runs the dispatcher's timer and `on_idle`, which is posted each
 * time the last running or waiting call finishes. */
struct admission *admission_new(struct loop *loop, struct config *config, struct task *on_idle);
void admission_free(struct admission *admission);

/* Applies new settings to every host, and forgets limits set with admission_set_limit. */
void admission_configure(struct admission *admission, struct config *config);

/* Where one loop receives its admitted calls. Made and freed on that loop's thread. */
struct inbox *inbox_new(struct admission *admission, struct loop *loop);
void inbox_free(struct inbox *inbox);

/* Never runs call->start itself. After a refusal the call is still idle. */
enum submission admission_submit(struct admission *admission, struct call *call, const char *host);

/* The one way out, queued or running; call->start will not run afterwards. */
void admission_finish(struct admission *admission, struct call *call, enum outcome outcome);

/* A running call has its response head. `retry_after` is negative if it names none. */
void admission_answered(struct admission *admission, struct call *call, unsigned status,
                        nanos retry_after);

/* Puts a running call that was refused back at the head of its line, to start again after its
 * host's pause or a delay that doubles with `attempt`, counted from 1. */
void admission_retry(struct admission *admission, struct call *call, unsigned attempt);

/* The call's host, as submitted; valid until the call finishes. */
const char *call_host(const struct call *call);
