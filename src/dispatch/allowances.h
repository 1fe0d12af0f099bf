/* A list of allowances, with at most one of each kind. It is empty if `first` is NULL. */
#pragma once

#include "dispatch/allowance.h"

struct allowances {
    struct allowance *first;
};

enum call_event {
    CALL_STARTS,
    CALL_LEAVES,
    CALL_ENDS,
};

enum {
    MOST_SHOWN = MOST_QUOTAS + MOST_ANNOUNCED
};

/* The last pause within a scope, by which a second is told from it. */
struct last_pause {
    uint64_t of;
    nanos until;
};

struct allowance *allowances_find(const struct allowances *list, const struct allowance_kind *kind);
/* Adds it if it is missing. NULL for lack of memory. */
struct allowance *allowances_get(struct allowances *list, const struct allowance_kind *kind);
void allowances_remove(struct allowances *list, const struct allowance_kind *kind);
void allowances_clear(struct allowances *list);

/* Gives the list the policy's rate and quotas, or with NULL none. False for lack of memory. */
bool allowances_configure(struct allowances *list, const struct host_policy *policy, nanos now);

/* These do to each allowance what allowance.h says. The verdict is that of the first that holds. */
struct verdict allowances_check(const struct allowances *list, const struct call *call, nanos now);
void allowances_set_max_pause(struct allowances *list, nanos max_pause, nanos now);
bool allowances_tell(struct allowances *list, enum call_event event, struct call *call,
                     const struct answer *answer, nanos now);
nanos allowances_whole_at(const struct allowances *list);
size_t allowances_show(const struct allowances *list, struct quota_snapshot into[MOST_SHOWN],
                       nanos now);
json_t *allowances_save(const struct allowances *list, nanos shift);
void allowances_merge(struct allowances *list, json_t *saved, const struct provenance *from);

/* When its pause ends; 0 if it has had none. */
nanos allowances_resume_at(const struct allowances *list);

/* The kinds that records hold, and what only one of them can do. */
extern const struct allowance_kind rate_kind, quota_kind, pause_kind, announced_kind;

/* What is owed is a number of starts, which another rate earns in another time. */
void rate_set(struct allowance *allowance, nanos interval, unsigned burst, nanos now);

/* The starts so far count against the new quotas too. */
void quota_set(struct allowance *allowance, const struct quotas *quotas);

/* Returns whether the pause begins with this, rather than going on. */
bool pause_until(struct allowance *allowance, nanos until, nanos now);

/* For a refusal that names no wait: 0.25 s, doubled while the first call afterwards is refused too.
 * 0 for a call that started before the last pause ended, which brings no news. */
nanos pause_guess(struct allowance *allowance, const struct call *call, nanos longest);

/* Whether an answer speaks of other quotas than these, for all that they look alike. */
bool announced_is_not(const struct allowance *allowance, const struct call *call,
                      const struct answer *answer, nanos now);

/* Takes in what an answer announces. Returns for how long that newly spends a window, or 0. */
nanos announced_hear(struct allowance *allowance, const struct call *call,
                     const struct answer *answer, nanos now);
