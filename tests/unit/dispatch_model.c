#include "dispatch_model.h"

struct model model;

static const struct model_call *const calls_end = model.calls + COUNT_OF(model.calls);
static const struct model_gate *const gates_end = model.gates + COUNT_OF(model.gates);

static struct model_gate *gate_of(const struct model_call *call)
{
    return model.hosts[call->host].gate;
}

static bool needs_slot(const struct model_call *call)
{
    return !call->exempt && call->asked.kind != CALL_DIAL;
}

static bool is_in_line(const struct model_call *call)
{
    return call->state == CALL_QUEUED && !call->retry_at;
}

/* With `gate` NULL, at all gates. */
static unsigned count_slots(const struct model_gate *gate, bool only_probes)
{
    unsigned count = 0;
    for (struct model_call *call = model.calls; call < calls_end; call++)
        count += call->state == CALL_RUNNING && needs_slot(call) &&
                 (!gate || gate_of(call) == gate) && (call->probe || !only_probes);
    return count;
}

/* When the gate may next start a call, if nothing but time passes. */
static nanos opens_at(const struct model_gate *gate)
{
    if (gate->paused)
        return NEVER;
    if (gate->resume_at > model.now)
        return gate->resume_at;
    unsigned limit = gate->adaptive.limit ? gate->adaptive.limit : gate->policy.max_requests;
    if ((gate->on_trial && count_slots(gate, true)) || count_slots(gate, false) >= limit)
        return NEVER;
    if (!gate->policy.interval)
        return 0;
    return gate->paid_at - (gate->policy.burst - 1) * gate->policy.interval;
}

static bool may_start(const struct model_call *call)
{
    if (call->exempt || call->asked.under_way)
        return true;
    if (call->asked.kind != CALL_DIAL)
        return !model.paused && count_slots(NULL, false) < model.settings.max_requests &&
               opens_at(gate_of(call)) <= model.now;
    unsigned dialling = 0;
    for (struct model_call *other = model.calls; other < calls_end; other++)
        dialling += other->state == CALL_RUNNING && other->asked.kind == CALL_DIAL &&
                    !other->exempt && other->host == call->host;
    return dialling < MAX(model.settings.dial_window, gate_of(call)->policy.max_requests);
}

static void start(struct model_call *call)
{
    struct model_gate *gate = gate_of(call);
    call->state = CALL_RUNNING;
    call->order = ++model.last_order;
    call->probe = false;
    if (!needs_slot(call) || call->asked.under_way)
        return;
    if (gate->policy.interval)
        gate->paid_at = MAX(MAX(gate->paid_at, call->since), model.now - 5 * MILLISECOND) +
                        gate->policy.interval;
    if (gate->policy.adaptive && !gate->adaptive.limit && call->asked.kind == CALL_REQUEST)
        gate->adaptive.limit = count_slots(gate, false);
    gate->on_trial &= call->asked.kind != CALL_CONNECTION;
    call->probe = gate->on_trial;
}

struct contest {
    struct model_call *best, *oldest;
};

static void compete(struct contest *contest, struct model_call *call)
{
    const struct model_call *best = contest->best;
    if (!contest->oldest || call->order < contest->oldest->order)
        contest->oldest = call;
    if (!best || (call->asked.level != best->asked.level ? call->asked.level > best->asked.level
                  : call->at_front != best->at_front     ? call->at_front
                                                         : call->order < best->order))
        contest->best = call;
}

static struct model_call *winner(struct contest contest, unsigned *overtakes)
{
    if (contest.best != contest.oldest && ++*overtakes == 8) {
        *overtakes = 0;
        return contest.oldest;
    }
    return contest.best;
}

static bool waits_at(const struct model_call *call, const struct model_gate *gate)
{
    return is_in_line(call) && needs_slot(call) && gate_of(call) == gate;
}

static struct contest contest_at(const struct model_gate *gate)
{
    bool has_front[PRIORITY_LEVELS] = {0};
    for (struct model_call *call = model.calls; call < calls_end; call++)
        has_front[call->asked.level] |= waits_at(call, gate) && call->at_front;
    struct contest contest = {0};
    for (struct model_call *call = model.calls; call < calls_end; call++)
        if (waits_at(call, gate) && call->at_front == has_front[call->asked.level])
            compete(&contest, call);
    return contest;
}

