#include "tunnel/keepalive.h"

#define HURRY_MARGIN (500 * MILLISECOND)
/* For so long after one client has asked again on a tunnel, others are expected to. */
#define REUSE_MEMORY (10 * SECOND)
/* A retiring tunnel tells its host's habits so more often than this. */
#define TRIAL_GAP (500 * MILLISECOND)
/* Origins give a new connection a minute for its first request. When that is about to cost many
 * requests, one of a hasty client is risked. */
#define STARVATION (45 * SECOND)
#define LONGEST_FIRST_TRIAL (60 * SECOND)

/* How long before the origin's limit a request must be hurried to get a slot in time: the queue
 * may stand still for as long as the last call here took, or as a rate has lately made it. */
static nanos margin(const struct keepalive *keepalive, const struct habits *habits,
                    nanos answered_at)
{
    nanos gap = MAX(answered_at - keepalive->admitted_at, habits->start_gap * MILLISECOND);
    return MIN(habits_idle_limit(habits) / 2, gap) + HURRY_MARGIN;
}

/* The request that follows a trial has no margin left, so a trial ends clear of the round numbers
 * that limits are set to. */
static nanos trial_length(nanos wait, nanos lead)
{
    nanos length = wait + 2 * lead;
    nanos round_limit = (length + lead) / SHORT_IDLE_LIMIT * SHORT_IDLE_LIMIT;
    return MAX(length, round_limit + IDLE_LIMIT_SLACK);
}

static bool may_retire(const struct keepalive *keepalive, const struct habits *habits,
                       nanos expected_wait, nanos now)
{
    if (habits->retiring_works == EVIDENCE_AGAINST)
        return false;
    bool is_only_one = habits->retired_at == 0 || now > habits->retired_at + TRIAL_GAP;
    if (keepalive->is_hasty)
        return is_only_one && !habits->closes_idle && expected_wait >= STARVATION;
    return is_only_one || (habits->closes_idle && habits->retiring_works == EVIDENCE_FOR);
}

void keepalive_answered(struct keepalive *keepalive, const struct habits *habits,
                        nanos expected_wait, nanos now)
{
    nanos limit = habits_idle_limit(habits);
    nanos lead = margin(keepalive, habits, now);
    bool may_ask_again =
        habits->reused_at > 0 && habits->reused_at > keepalive->asked_at - REUSE_MEMORY;
    if (!may_ask_again || expected_wait <= limit - lead ||
        !may_retire(keepalive, habits, expected_wait, now))
        return;
    nanos longest_trial = MAX(LONGEST_FIRST_TRIAL, 2 * limit);
    keepalive->state = KEEPALIVE_RETIRING;
    keepalive->patience = habits->closes_idle
                              ? limit + IDLE_LIMIT_SLACK
                              : trial_length(MIN(expected_wait, longest_trial), lead);
}

nanos keepalive_deadline(const struct keepalive *keepalive, const struct habits *habits,
                         nanos heard_at)
{
    if (keepalive->state == KEEPALIVE_AT_RISK)
        return heard_at + habits_idle_limit(habits) - margin(keepalive, habits, heard_at);
    if (keepalive->state != KEEPALIVE_RETIRING)
        return NEVER;
    /* A trial serves nobody once calls have stopped coming out of the queue. */
    nanos standstill =
        MAX(SHORT_IDLE_LIMIT + IDLE_LIMIT_SLACK, 2 * (heard_at - keepalive->admitted_at));
    nanos useful_until =
        habits->closes_idle ? NEVER : MAX(heard_at, habits->admitted_at) + standstill;
    return MIN(heard_at + keepalive->patience, useful_until);
}
