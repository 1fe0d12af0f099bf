#include "dispatch/promotion.h"

#include <assert.h>
#include <utlist.h>

const char *call_host(const struct call *call)
{
    return call->host->name;
}

/* `change` is 1 or -1. */
static void count_call(struct totals *totals, const struct call *call, int change)
{
    unsigned step = (unsigned)change;
    if (call->state == CALL_QUEUED) {
        totals->queued += step;
        call->host->queued += step;
    } else if (call->ask.kind == CALL_DIAL) {
        totals->dialling += step;
        call->host->dialling += call->is_exempt ? 0 : step;
    } else {
        totals->running += step;
        totals->unlimited += call->is_exempt ? step : 0;
        call->host->running += step;
        call->host->peak = MAX(call->host->peak, call->host->running);
    }
}

static struct call **calls_in_state(struct host *host, enum call_state state)
{
    return state == CALL_QUEUED ? &host->queued_calls : &host->running_calls;
}

static void set_state(struct dispatcher *dispatcher, struct call *call, enum call_state state)
{
    struct host *host = call->host;
    if (call->state != CALL_IDLE) {
        struct call **calls = calls_in_state(host, call->state);
        DL_DELETE2(*calls, call, host_prev, host_next);
        count_call(&dispatcher->totals, call, -1);
    }
    if (call->state == CALL_QUEUED)
        host->longest_wait = MAX(host->longest_wait, dispatcher->now - call->since);
    if (call->state == CALL_RUNNING && call_holds_slot(call))
        gate_release(host->gate, call);
    if (state == CALL_RUNNING && call_holds_slot(call))
        gate_start(host->gate, call, dispatcher->now);

    call->state = state;
    call->since = dispatcher->now;
    call->serial = ++dispatcher->last_serial;
    if (state != CALL_IDLE) {
        struct call **calls = calls_in_state(host, state);
        DL_APPEND2(*calls, call, host_prev, host_next);
        count_call(&dispatcher->totals, call, 1);
    }
}

void dispatcher_admit(struct dispatcher *dispatcher, struct call *call)
{
    set_state(dispatcher, call, CALL_RUNNING);
    DL_APPEND(dispatcher->admitted, call);
}

struct call *dispatcher_take_admitted(struct dispatcher *dispatcher)
{
    struct call *call = dispatcher->admitted;
    if (call)
        DL_DELETE(dispatcher->admitted, call);
    return call;
}

static void move_gate(struct dispatcher *dispatcher, struct gate *gate, struct heap *heap,
                      int64_t key)
{
    struct heap *former = gate->heap;
    if (heap == former && (!heap || key == gate->node.key))
        return;
    gate_move(gate, heap, key);
    if (former && former != &dispatcher->timed)
        ranking_mark(&dispatcher->ranking, (unsigned)(former - dispatcher->ready),
                     former->least != NULL);
}

void dispatcher_place(struct dispatcher *dispatcher, struct gate *gate)
{
    if (gate->share.fleet)
        hosts_mark_changed(&dispatcher->hosts, gate, true);
    struct verdict verdict = gate_verdict(gate, dispatcher->now);
    if (gate->waiting && verdict.hold == HOLD_NONE) {
        unsigned rank = gate_choose(gate).rank;
        move_gate(dispatcher, gate, &dispatcher->ready[rank], gate->lines[rank]->serial);
        ranking_mark(&dispatcher->ranking, rank, true);
    } else if (gate->waiting && verdict.until != NEVER) {
        move_gate(dispatcher, gate, &dispatcher->timed, verdict.until);
    } else {
        move_gate(dispatcher, gate, NULL, 0);
    }
}

/* The new serial keeps every line in order. */
static void line_up(struct dispatcher *dispatcher, struct call *call)
{
    struct host *host = call->host;
    call->serial = ++dispatcher->last_serial;
    call->is_exempt = call->ask.unlimited || host->unlimited;
    if (call->is_exempt) {
        call->place = PLACE_NONE;
        dispatcher_admit(dispatcher, call);
    } else {
        call->place = PLACE_LINE;
        gate_join(host->gate, call);
        dispatcher_place(dispatcher, host->gate);
    }
}

static int by_serial(const struct call *a, const struct call *b)
{
    return a->serial < b->serial ? -1 : 1;
}

void dispatcher_line_up(struct dispatcher *dispatcher, struct call *calls)
{
    DL_SORT(calls, by_serial);
    while (calls) {
        struct call *call = calls;
        DL_DELETE(calls, call);
        line_up(dispatcher, call);
    }
}

