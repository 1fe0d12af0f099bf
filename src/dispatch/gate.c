#include "dispatch/gate.h"

#include <utlist.h>

/* Timers fire late. A start up to this late does not push back the next, or a high rate could
 * never be reached. */
#define CATCH_UP (5 * MILLISECOND)

static nanos next_start_at(const struct gate *gate)
{
    return gate->paid_at - span_of(gate->burst - 1, gate->interval);
}

unsigned gate_own_limit(const struct gate *gate)
{
    return gate->adaptive.limit ? gate->adaptive.limit : gate->max_requests;
}

unsigned gate_limit(const struct gate *gate)
{
    return gate->share.fleet ? MIN(gate_own_limit(gate), share_limit(gate)) : gate_own_limit(gate);
}

struct verdict gate_verdict(const struct gate *gate, nanos now)
{
    if (gate->paused)
        return (struct verdict){HOLD_PAUSED, NEVER};
    if (now < gate->resume_at)
        return (struct verdict){HOLD_BACK_OFF, gate->resume_at};
    if (gate->on_trial && gate->probes)
        return (struct verdict){HOLD_PROBE, NEVER};
    if (gate->running >= gate->max_requests)
        return (struct verdict){HOLD_HOST_LIMIT, NEVER};
    if (gate->running >= gate_own_limit(gate))
        return (struct verdict){HOLD_ADAPTIVE_LIMIT, NEVER};
    if (gate->interval && now < next_start_at(gate))
        return (struct verdict){HOLD_RATE, next_start_at(gate)};
    return gate->share.fleet ? share_verdict(gate, now) : (struct verdict){HOLD_NONE, NEVER};
}

nanos gate_free_at(const struct gate *gate)
{
    return MAX(gate->paid_at, gate->resume_at);
}

/* What `from` owes is a number of starts, which another rate earns in another time. */
static nanos paid_at_with(const struct gate *from, nanos interval, nanos now)
{
    if (from->paid_at <= now || from->interval == interval)
        return from->paid_at;
    return now + span_of((double)(from->paid_at - now) / (double)from->interval, interval);
}

void gate_set_limit(struct gate *gate, unsigned limit)
{
    gate->max_requests = limit;
    gate->adaptive.limit = MIN(gate->adaptive.limit, limit);
}

void gate_configure(struct gate *gate, const struct host_policy *policy, nanos now)
{
    gate->paid_at = paid_at_with(gate, policy->interval, now);
    gate->interval = policy->interval;
    gate->burst = MAX(1, policy->burst);
    gate->adapts = policy->adaptive;
    if (!gate->adapts)
        gate->adaptive = (struct adaptive){0};
    gate_set_limit(gate, policy->max_requests);
}

void gate_inherit(struct gate *gate, const struct gate *former, nanos now)
{
    gate->paused |= former->paused;
    gate->paid_at = MAX(gate->paid_at, paid_at_with(former, gate->interval, now));
    gate->resume_at = MAX(gate->resume_at, former->resume_at);
    gate->on_trial |= former->on_trial;
}

void gate_join(struct gate *gate, struct call *call)
{
    DL_APPEND(gate->lines[call->rank], call);
    gate->waiting++;
    ranking_mark(&gate->ranking, call->rank, true);
}

void gate_leave(struct gate *gate, struct call *call)
{
    DL_DELETE(gate->lines[call->rank], call);
    gate->waiting--;
    ranking_mark(&gate->ranking, call->rank, gate->lines[call->rank] != NULL);
}

struct call *gate_empty_lines(struct gate *gate)
{
    struct call *calls = NULL;
    for (unsigned rank = 0; rank < RANKS; rank++) {
        DL_CONCAT(calls, gate->lines[rank]);
        gate->lines[rank] = NULL;
    }
    gate->waiting = 0;
    gate->ranking.occupied = 0;
    return calls;
}

static int64_t first_serial(const void *gate, unsigned rank)
{
    return ((const struct gate *)gate)->lines[rank]->serial;
}

struct choice gate_choose(const struct gate *gate)
{
    /* Within a priority, calls at the front are not overtaking: their place is earned. */
    struct ranking contenders = gate->ranking;
    contenders.occupied &= ~((contenders.occupied & FRONT_RANKS) >> 1);
    return ranking_choose(&contenders, gate, first_serial);
}

void gate_start(struct gate *gate, struct call *call, nanos now)
{
    gate->running++;
    if (call->is_resumed)
        return;
    if (gate->interval)
        gate->paid_at = MAX(gate->paid_at, MAX(call->since, now - CATCH_UP)) + gate->interval;
    if (gate->share.fleet)
        share_start(gate, call, now);

    /* A tunnel's refusals cannot be seen, so tunnels alone must not begin the search. */
    if (gate->adapts && !gate->adaptive.limit && call->ask.kind == CALL_REQUEST)
        gate->adaptive.limit = gate->running;

    /* A whole tunnel may last for hours, and would tell nothing even then. */
    if (call->ask.kind == CALL_CONNECTION)
        gate->on_trial = false;
    call->is_probe = gate->on_trial;
    gate->probes += call->is_probe;
}

static void end_probe(struct gate *gate, struct call *call)
{
    gate->probes -= call->is_probe;
    call->is_probe = false;
}

void gate_release(struct gate *gate, struct call *call)
{
    end_probe(gate, call);
    call->is_leased = false;
    gate->running--;
}

void gate_accepted(struct gate *gate, struct call *call, nanos now)
{
    if (call->is_probe && now >= gate->resume_at)
        gate->on_trial = false;
    end_probe(gate, call);
    if (gate->adaptive.limit && call->ask.kind == CALL_REQUEST)
        adaptive_accept(&gate->adaptive, call->serial, gate->running, gate->max_requests);
}

void gate_refused(struct gate *gate, struct call *call, int64_t last_serial)
{
    end_probe(gate, call);
    if (gate->adaptive.limit)
        adaptive_refuse(&gate->adaptive, call->serial, last_serial);
}

void gate_back_off(struct gate *gate, nanos until)
{
    gate->resume_at = MAX(gate->resume_at, until);
    gate->share.own_resume_at = MAX(gate->share.own_resume_at, until);
    gate->on_trial = true;
}
