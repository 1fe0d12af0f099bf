#include "dispatch_model.h"

#include "dispatch/allowances.h"

struct model model;

static const struct model_call *const calls_end = model.calls + COUNT_OF(model.calls);
static const struct model_gate *const gates_end = model.gates + COUNT_OF(model.gates);

static struct model_gate *gate_of(const struct model_call *call)
{
    return model.hosts[call->host].gate;
}

static bool needs_slot(const struct model_call *call)
{
    return !call->exempt && call->call.ask.kind != CALL_DIAL;
}

static bool is_in_line(const struct model_call *call)
{
    return call->state == CALL_QUEUED && !call->retry_at;
}

/* With `gate` NULL, at all gates. */
static unsigned count_slots(const struct model_gate *gate)
{
    unsigned count = 0;
    for (struct model_call *call = model.calls; call < calls_end; call++)
        count +=
            call->state == CALL_RUNNING && needs_slot(call) && (!gate || gate_of(call) == gate);
    return count;
}

static struct model_credential *credential_of(const struct model_call *call)
{
    return &gate_of(call)->credentials[call->call.ask.credential];
}

static bool holds_call(const struct allowances *list, const struct model_call *call)
{
    return allowances_check(list, &call->call, model.now).hold != HOLD_NONE;
}

static bool is_held_by_its_own(const struct model_call *call)
{
    return holds_call(&credential_of(call)->own, call) ||
           (call->call.ask.route && holds_call(&credential_of(call)->bucket, call));
}

static bool is_open(const struct model_call *call)
{
    const struct model_gate *gate = gate_of(call);
    unsigned limit = gate->adaptive.limit ? gate->adaptive.limit : gate->policy.max_requests;
    return !gate->paused && count_slots(gate) < limit && !holds_call(&gate->allowances, call) &&
           !is_held_by_its_own(call);
}

static bool may_start(const struct model_call *call)
{
    if (call->exempt || call->call.ask.if_full == IF_FULL_GO_ON)
        return true;
    if (call->call.ask.kind != CALL_DIAL)
        return !model.paused && count_slots(NULL) < model.settings.max_requests && is_open(call);
    unsigned dialling = 0;
    for (struct model_call *other = model.calls; other < calls_end; other++)
        dialling += other->state == CALL_RUNNING && other->call.ask.kind == CALL_DIAL &&
                    !other->exempt && other->host == call->host;
    return dialling < MAX(model.settings.dial_window, gate_of(call)->policy.max_requests);
}

static void start(struct model_call *call)
{
    struct model_gate *gate = gate_of(call);
    call->state = CALL_RUNNING;
    call->call.serial = ++model.last_order;
    call->drawn = needs_slot(call) && call->call.ask.if_full != IF_FULL_GO_ON;
    call->in_bucket = call->drawn && call->call.ask.route && credential_of(call)->bucket.first;
    if (call->drawn) {
        allowances_tell(&gate->allowances, CALL_STARTS, &call->call, NULL, model.now);
        allowances_tell(&credential_of(call)->own, CALL_STARTS, &call->call, NULL, model.now);
    }
    if (call->in_bucket)
        allowances_tell(&credential_of(call)->bucket, CALL_STARTS, &call->call, NULL, model.now);
    if (call->drawn && gate->policy.adaptive && !gate->adaptive.limit &&
        call->call.ask.kind == CALL_REQUEST)
        gate->adaptive.limit = count_slots(gate);
    call->call.since = model.now;
}

static void end(struct model_call *call, const struct answer *answer)
{
    if (call->drawn) {
        allowances_tell(&gate_of(call)->allowances, CALL_ENDS, &call->call, answer, model.now);
        allowances_tell(&credential_of(call)->own, CALL_ENDS, &call->call, answer, model.now);
    }
    if (call->in_bucket)
        allowances_tell(&credential_of(call)->bucket, CALL_ENDS, &call->call, answer, model.now);
    call->drawn = call->in_bucket = false;
}

struct contest {
    struct model_call *best, *oldest;
};