static void leave_place(struct dispatcher *dispatcher, struct call *call)
{
    if (call->place == PLACE_DELAY)
        heap_remove(&dispatcher->delayed, &call->delay);
    else if (call->place == PLACE_LINE)
        gate_leave(call->host->gate, call);
    call->place = PLACE_NONE;
}

static void line_up_due_retries(struct dispatcher *dispatcher)
{
    struct call *due = NULL;
    while (heap_least_key(&dispatcher->delayed) <= dispatcher->now) {
        struct call *call = CONTAINER_OF(dispatcher->delayed.least, struct call, delay);
        leave_place(dispatcher, call);
        DL_APPEND(due, call);
    }
    dispatcher_line_up(dispatcher, due);
}

static bool has_global_room(const struct totals *totals)
{
    return !totals->paused && totals->running - totals->unlimited < totals->max_requests;
}

static int64_t first_serial(const void *ready, unsigned rank)
{
    return ((const struct heap *)ready)[rank].least->key;
}

static void promote_next(struct dispatcher *dispatcher)
{
    struct choice among_gates =
        ranking_choose(&dispatcher->ranking, dispatcher->ready, first_serial);
    dispatcher->ranking.overtakes = among_gates.overtakes;
    struct gate *gate = CONTAINER_OF(dispatcher->ready[among_gates.rank].least, struct gate, node);

    struct choice among_lines = gate_choose(gate);
    gate->ranking.overtakes = among_lines.overtakes;
    struct call *call = gate->lines[among_lines.rank];

    leave_place(dispatcher, call);
    dispatcher_admit(dispatcher, call);
    dispatcher_place(dispatcher, gate);
}

nanos dispatcher_deadline(const struct dispatcher *dispatcher)
{
    return MIN(heap_least_key(&dispatcher->timed), heap_least_key(&dispatcher->delayed));
}

void dispatcher_advance(struct dispatcher *dispatcher)
{
    line_up_due_retries(dispatcher);
    while (heap_least_key(&dispatcher->timed) <= dispatcher->now)
        dispatcher_place(dispatcher, CONTAINER_OF(dispatcher->timed.least, struct gate, node));
    while (dispatcher->ranking.occupied && has_global_room(&dispatcher->totals))
        promote_next(dispatcher);
}

static bool has_slot(const struct dispatcher *dispatcher, const struct host *host)
{
    return has_global_room(&dispatcher->totals) &&
           gate_verdict(host->gate, dispatcher->now).hold == HOLD_NONE;
}

static void let_go(struct dispatcher *dispatcher, struct call *call, enum outcome outcome)
{
    struct host_history *history = &call->host->history;
    bool failed = outcomes[outcome].status != 0;
    call->gave_up =
        call->state == CALL_QUEUED && client_gave_up(outcome, dispatcher->now - call->since);
    history->finished +=
        call->ask.kind == CALL_DIAL ? failed || call->gave_up : !call->ask.under_way;
    history->errors += failed;
    history->gave_up += call->gave_up;
    if (failed) {
        history->last_error = outcome;
        history->last_error_at = dispatcher->now;
    }
    if (failed || call->gave_up)
        history->troubled_at = dispatcher->now;

    set_state(dispatcher, call, CALL_IDLE);
    hosts_put(&dispatcher->hosts, call->host, dispatcher->now);
    call->host = NULL;
}

enum submission dispatcher_receive(struct dispatcher *dispatcher, struct call *call, has_room *test)
{
    assert(!call_is_live(call) && call->ask.level < PRIORITY_LEVELS);
    if (dispatcher->closed)
        return SUBMISSION_CLOSED;
    struct host *host = hosts_get(&dispatcher->hosts, call->ask.host, dispatcher->now);
    if (!host)
        return hosts_are_full(&dispatcher->hosts) ? SUBMISSION_TOO_MANY_HOSTS
                                                  : SUBMISSION_NO_MEMORY;
    host->estimated |= call->ask.kind == CALL_TURN;
    dispatcher_advance(dispatcher); /* those whose time has come go first */

