#include "dispatch/gate.h"

#include <utlist.h>

unsigned gate_own_limit(const struct gate *gate)
{
    return gate->adaptive.limit ? gate->adaptive.limit : gate->max_requests;
}

unsigned gate_limit(const struct gate *gate)
{
    return gate->share ? MIN(gate_own_limit(gate), share_limit(gate->share)) : gate_own_limit(gate);
}

struct verdict gate_verdict(const struct gate *gate, nanos now)
{
    if (gate->paused)
        return (struct verdict){HOLD_PAUSED, NEVER};
    /* A gate's own allowances treat all calls alike. */
    static const struct call any;
    struct verdict verdict =
        gate->allowances.first ? allowances_check(&gate->allowances, &any, now) : NO_HOLD;
    if (verdict.hold == HOLD_BACK_OFF || gate->running < gate_own_limit(gate))
        return verdict;
    return (struct verdict){
        gate->running >= gate->max_requests ? HOLD_HOST_LIMIT : HOLD_ADAPTIVE_LIMIT, NEVER};
}

nanos gate_free_at(const struct gate *gate)
{
    nanos own = allowances_whole_at(&gate->allowances);
    return MAX(own, gate->credentials ? gate->credentials_whole_at : 0);
}

void gate_set_limit(struct gate *gate, unsigned limit)
{
    gate->max_requests = limit;
    gate->adaptive.limit = MIN(gate->adaptive.limit, limit);
}

static bool set_share(struct gate *gate, const struct host_policy *policy,
                      const struct fleet_status *fleet)
{
    if (!policy->shared || !fleet) {
        allowances_remove(&gate->allowances, &share_kind);
        gate->share = NULL;
        return true;
    }
    struct share *share = gate->share =
        (struct share *)allowances_get(&gate->allowances, &share_kind);
    if (!share)
        return false;
    share->fleet = fleet;
    share->running = &gate->running;
    share->max_requests = &gate->max_requests;
    share->interval = policy->per == PER_HOST ? policy->interval : 0;
    share->burst = MAX(1, policy->burst);
    return true;
}

bool gate_configure(struct gate *gate, const struct host_policy *policy,
                    const struct fleet_status *fleet, nanos now)
{
    gate->interval = policy->interval;
    gate->max_pause = policy->max_pause;
    allowances_set_max_pause(&gate->allowances, gate->max_pause, now);
    gate->follows_announced = policy->announced;
    gate->adapts = policy->adaptive;
    if (!gate->adapts)
        gate->adaptive = (struct adaptive){0};
    gate_set_limit(gate, policy->max_requests);

    free(gate->per_credential);
    gate->per_credential = policy->per == PER_CREDENTIAL ? malloc(sizeof *policy) : NULL;
    if (gate->per_credential)
        *gate->per_credential = *policy;
    return set_share(gate, policy, fleet) &&
           allowances_configure(&gate->allowances, gate->per_credential ? NULL : policy, now);
}

void gate_join(struct gate *gate, struct call *call)
{
    struct line *line = &gate->lines[call->rank];
    call->place =
        line->calls && line->calls->prev->serial > call->serial ? PLACE_STRAYS : PLACE_LINE;
    if (call->place == PLACE_LINE)
        DL_APPEND(line->calls, call);
    else
        heap_add(&line->strays, &call->node, call->serial);
    gate->waiting++;
    ranking_mark(&gate->ranking, call->rank, true);
}

void gate_leave(struct gate *gate, struct call *call)
{
    struct line *line = &gate->lines[call->rank];
    if (call->place == PLACE_LINE)
        DL_DELETE(line->calls, call);
    else
        heap_remove(&line->strays, &call->node);
    call->place = PLACE_NONE;
    gate->waiting--;
    ranking_mark(&gate->ranking, call->rank, line->calls || line->strays.least);
}

struct call *gate_first(const struct gate *gate, unsigned rank)
{
    const struct line *line = &gate->lines[rank];
    if (line->calls && line->calls->serial < heap_least_key(&line->strays))
        return line->calls;
    return CONTAINER_OF(line->strays.least, struct call, node);
}

static int64_t first_serial(const void *gate, unsigned rank)
{
    return gate_first(gate, rank)->serial;
}

struct choice gate_choose(const struct gate *gate)
{
    /* Within a priority, calls at the front are not overtaking: their place is earned. */
    struct ranking contenders = gate->ranking;
    contenders.occupied &= ~((contenders.occupied & FRONT_RANKS) >> 1);
    return ranking_choose(&contenders, gate, first_serial);
}

void gate_start(struct gate *gate, struct call *call)
{
    call->released_before = gate->released;
    gate->running++;
    /* A tunnel's refusals cannot be seen, so tunnels alone must not begin the search. */
    if (gate->adapts && !gate->adaptive.limit && call->ask.kind == CALL_REQUEST)
        gate->adaptive.limit = gate->running;
}

void gate_release(struct gate *gate, struct call *call)
{
    call->is_leased = false;
    gate->released++;
    gate->running--;
}