static void compete(struct contest *contest, struct model_call *call)
{
    const struct model_call *best = contest->best;
    if (!contest->oldest || call->call.serial < contest->oldest->call.serial)
        contest->oldest = call;
    if (!best ||
        (call->call.ask.level != best->call.ask.level ? call->call.ask.level > best->call.ask.level
         : call->at_front != best->at_front           ? call->at_front
                                                      : call->call.serial < best->call.serial))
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
    return is_in_line(call) && needs_slot(call) && gate_of(call) == gate &&
           !is_held_by_its_own(call);
}

static struct contest contest_at(const struct model_gate *gate)
{
    bool has_front[PRIORITY_LEVELS] = {0};
    for (struct model_call *call = model.calls; call < calls_end; call++)
        has_front[call->call.ask.level] |= waits_at(call, gate) && call->at_front;
    struct contest contest = {0};
    for (struct model_call *call = model.calls; call < calls_end; call++)
        if (waits_at(call, gate) && call->at_front == has_front[call->call.ask.level])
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
    call->exempt = call->call.ask.unlimited || model.hosts[call->host].policy.unlimited;
    call->retry_at = 0;
    call->call.serial = ++model.last_order;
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

static bool has_hosts(const struct model_gate *gate)
{
    bool found = false;
    for (int i = 0; i < MODEL_HOSTS; i++)
        found |= model.hosts[i].gate == gate;
    return found;
}

static void attach(struct model_host *host)
{
    const char *group = host->policy.group;
    struct model_gate *gate = &model.gates[group ? MODEL_HOSTS + *group - '0' : host - model.hosts];
    if (!has_hosts(gate)) {
        bool is_hosts = host->policy.per == PER_HOST;
        allowances_configure(&gate->allowances, is_hosts ? &host->policy : NULL, model.now);
        for (int i = 0; i < MODEL_CREDENTIALS; i++) {
            struct model_credential *credential = &gate->credentials[i];
            allowances_configure(&credential->own, is_hosts ? NULL : &host->policy, model.now);
            allowances_set_max_pause(&credential->own, host->policy.max_pause, model.now);
            allowances_set_max_pause(&credential->bucket, host->policy.max_pause, model.now);
        }
        allowances_set_max_pause(&gate->allowances, host->policy.max_pause, model.now);
        gate->policy = host->policy;
        gate->adaptive.limit = MIN(gate->adaptive.limit, gate->policy.max_requests);
        if (!gate->policy.adaptive)
            gate->adaptive = (struct adaptive){0};
    }
    host->gate = gate;
}

static void forget(struct model_gate *gate)
{
    allowances_clear(&gate->allowances);
    for (int i = 0; i < MODEL_CREDENTIALS; i++) {
        allowances_clear(&gate->credentials[i].own);
        allowances_clear(&gate->credentials[i].bucket);
    }
    *gate = (struct model_gate){0};
}

void model_free(void)
{
    for (struct model_gate *gate = model.gates; gate < gates_end; gate++)
        forget(gate);
}

static struct model_gate *look_up(int number)
{
    for (struct model_gate *gate = model.gates; gate < gates_end; gate++)
        if (!has_hosts(gate) && allowances_whole_at(&gate->allowances) <= model.now)
            forget(gate);
    struct model_host *host = &model.hosts[number];
    if (!host->gate) {
        attach(host);
        host->arrival = ++model.arrivals;
    }
    return host->gate;
}

/* The test moves hosts to other gates only where there are no credentials. */
static void reattach(struct model_host *host, struct model_gate *former)
{
    attach(host);
    struct model_gate *gate = host->gate;
    if (gate == former)
        return;
    host->gate = former;
    for (struct model_call *call = model.calls; call < calls_end; call++)
        if (call->state == CALL_RUNNING && call->host == host - model.hosts)
            end(call, NULL);
    host->gate = gate;
    gate->paused |= former->paused;
    if (allowances_whole_at(&former->allowances) <= model.now)
        return;
    json_t *owed = allowances_save(&former->allowances, 0);
    allowances_merge(&gate->allowances, owed, &(struct provenance){.now = model.now});
    allowances_configure(&gate->allowances, &gate->policy, model.now);
    allowances_set_max_pause(&gate->allowances, gate->policy.max_pause, model.now);
    json_decref(owed);
}

void model_reload(void)
{
    struct model_gate *former[MODEL_HOSTS];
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
    *call = (struct model_call){.call = {.ask = *asked, .since = model.now}, .host = host};
    line_up(call);
    if (may_start(call)) {
        start(call);
        return call->exempt ? SUBMISSION_STARTED_UNLIMITED : SUBMISSION_STARTED;
    }
    unsigned queued = 0;
    for (struct model_call *other = model.calls; other < calls_end; other++)
        queued += other->state == CALL_QUEUED;
    if (asked->if_full == IF_FULL_REFUSE || queued >= model.settings.max_queued)
        return SUBMISSION_QUEUE_FULL;
    call->state = CALL_QUEUED;
    return SUBMISSION_QUEUED;
}

void model_finish(int number, enum outcome outcome)
{
    struct model_call *call = &model.calls[number];
    end(call,
        call->call.ask.kind == CALL_TURN && outcome == OUTCOME_OK ? &(struct answer){0} : NULL);
    call->state = CALL_IDLE;
    model_advance();
}

static void hear(struct model_call *call, const struct answer *answer)
{
    struct allowances *bucket = &credential_of(call)->bucket;
    bool is_new = !bucket->first;
    struct allowance *announced = allowances_get(bucket, &announced_kind);
    allowances_set_max_pause(bucket, gate_of(call)->policy.max_pause, model.now);
    for (struct model_call *other = model.calls; is_new && other < calls_end; other++) {
        if (other->drawn && other->call.ask.route && other->host == call->host &&
            credential_of(other) == credential_of(call)) {
            other->in_bucket = true;
            allowances_tell(bucket, CALL_STARTS, &other->call, NULL, model.now);
        }
    }
    announced_hear(announced, &call->call, answer, model.now);
}

static void back_off(struct model_call *call, const struct answer *answer)
{
    struct model_gate *gate = gate_of(call);
    uint64_t credential = call->call.ask.credential;
    bool is_spent = answer->count && answer->announced[0].left < 1;
    bool is_second =
        model.now < gate->last_pause_ends && gate->last_paused != credential && !is_spent;
    bool is_own =
        !*answer->bucket && (is_spent || (answer->status == 429 && credential && !is_second));
    struct allowances *list = *answer->bucket ? &credential_of(call)->bucket
                              : is_own        ? &credential_of(call)->own
                                              : &gate->allowances;
    struct allowance *pause = allowances_get(list, &pause_kind);
    nanos length = answer->wait ? MIN(answer->wait, gate->policy.max_pause)
                                : pause_guess(pause, &call->call, gate->policy.max_pause);
    call->paused = true;
    if (length)
        pause_until(pause, model.now + length, model.now);
    if (length && is_own) {
        gate->last_paused = credential;
        gate->last_pause_ends = model.now + length;
    }
}

void model_answered(int number, const struct answer *answer)
{
    struct model_call *call = &model.calls[number];
    struct model_gate *gate = gate_of(call);
    if (needs_slot(call) && gate->adaptive.limit && answer->is_refusal)
        adaptive_refuse(&gate->adaptive, call->call.serial, model.last_order);
    else if (needs_slot(call) && gate->adaptive.limit)
        adaptive_accept(&gate->adaptive, call->call.serial, count_slots(gate),
                        gate->policy.max_requests);
    end(call, answer);
    if (answer->count || (answer->status == 200 && credential_of(call)->bucket.first))
        hear(call, answer);
    if (answer->is_refusal && gate->policy.max_pause &&
        (answer->wait || (answer->status == 429 && !gate->policy.adaptive)))
        back_off(call, answer);
    model_advance();
}

void model_retry(int number, unsigned attempt)
{
    struct model_call *call = &model.calls[number];
    end(call, NULL);
    call->state = CALL_QUEUED;
    call->call.since = model.now;
    call->call.serial = ++model.last_order;
    call->at_front = true;
    call->retry_at = model.now + (call->paused ? 0 : 125 * MILLISECOND << attempt);
    call->paused = false;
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
