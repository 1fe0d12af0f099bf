#include "dispatch/share.h"

unsigned share_limit(const struct share *share)
{
    unsigned limit = MIN(*share->max_requests, share->grant.limit ?: *share->max_requests);
    return share->fleet->state == FLEET_DEGRADED ? MAX(1, limit / share->fleet->members) : limit;
}

static bool has_permit(const struct share *share, nanos now)
{
    return share->fleet->state == FLEET_CONNECTED && share->grant.permits &&
           now < share->grant.expires_at;
}

static struct verdict check(const struct allowance *allowance, const struct call *call UNUSED,
                            nanos now)
{
    const struct share *share = (const struct share *)allowance;
    if (share->fleet->state == FLEET_CONNECTING)
        return (struct verdict){HOLD_REDIS, NEVER};
    if (share->fleet->state == FLEET_DEGRADED && *share->running >= share_limit(share))
        return (struct verdict){HOLD_FLEET_SHARE, NEVER};
    if (share->fleet->state == FLEET_CONNECTED && !has_permit(share, now) &&
        now >= share->grant.first_at)
        return (struct verdict){HOLD_FLEET_LIMIT, NEVER};
    return hold_until(HOLD_RATE, share->grant.first_at, now);
}

static bool start(struct allowance *allowance, struct call *call, nanos now)
{
    struct share *share = (struct share *)allowance;
    call->is_leased = share->fleet->state != FLEET_DEGRADED;
    if (call->is_leased) {
        share->grant.permits--;
        share->grant.first_at += share->grant.interval;
        share->is_stale |= now > share->granted_at;
    } else {
        nanos interval = MAX(share->interval, share->grant.interval);
        share->grant.first_at = now + span_of(share->fleet->members, interval);
    }
    return false;
}

const struct allowance_kind share_kind = {"share", sizeof(struct share), .check = check,
                                          .start = start};

bool share_has_lapsed(const struct share *share, const struct call *call, nanos now)
{
    return call->is_leased && (now >= share->grant.expires_at || call->since < share->leased_since);
}

struct claim share_claim(struct share *share, unsigned usable, nanos now)
{
    share->grant.permits = has_permit(share, now) ? MIN(share->grant.permits, usable) : 0;
    struct claim claim = {
        .held = *share->running + share->grant.permits,
        .wanted = share->grant.permits ? 0 : usable,
        .limit = *share->max_requests,
        .interval = share->interval,
        .burst = share->burst,
        .permits = share->grant.permits,
        .version = share->grant.version,
        .is_stale = share->is_stale,
    };
    share->is_stale = false;
    return claim;
}

void share_grant(struct share *share, const struct grant *grant, nanos now)
{
    struct grant former = share->grant;
    if (now >= former.expires_at) {
        former.permits = 0;
        share->leased_since = now;
    }
    share->grant = *grant;
    if (grant->permits) {
        share->granted_at = now;
    } else if (former.permits) {
        share->grant.permits = former.permits;
        share->grant.first_at = former.first_at;
    }
}
