#include "dispatch/gate.h"

unsigned share_limit(const struct gate *gate)
{
    const struct share *share = &gate->share;
    unsigned limit = MIN(gate->max_requests, share->grant.limit ?: gate->max_requests);
    return share->fleet->state == FLEET_DEGRADED ? MAX(1, limit / share->fleet->members) : limit;
}

static bool has_permit(const struct share *share, nanos now)
{
    return share->fleet->state == FLEET_CONNECTED && share->grant.permits &&
           now < share->grant.expires_at;
}

struct verdict share_verdict(const struct gate *gate, nanos now)
{
    const struct share *share = &gate->share;
    if (share->fleet->state == FLEET_CONNECTING)
        return (struct verdict){HOLD_REDIS, NEVER};
    if (share->fleet->state == FLEET_DEGRADED && gate->running >= share_limit(gate))
        return (struct verdict){HOLD_FLEET_SHARE, NEVER};
    if (share->fleet->state == FLEET_CONNECTED && !has_permit(share, now))
        return (struct verdict){HOLD_FLEET_LIMIT, NEVER};
    if (now < share->grant.first_at)
        return (struct verdict){HOLD_RATE, share->grant.first_at};
    return (struct verdict){HOLD_NONE, NEVER};
}

void share_start(struct gate *gate, struct call *call, nanos now)
{
    struct share *share = &gate->share;
    call->is_leased = share->fleet->state != FLEET_DEGRADED;
    if (call->is_leased) {
        share->grant.permits--;
        share->grant.first_at += share->grant.interval;
        share->is_stale |= now > share->granted_at;
    } else {
        nanos interval = MAX(gate->interval, share->grant.interval);
        share->grant.first_at = now + span_of(share->fleet->members, interval);
    }
}

bool share_has_lapsed(const struct gate *gate, const struct call *call, nanos now)
{
    const struct share *share = &gate->share;
    return call->is_leased && share->fleet &&
           (now >= share->grant.expires_at || call->since < share->leased_since);
}

/* How many calls could start if the fleet let them. One that lacks only a global slot counts, or
 * other hosts would take every such slot while it asked. */
static unsigned usable_permits(const struct gate *gate, const struct totals *totals, nanos now)
{
    if (totals->paused || gate->paused || now < gate->resume_at)
        return 0;
    unsigned limit = gate_own_limit(gate);
    unsigned room = limit - MIN(limit, gate->running);
    if (gate->on_trial)
        room = MIN(room, gate->probes ? 0 : 1);
    unsigned in_use = MIN(totals->running - totals->unlimited, totals->max_requests - 1);
    return MIN(gate->waiting, MIN(room, totals->max_requests - in_use));
}

struct claim share_claim(struct gate *gate, const struct totals *totals, nanos now)
{
    struct share *share = &gate->share;
    unsigned usable = usable_permits(gate, totals, now);
    share->grant.permits = has_permit(share, now) ? MIN(share->grant.permits, usable) : 0;
    struct claim claim = {
        .held = gate->running + share->grant.permits,
        .wanted = share->grant.permits ? 0 : usable,
        .queued = gate->waiting,
        .limit = gate->max_requests,
        .interval = gate->interval,
        .burst = gate->burst,
        .resume_at = share->own_resume_at > now ? share->own_resume_at : 0,
        .on_trial = gate->on_trial,
        .is_stale = share->is_stale,
    };
    share->is_stale = false;
    return claim;
}

void share_grant(struct gate *gate, const struct grant *grant, nanos now)
{
    struct share *share = &gate->share;
    struct grant former = share->grant;
    if (now >= former.expires_at) {
        former.permits = 0;
        share->leased_since = now;
    }
    share->grant = *grant;
    if (grant->permits) {
        share->granted_at = now;
        gate->on_trial |= grant->is_probe;
    } else {
        share->grant.permits = former.permits;
        share->grant.first_at = former.first_at;
    }
    gate->resume_at = MAX(gate->resume_at, grant->resume_at);
    if (grant->probe_passed && now >= gate->resume_at)
        gate->on_trial = false;
}
