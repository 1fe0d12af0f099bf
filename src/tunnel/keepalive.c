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
    bool may_ask_again =
        habits->reused_at > 0 && habits->reused_at > keepalive->asked_at - REUSE_MEMORY;
    if (may_ask_again && expected_wait > safe_wait(keepalive, habits, now)) {
        keepalive->state = KEEPALIVE_RETIRING;
        keepalive->idle_limit = habits_idle_limit(habits);
    }
}

nanos keepalive_deadline(const struct keepalive *keepalive, const struct habits *habits,
                         nanos heard_at)
{
    if (keepalive->state == KEEPALIVE_AT_RISK)
        return heard_at + safe_wait(keepalive, habits, heard_at);
    if (keepalive->state == KEEPALIVE_CALM)
        return NEVER;
    /* Another tunnel may have found the origin more patient. */
    nanos patience = keepalive->idle_limit + IDLE_LIMIT_SLACK;
    return habits_idle_limit(habits) > patience ? 0 : heard_at + patience;
}