    call->host = host;
    call->since = dispatcher->now;
    call->refusals = 0;
    call->is_resumed = call->ask.under_way;
    call->is_exempt = call->ask.unlimited || host->unlimited;
    if (call->is_exempt || call->ask.under_way || test(dispatcher, host)) {
        set_state(dispatcher, call, CALL_RUNNING);
        dispatcher_place(dispatcher, host->gate); /* one under way may have passed others */
        return call->is_exempt ? SUBMISSION_STARTED_UNLIMITED : SUBMISSION_STARTED;
    }
    if (!call->ask.may_wait || dispatcher->totals.queued >= dispatcher->totals.max_queued) {
        let_go(dispatcher, call, call->ask.may_wait ? OUTCOME_QUEUE_FULL : OUTCOME_NO_DESCRIPTORS);
        return SUBMISSION_QUEUE_FULL;
    }
    set_state(dispatcher, call, CALL_QUEUED);
    return SUBMISSION_QUEUED;
}

enum submission dispatcher_submit(struct dispatcher *dispatcher, struct call *call)
{
    enum submission submission = dispatcher_receive(dispatcher, call, has_slot);
    if (submission == SUBMISSION_QUEUED) {
        call->rank = rank_of(call->ask.level, false);
        line_up(dispatcher, call);
    }
    return submission;
}

void dispatcher_reconsider(struct dispatcher *dispatcher, struct gate *gate)
{
    dispatcher_place(dispatcher, gate);
    dispatcher_advance(dispatcher);
}

void dispatcher_finish(struct dispatcher *dispatcher, struct call *call, enum outcome outcome)
{
    struct gate *gate = call->host->gate;
    if (call->state == CALL_QUEUED)
        leave_place(dispatcher, call);
    else if (call->ask.kind == CALL_TURN && outcome == OUTCOME_OK && call_holds_slot(call))
        gate_accepted(gate, call, dispatcher->now); /* as far as anyone will know */
    let_go(dispatcher, call, outcome);
    dispatcher->totals.idle_since = dispatcher->now;
    dispatcher_reconsider(dispatcher, gate);
}

void dispatcher_answered(struct dispatcher *dispatcher, struct call *call,
                         const struct answer *answer)
{
    assert(call->state == CALL_RUNNING);
    struct gate *gate = call->host->gate;
    if (answer->status == 429 || answer->status == 503) {
        call->refusals++;
        call->host->history.refusals++;
        call->host->history.troubled_at = dispatcher->now;
        if (call_holds_slot(call))
            gate_refused(gate, call, dispatcher->last_serial);
        nanos pause = MIN(answer->wait, dispatcher->max_pause);
        if (pause > 0)
            gate_back_off(gate, dispatcher->now + pause);
    } else if (call_holds_slot(call)) {
        gate_accepted(gate, call, dispatcher->now);
    }
    dispatcher_reconsider(dispatcher, gate);
}

/* Takes the call's slot back. At `due` it joins the head of its line. */
static void put_back(struct dispatcher *dispatcher, struct call *call, nanos due)
{
    assert(call->state == CALL_RUNNING);
    set_state(dispatcher, call, CALL_QUEUED);
    call->is_resumed = false;
    call->rank = rank_of(call->ask.level, true);
    call->place = PLACE_DELAY;
    heap_add(&dispatcher->delayed, &call->delay, due);
    dispatcher_reconsider(dispatcher, call->host->gate);
}

void dispatcher_retry(struct dispatcher *dispatcher, struct call *call, unsigned attempt)
{
    assert(attempt > 0);
    nanos resume_at = call->host->gate->resume_at;
    nanos delay = FIRST_RETRY_DELAY << MIN(attempt - 1, MOST_RETRY_DOUBLINGS);
    put_back(dispatcher, call, resume_at > dispatcher->now ? resume_at : dispatcher->now + delay);
}

void dispatcher_restart(struct dispatcher *dispatcher, struct call *call)
{
    put_back(dispatcher, call, dispatcher->now);
}

bool dispatcher_confirm(struct dispatcher *dispatcher, struct call *call)
{
    if (!share_has_lapsed(call->host->gate, call, dispatcher->now))
        return true;
    dispatcher_restart(dispatcher, call);
    return false;
}

void dispatcher_hurry(struct dispatcher *dispatcher, struct call *call)
{
    if (call->place != PLACE_LINE || call->rank != rank_of(call->ask.level, false))
        return;
    leave_place(dispatcher, call);
    call->rank = rank_of(call->ask.level, true);
    line_up(dispatcher, call);
    dispatcher_advance(dispatcher);
}

void dispatcher_destroy(struct dispatcher *dispatcher)
{
    assert(totals_are_idle(&dispatcher->totals));
    hosts_destroy(&dispatcher->hosts);
}