static bool promote_one(void)
{
    struct contest among_gates = {0};
    for (struct model_gate *gate = model.gates; gate < gates_end; gate++) {
        unsigned overtakes = gate->overtakes;
        struct model_call *call = winner(contest_at(gate), &overtakes);
        if (call && may_start(call))
            compete(&among_gates, call);
    }
    struct model_call *call = winner(among_gates, &model.overtakes);
    if (!call)
        return false;
    start(winner(contest_at(gate_of(call)), &gate_of(call)->overtakes));
    model.promoted[model.promoted_count++] = (int)(call - model.calls);
    return true;
}

static struct model_call *oldest_where(bool (*matches)(const struct model_call *call))
{
    struct contest contest = {0};
    for (struct model_call *call = model.calls; call < calls_end; call++)
        if (matches(call))
            compete(&contest, call);
    return contest.oldest;
}

static bool is_due_retry(const struct model_call *call)
{
    return call->state == CALL_QUEUED && call->retry_at && call->retry_at <= model.now;
}

static bool can_go_without_slot(const struct model_call *call)
{
    return is_in_line(call) && !needs_slot(call) && may_start(call);
}

static void line_up(struct model_call *call)
{
    call->exempt = call->asked.unlimited || model.hosts[call->host].policy.unlimited;
    call->retry_at = 0;
    call->order = ++model.last_order;
}

void model_advance(void)
{
    for (struct model_call *call; (call = oldest_where(is_due_retry));)
        line_up(call);
    for (struct model_call *call; (call = oldest_where(can_go_without_slot));)
        start(call);
    while (promote_one())
        continue;
}

nanos model_deadline(void)
{
    nanos deadline = NEVER;
    for (struct model_call *call = model.calls; call < calls_end; call++) {
        if (call->state == CALL_QUEUED && call->retry_at)
            deadline = MIN(deadline, call->retry_at);
        if (is_in_line(call) && needs_slot(call) && opens_at(gate_of(call)) > model.now)
            deadline = MIN(deadline, opens_at(gate_of(call)));
    }
    return deadline;
}

static bool has_hosts(const struct model_gate *gate)
{
    bool found = false;
    for (int i = 0; i < MODEL_HOSTS; i++)
        found |= model.hosts[i].gate == gate;
    return found;
}

static nanos debt_at_rate(const struct model_gate *gate, nanos interval)
{
    if (gate->paid_at <= model.now || gate->policy.interval == interval)
        return gate->paid_at;
    double starts = (double)(gate->paid_at - model.now) / (double)gate->policy.interval;
    return model.now + (nanos)(starts * (double)interval);
}

static void attach(struct model_host *host)
{
    const char *group = host->policy.group;
    struct model_gate *gate = &model.gates[group ? MODEL_HOSTS + *group - '0' : host - model.hosts];
    if (!has_hosts(gate)) {
        gate->paid_at = debt_at_rate(gate, host->policy.interval);
        gate->policy = host->policy;
        gate->adaptive.limit = MIN(gate->adaptive.limit, gate->policy.max_requests);
        if (!gate->policy.adaptive)
            gate->adaptive = (struct adaptive){0};
    }
    host->gate = gate;
}

static struct model_gate *look_up(int number)
{
    for (struct model_gate *gate = model.gates; gate < gates_end; gate++)
        if (!has_hosts(gate) && MAX(gate->paid_at, gate->resume_at) <= model.now)
            *gate = (struct model_gate){0};
    struct model_host *host = &model.hosts[number];
    if (!host->gate) {
        attach(host);
        host->arrival = ++model.arrivals;
    }
    return host->gate;
}

static void reattach(struct model_host *host, const struct model_gate *former)
{
    attach(host);
    struct model_gate *gate = host->gate;
    gate->paused |= former->paused;
    gate->on_trial |= former->on_trial;
    gate->resume_at = MAX(gate->resume_at, former->resume_at);
    gate->paid_at = MAX(gate->paid_at, debt_at_rate(former, gate->policy.interval));
}

