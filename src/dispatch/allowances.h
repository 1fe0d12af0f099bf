/* A list of allowances, with at most one of each kind. It is empty if `first` is NULL. */
#pragma once

#include "dispatch/allowance.h"

struct allowances {
    struct allowance *first;
};

enum {
    MOST_SHOWN = MOST_QUOTAS + MOST_ANNOUNCED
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
bool allowances_start(struct allowances *list, struct call *call, nanos now);
bool allowances_send(struct allowances *list, const struct call *call, nanos now);
bool allowances_end(struct allowances *list, const struct call *call, const struct answer *answer,
                    nanos now);
nanos allowances_whole_at(const struct allowances *list);
size_t allowances_show(const struct allowances *list, struct quota_snapshot into[MOST_SHOWN],
                       nanos now);
json_t *allowances_save(const struct allowances *list, nanos shift);
void allowances_merge(struct allowances *list, json_t *saved, const struct provenance *from);

/* When its pause ends; 0 if it has had none. */
nanos allowances_resume_at(const struct allowances *list);
