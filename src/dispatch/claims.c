#include "dispatch/claims.h"

#include "dispatch/promotion.h"
#include "dispatch/records.h"

bool dispatcher_take_changed(struct dispatcher *dispatcher, struct gate_name *name)
{
    if (!dispatcher->hosts.changed)
        return false;
    struct gate *gate = CONTAINER_OF(dispatcher->hosts.changed, struct gate, changed);
    gate_mark(&dispatcher->hosts.changed, &gate->changed, false);
    *name = (struct gate_name){.is_group = gate->is_group};
    memcpy(name->text, gate->name, strnlen(gate->name, sizeof name->text - 1));
    return true;
}

static struct gate *find_shared(struct dispatcher *dispatcher, const struct gate_name *name)
{
    struct gate *gate = hosts_find_gate(&dispatcher->hosts, name->text, name->is_group);
    return gate && gate->hosts && gate->share ? gate : NULL;
}

/* How many calls could start if the fleet let them. One that lacks only a global slot counts, or
 * other hosts would take every such slot while it asked. */
static unsigned usable_permits(const struct gate *gate, const struct totals *totals, nanos now)
{
    enum hold hold = gate_verdict(gate, now).hold;
    if (totals->paused || (hold != HOLD_NONE && hold != HOLD_RATE && hold != HOLD_FLEET_LIMIT &&
                           hold != HOLD_FLEET_SHARE && hold != HOLD_REDIS))
        return 0;
    unsigned in_use = MIN(totals->running - totals->unlimited, totals->max_requests - 1);
    return MIN(gate->waiting,
               MIN(gate_own_limit(gate) - gate->running, totals->max_requests - in_use));
}

struct claim dispatcher_claim(struct dispatcher *dispatcher, const struct gate_name *name)
{
    struct gate *gate = find_shared(dispatcher, name);
    if (!gate)
        return (struct claim){0};
    struct claim claim = share_claim(
        gate->share, usable_permits(gate, &dispatcher->totals, dispatcher->now), dispatcher->now);
    claim.queued = gate->waiting + gate->parked;
    claim.takes_turns = gate->per_credential || allowances_find(&gate->allowances, &quota_kind);
    claim.has_news = records_have_news(gate, NEWS_FOR_FLEET);
    dispatcher_place(dispatcher, gate);
    gate_mark(&dispatcher->hosts.changed, &gate->changed, false);
    dispatcher_advance(dispatcher);
    return claim;
}

json_t *dispatcher_publish(struct dispatcher *dispatcher, const struct gate_name *name, bool all,
                           nanos shift)
{
    struct gate *gate = find_shared(dispatcher, name);
    if (gate && all)
        records_repeat(gate, NEWS_FOR_FLEET, dispatcher->now);
    return gate && records_have_news(gate, NEWS_FOR_FLEET)
               ? records_take(gate, NEWS_FOR_FLEET, SIZE_MAX, shift)
               : NULL;
}

void dispatcher_merge(struct dispatcher *dispatcher, const struct gate_name *name, json_t *record,
                      struct provenance from)
{
    struct gate *gate = find_shared(dispatcher, name);
    from.now = dispatcher->now;
    if (gate)
        records_merge(dispatcher, gate, record, &from);
}

void dispatcher_grant(struct dispatcher *dispatcher, const struct gate_name *name,
                      const struct grant *grant)
{
    struct gate *gate = find_shared(dispatcher, name);
    if (!gate)
        return;
    share_grant(gate->share, grant, dispatcher->now);
    struct allowance *pause =
        grant->resume_at > dispatcher->now ? allowances_get(&gate->allowances, &pause_kind) : NULL;
    if (pause)
        pause_until(pause, grant->resume_at, dispatcher->now);
    dispatcher_reconsider(dispatcher, gate);
}