void model_reload(void)
{
    const struct model_gate *former[MODEL_HOSTS];
    for (int i = 0; i < MODEL_HOSTS; i++) {
        former[i] = model.hosts[i].gate;
        model.hosts[i].gate = NULL;
    }
    for (int arrival = 1; arrival <= model.arrivals; arrival++)
        for (int i = 0; i < MODEL_HOSTS; i++)
            if (model.hosts[i].arrival == arrival)
                reattach(&model.hosts[i], former[i]);
    for (struct model_gate *gate = model.gates; gate < gates_end; gate++)
        gate->paused &= has_hosts(gate);
    for (struct model_call *call = model.calls; call < calls_end; call++)
        if (is_in_line(call))
            call->exempt = model.hosts[call->host].policy.unlimited;
    model_advance();
}

enum submission model_submit(int number, const struct ask *asked, int host)
{
    look_up(host);
    model_advance();

    struct model_call *call = &model.calls[number];
    *call = (struct model_call){.asked = *asked, .host = host, .since = model.now};
    line_up(call);
    if (may_start(call)) {
        start(call);
        return call->exempt ? SUBMISSION_STARTED_UNLIMITED : SUBMISSION_STARTED;
    }
    unsigned queued = 0;
    for (struct model_call *other = model.calls; other < calls_end; other++)
        queued += other->state == CALL_QUEUED;
    if (!asked->may_wait || queued >= model.settings.max_queued)
        return SUBMISSION_QUEUE_FULL;
    call->state = CALL_QUEUED;
    return SUBMISSION_QUEUED;
}

static void judge(struct model_call *call, bool refused)
{
    struct model_gate *gate = gate_of(call);
    if (!refused && call->probe && model.now >= gate->resume_at)
        gate->on_trial = false;
    call->probe = false;
    if (!needs_slot(call) || !gate->adaptive.limit)
        return;
    if (refused)
        adaptive_refuse(&gate->adaptive, call->order, model.last_order);
    else if (call->asked.kind == CALL_REQUEST)
        adaptive_accept(&gate->adaptive, call->order, count_slots(gate, false),
                        gate->policy.max_requests);
}

void model_finish(int number, enum outcome outcome)
{
    struct model_call *call = &model.calls[number];
    if (call->state == CALL_RUNNING && call->asked.kind == CALL_TURN && outcome == OUTCOME_OK)
        judge(call, false);
    call->state = CALL_IDLE;
    model_advance();
}

void model_answered(int number, unsigned status, nanos retry_after)
{
    struct model_gate *gate = gate_of(&model.calls[number]);
    bool refused = status == 429 || status == 503;
    judge(&model.calls[number], refused);
    if (refused && retry_after > 0 && model.settings.max_pause > 0) {
        nanos until = model.now + MIN(retry_after, model.settings.max_pause);
        gate->resume_at = MAX(gate->resume_at, until);
        gate->on_trial = true;
    }
    model_advance();
}

void model_retry(int number, unsigned attempt)
{
    struct model_call *call = &model.calls[number];
    call->state = CALL_QUEUED;
    call->since = model.now;
    call->order = ++model.last_order;
    call->at_front = true;
    call->retry_at = gate_of(call)->resume_at;
    if (call->retry_at <= model.now)
        call->retry_at = model.now + (125 * MILLISECOND << attempt);
    model_advance();
}

void model_hurry(int number)
{
    struct model_call *call = &model.calls[number];
    if (!is_in_line(call) || !needs_slot(call) || call->at_front)
        return;
    call->at_front = true;
    line_up(call);
    model_advance();
}

void model_pause(int host)
{
    if (host < 0)
        model.paused = true;
    else
        look_up(host)->paused = true;
}

void model_resume(int host)
{
    if (host >= 0) {
        look_up(host)->paused = false;
    } else {
        model.paused = false;
        for (struct model_gate *gate = model.gates; gate < gates_end; gate++)
            gate->paused = false;
    }
    model_advance();
}

void model_set_limit(int host, unsigned limit)
{
    if (host < 0) {
        model.settings.max_requests = limit;
    } else {
        struct model_gate *gate = look_up(host);
        gate->policy.max_requests = limit;
        gate->adaptive.limit = MIN(gate->adaptive.limit, limit);
    }
    model_advance();
}
