#include "tunnel/keepalive.h"

#define HURRY_MARGIN (500 * MILLISECOND)
/* For so long after one client has asked again on a tunnel, others are expected to. */
#define REUSE_MEMORY (10 * SECOND)

/* How long the next request may wait in line and still get a slot before the origin closes, if
 * other calls take as long as the last one here. */
static nanos safe_wait(const struct keepalive *keepalive, const struct habits *habits,
                       nanos answered_at)
{
    nanos limit = habits_idle_limit(habits);
    return MAX(limit / 2, limit - (answered_at - keepalive->admitted_at)) - HURRY_MARGIN;
}

void keepalive_answered(struct keepalive *keepalive, const struct habits *habits,
                        nanos expected_wait, nanos now)
{
    nanos wait = safe_wait(keepalive, habits, now);
    bool may_ask_again =
        habits->reused_at > 0 && habits->reused_at > keepalive->asked_at - REUSE_MEMORY;
    if (!may_ask_again || expected_wait <= wait || habits->retiring_works == EVIDENCE_AGAINST)
        return;
    keepalive->idle_limit = habits_idle_limit(habits);
    nanos trial_ends_at = habits->retired_at + keepalive->idle_limit;
    if (habits->retiring_works == EVIDENCE_FOR || !habits->retired_at ||
        now > trial_ends_at + IDLE_LIMIT_SLACK)
        keepalive->state = KEEPALIVE_RETIRING;
    else if (now + wait > trial_ends_at)
        keepalive->state = KEEPALIVE_FOLLOWING;
}

nanos keepalive_deadline(const struct keepalive *keepalive, const struct habits *habits,
                         nanos heard_at)
{
    if (keepalive->state == KEEPALIVE_CALM || keepalive->state == KEEPALIVE_RETIRED)
        return NEVER;
    nanos safe_until = heard_at + safe_wait(keepalive, habits, heard_at);
    if (keepalive->state == KEEPALIVE_AT_RISK)
        return safe_until;
    /* Another tunnel may have found the origin more patient, or the clients hasty. */
    nanos patience = keepalive->idle_limit + IDLE_LIMIT_SLACK;
    if (habits_idle_limit(habits) > patience || habits->retiring_works == EVIDENCE_AGAINST)
        return 0;
    bool is_unsure = keepalive->state == KEEPALIVE_FOLLOWING && !habits->retiring_works;
    return is_unsure ? safe_until : heard_at + patience;
}
