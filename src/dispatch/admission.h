/*
 * The one dispatcher that all threads share: its lock, its clock and the delivery of admissions.
 * Every function may be called from any thread, but a call is touched only by its owner's.
 */
#pragma once

#include "base/loop.h"
#include "config/config.h"
#include "dispatch/snapshot.h"

struct admission;
struct dispatcher;

/* `loop` is the main thread's, and runs the dispatcher's timer. NULL, with errno, on failure. */
struct admission *admission_new(struct loop *loop, struct config *config);
void admission_free(struct admission *admission);

enum watch {
    WATCH_BUSY, /* a change from idle; with one client, this costs a wake-up for every call */
    WATCH_IDLE,
    WATCH_CLAIMS,  /* dispatcher_take_changed has something */
    WATCH_RECORDS, /* there comes to be an unsaved gate */
    WATCH_COUNT,
};

/* Posts the task to the main loop whenever that happens. NULL, as at first, posts none. */
void admission_watch(struct admission *admission, enum watch watch, struct task *task);

/* Applies new settings to every host. */
void admission_configure(struct admission *admission, struct config *config);

/* Lets no more than this many calls wait, whatever the settings allow. It outlasts a reload. */
void admission_cap_queue(struct admission *admission, unsigned most);

/*
 * Between these two the dispatcher is the caller's, and its time is set. Each kind of caller has a
 * header: dispatcher.h and dials.h for calls, steering.h for the operator, claims.h for the fleet.
 * Unlocking sends the calls that were admitted to their inboxes.
 */
struct dispatcher *admission_lock(struct admission *admission);
void admission_unlock(struct admission *admission);

/* Where one loop receives its admitted calls. That loop's thread claims it before the first. */
struct inbox *inbox_new(struct admission *admission, struct loop *loop);
void inbox_claim(struct inbox *inbox);
void inbox_free(struct inbox *inbox);

/* Under the lock, before a call is finished: call->start will not run afterwards. */
void inbox_withdraw(struct call *call);

struct totals admission_totals(struct admission *admission);

/* One block, to be freed. NULL for lack of memory. */
struct snapshot *admission_snapshot(struct admission *admission, bool with_calls);
