/*
 * The one dispatcher that all threads share: its lock, its clock and the delivery of admissions.
 * Every function may be called from any thread, but a call is touched only by its owner's.
 */
#pragma once

#include "base/loop.h"
#include "base/outcome.h"
#include "config/config.h"
#include "dispatch/call.h"
#include "dispatch/share.h"
#include "dispatch/snapshot.h"

struct admission;

/* `loop` is the main thread's, and runs the dispatcher's timer. NULL, with errno, on failure. */
struct admission *admission_new(struct loop *loop, struct config *config);
void admission_free(struct admission *admission);

/* Posts these to the main loop at each change from idle to busy and back. Either may be NULL, as
 * both are at first; with one client, watching costs a wake-up for every call. */
void admission_watch(struct admission *admission, struct task *on_busy, struct task *on_idle);

/* Applies new settings to every host, and forgets limits set with admission_set_limit. */
void admission_configure(struct admission *admission, struct config *config);

/* Lets no more than this many calls wait, whatever the settings allow. It outlasts a reload. */
void admission_cap_queue(struct admission *admission, unsigned most);

/* From now on submissions give SUBMISSION_CLOSED. Calls that already wait still get their turn. */
void admission_close(struct admission *admission);

/* Where one loop receives its admitted calls. That loop's thread claims it before the first. */
struct inbox *inbox_new(struct admission *admission, struct loop *loop);
void inbox_claim(struct inbox *inbox);
void inbox_free(struct inbox *inbox);

/* Never runs call->start itself. After a refusal the call is still idle. */
enum submission admission_submit(struct admission *admission, struct call *call, const char *host);

/* Submits a CALL_DIAL. Of a host's dials, `window` or its limit, if higher, run at once; the rest
 * wait in order. It ends with admission_finish, and is among the finished calls if it fails. */
enum submission admission_dial(struct admission *admission, struct call *call, const char *host,
                               unsigned window);

/* Moves a waiting call ahead of the others of its priority, behind those moved before it. Does
 * nothing if it no longer waits, or if the next of those others has waited `patience`. */
void admission_hurry(struct admission *admission, struct call *call, nanos patience);

/* The one way out, queued or running; call->start will not run afterwards. It does nothing to an
 * idle call. */
void admission_finish(struct admission *admission, struct call *call, enum outcome outcome);

/* The last word before a running call reaches its origin. False if its lease in the fleet has
 * lapsed since it started: it is then back at the head of its line. */
bool admission_confirm(struct admission *admission, struct call *call);

/* A running call has its final response head. `retry_after` is negative if it names none. */
void admission_answered(struct admission *admission, struct call *call, unsigned status,
                        nanos retry_after);

/* Puts a running call that was refused back at the head of its line, to start again after its
 * host's pause or a delay that doubles with `attempt`, counted from 1. */
void admission_retry(struct admission *admission, struct call *call, unsigned attempt);

/* A host's note is zeroed at first and lasts while the host is remembered. An unknown host reads
 * as zeros, and what is written to it is dropped. */
void admission_read_note(struct admission *admission, const char *host, struct host_note *note);
void admission_write_note(struct admission *admission, const char *host,
                          const struct host_note *note);

/*
 * Steering. `host` is as authority_host writes it and stands for its whole group; NULL means the
 * whole proxy, and resuming that resumes every host too. A pause outlasts a reload, and holds no
 * unlimited call. False for lack of memory or, from admission_set_limit, for a limit of 0.
 */
bool admission_pause(struct admission *admission, const char *host);
void admission_resume(struct admission *admission, const char *host);
bool admission_set_limit(struct admission *admission, const char *host, unsigned limit);

/* Whether the host has a call, or is remembered for one. */
bool admission_has_seen(struct admission *admission, const char *host);

struct totals admission_totals(struct admission *admission);

/* NULL for lack of memory. */
struct snapshot *admission_snapshot(struct admission *admission, bool with_calls);

/*
 * The fleet. Hosts can be shared once its status has been set, which must precede the first call.
 * `members` must stay as it is until the next setting. `on_change`, unless NULL, is posted to the
 * main loop whenever admission_take_changed has something to give.
 */
void admission_watch_claims(struct admission *admission, struct task *on_change);
void admission_set_fleet(struct admission *admission, struct fleet_status status,
                         const struct fleet_member *members, size_t member_count);
bool admission_take_changed(struct admission *admission, struct gate_name *name);

/* A gate that is gone, or no longer shared, claims nothing and has a limit of 0. */
struct claim admission_claim(struct admission *admission, const struct gate_name *name);
void admission_grant(struct admission *admission, const struct gate_name *name,
                     const struct grant *grant);
