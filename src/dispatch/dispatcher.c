#include "dispatch/drawing.h"
#include "dispatch/parking.h"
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

static int64_t next_serial(struct dispatcher *dispatcher)
{
    return dispatcher->last_serial = MAX(dispatcher->last_serial + 1, dispatcher->now);
}

static void end_drawing(struct dispatcher *dispatcher, struct call *call,
                        const struct answer *answer)
{
    if (!call->has_drawn)
        return;
    drawing_end(dispatcher, call, answer);
    parking_review(dispatcher, call->credential);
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
    if (call->state == CALL_RUNNING && call_holds_slot(call)) {
        end_drawing(dispatcher, call, NULL);
        gate_release(host->gate, call);
    }
    call->serial = next_serial(dispatcher);
    if (state == CALL_RUNNING && call_holds_slot(call)) {
        gate_start(host->gate, call);
        /* The call that it goes on with has paid for its start. */
        if (call->ask.if_full != IF_FULL_GO_ON || call->state == CALL_QUEUED)
            drawing_start(dispatcher, call);
    }

    call->state = state;
    call->since = dispatcher->now;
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
    parking_sort(dispatcher, gate);
    if (gate->share)
        gate_mark(&dispatcher->hosts.changed, &gate->changed, true);
    struct verdict verdict = gate_verdict(gate, dispatcher->now);
    if (gate->waiting && verdict.hold == HOLD_NONE) {
        unsigned rank = gate_choose(gate).rank;
        move_gate(dispatcher, gate, &dispatcher->ready[rank], gate_first(gate, rank)->serial);
        ranking_mark(&dispatcher->ranking, rank, true);
    } else if (gate->waiting && verdict.until != NEVER) {
        move_gate(dispatcher, gate, &dispatcher->timed, verdict.until);
    } else {
        move_gate(dispatcher, gate, NULL, 0);
    }
}

void dispatcher_line_up(struct dispatcher *dispatcher, struct call *call)
{
    struct host *host = call->host;
    call->is_exempt = call->ask.unlimited || host->unlimited;
    if (call->is_exempt) {
        dispatcher_admit(dispatcher, call);
    } else {
        gate_join(host->gate, call);
        dispatcher_place(dispatcher, host->gate);
    }
}

static void go_to_front(struct dispatcher *dispatcher, struct call *call)
{
    call->rank = rank_of(call->ask.level, true);
    call->serial = next_serial(dispatcher);
    dispatcher_line_up(dispatcher, call);
}

void dispatcher_leave_place(struct dispatcher *dispatcher, struct call *call)
{
    if (call->place == PLACE_DELAY)
        heap_remove(&dispatcher->delayed, &call->node);
    else if (call->place != PLACE_NONE)
        parking_leave(dispatcher, call);
    call->place = PLACE_NONE;
}

/* Those that are due together keep their order. */
static void line_up_due_retries(struct dispatcher *dispatcher)
{
    struct heap due = {0};
    while (heap_least_key(&dispatcher->delayed) <= dispatcher->now) {
        struct call *call = CONTAINER_OF(dispatcher->delayed.least, struct call, node);
        dispatcher_leave_place(dispatcher, call);
        heap_add(&due, &call->node, call->serial);
    }
    while (due.least) {
        struct call *call = CONTAINER_OF(due.least, struct call, node);
        heap_remove(&due, &call->node);
        go_to_front(dispatcher, call);
    }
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
    struct call *call = gate_first(gate, among_lines.rank);

    dispatcher_leave_place(dispatcher, call);
    dispatcher_admit(dispatcher, call);
    dispatcher_place(dispatcher, gate);
}

nanos dispatcher_deadline(const struct dispatcher *dispatcher)
{
    nanos first = MIN(heap_least_key(&dispatcher->timed), heap_least_key(&dispatcher->delayed));
    return MIN(first, heap_least_key(&dispatcher->parked));
}

void dispatcher_advance(struct dispatcher *dispatcher)
{
    line_up_due_retries(dispatcher);
    while (heap_least_key(&dispatcher->parked) <= dispatcher->now)
        dispatcher_place(dispatcher, parking_review_due(dispatcher));
    while (heap_least_key(&dispatcher->timed) <= dispatcher->now)
        dispatcher_place(dispatcher, CONTAINER_OF(dispatcher->timed.least, struct gate, node));
    while (dispatcher->ranking.occupied && has_global_room(&dispatcher->totals))
        promote_next(dispatcher);
}

static bool has_slot(struct dispatcher *dispatcher, struct call *call)
{
    return has_global_room(&dispatcher->totals) &&
           !gate_verdict(call->host->gate, dispatcher->now).hold &&
           !parking_would_hold(dispatcher, call);
}

static void let_go(struct dispatcher *dispatcher, struct call *call, enum outcome outcome)
{
    struct host_history *history = &call->host->history;
    bool failed = outcomes[outcome].status != 0;
    history->finished +=
        call->ask.kind == CALL_DIAL ? failed || call->gave_up : call->ask.if_full != IF_FULL_GO_ON;
    history->errors += failed;
    history->gave_up += call->gave_up;
    if (failed) {
        history->last_error = outcome;
        history->last_error_at = dispatcher->now;
    }
    if (failed || call->gave_up)
        history->troubled_at = dispatcher->now;

    set_state(dispatcher, call, CALL_IDLE);
    drawing_let_go(dispatcher, call);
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
    call->refused_in = 0;
    call->resume_at = 0;
    call->retries = host->retries;
    call->rank = rank_of(call->ask.level, false);
    call->serial = call->ask.arrived_at ?: NEVER;
    call->is_exempt = call->ask.unlimited || host->unlimited;
    if (call->is_exempt || call->ask.if_full == IF_FULL_GO_ON || test(dispatcher, call)) {
        set_state(dispatcher, call, CALL_RUNNING);
        dispatcher_place(dispatcher, host->gate); /* one under way may have passed others */
        return call->is_exempt ? SUBMISSION_STARTED_UNLIMITED : SUBMISSION_STARTED;
    }
    bool may_wait = call->ask.if_full == IF_FULL_WAIT;
    if (!may_wait || dispatcher->totals.queued >= dispatcher->totals.max_queued) {
        let_go(dispatcher, call, may_wait ? OUTCOME_QUEUE_FULL : OUTCOME_NO_DESCRIPTORS);
        return SUBMISSION_QUEUE_FULL;
    }
    set_state(dispatcher, call, CALL_QUEUED);
    return SUBMISSION_QUEUED;
}

enum submission dispatcher_submit(struct dispatcher *dispatcher, struct call *call)
{
    enum submission submission = dispatcher_receive(dispatcher, call, has_slot);
    if (submission == SUBMISSION_QUEUED) {
        call->serial = call->ask.arrived_at ?: call->serial;
        dispatcher_line_up(dispatcher, call);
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
    static const struct answer unseen; /* accepted, as far as anyone will know */
    struct gate *gate = call->host->gate;
    if (call->state == CALL_QUEUED)
        dispatcher_leave_place(dispatcher, call);
    else if (call->ask.kind == CALL_TURN && outcome == OUTCOME_OK)
        end_drawing(dispatcher, call, &unseen);
    let_go(dispatcher, call, outcome);
    dispatcher->totals.idle_since = dispatcher->now;
    dispatcher_reconsider(dispatcher, gate);
}

void dispatcher_sent(struct dispatcher *dispatcher, struct call *call)
{
    drawing_send(dispatcher, call);
    parking_review(dispatcher, call->credential);
    dispatcher_reconsider(dispatcher, call->host->gate);
}

struct reaction dispatcher_answered(struct dispatcher *dispatcher, struct call *call,
                                    const struct answer *answer)
{
    assert(call->state == CALL_RUNNING);
    struct gate *gate = call->host->gate;
    bool teaches_limit = gate->adaptive.limit && call_holds_slot(call);
    if (answer->is_refusal) {
        call->refusals++;
        call->host->history.refusals++;
        call->host->history.troubled_at = dispatcher->now;
    }
    if (teaches_limit && answer->is_refusal)
        adaptive_refuse(&gate->adaptive, call->serial, dispatcher->last_serial);
    else if (teaches_limit)
        adaptive_accept(&gate->adaptive, call->serial, gate->running, gate->max_requests);

    struct reaction reaction = drawing_hear(dispatcher, call, answer);
    parking_review(dispatcher, call->credential);
    dispatcher_reconsider(dispatcher, gate);
    return reaction;
}

/* Takes the call's slot back. After the delay it joins the head of its line. */
static void put_back(struct dispatcher *dispatcher, struct call *call, nanos delay)
{
    assert(call->state == CALL_RUNNING);
    set_state(dispatcher, call, CALL_QUEUED);
    call->resume_at = 0;
    call->place = PLACE_DELAY;
    heap_add(&dispatcher->delayed, &call->node, dispatcher->now + delay);
    dispatcher_reconsider(dispatcher, call->host->gate);
}

void dispatcher_retry(struct dispatcher *dispatcher, struct call *call, unsigned attempt)
{
    assert(attempt > 0);
    /* No pause holds an unlimited call, but its retry should not run into one. */
    nanos delay = FIRST_RETRY_DELAY << MIN(attempt - 1, MOST_RETRY_DOUBLINGS);
    if (call->is_exempt)
        delay = MAX(delay, call->resume_at - dispatcher->now);
    put_back(dispatcher, call, call->resume_at && !call->is_exempt ? 0 : delay);
}

void dispatcher_restart(struct dispatcher *dispatcher, struct call *call)
{
    put_back(dispatcher, call, 0);
}

bool dispatcher_confirm(struct dispatcher *dispatcher, struct call *call)
{
    const struct share *share = call->host->gate->share;
    if (!share || !share_has_lapsed(share, call, dispatcher->now))
        return true;
    dispatcher_restart(dispatcher, call);
    return false;
}

void dispatcher_lend_slot(struct dispatcher *dispatcher, struct call *call, bool lent)
{
    assert(call->state == CALL_RUNNING && call->is_exempt != lent);
    struct gate *gate = call->host->gate;
    count_call(&dispatcher->totals, call, -1);
    call->is_exempt = lent;
    count_call(&dispatcher->totals, call, 1);
    if (lent)
        gate_release(gate, call);
    else
        gate_start(gate, call);
    dispatcher_reconsider(dispatcher, gate);
}

nanos dispatcher_expected_wait(const struct dispatcher *dispatcher, const struct call *call)
{
    const struct gate *gate = call->host->gate;
    unsigned rank = rank_of(call->ask.level, false);
    if (call->is_exempt || !(gate->ranking.occupied & 1U << rank))
        return 0;
    unsigned served = MAX(gate_limit(gate), gate->released - call->released_before);
    nanos at_this_pace = span_of((double)gate->waiting / served, dispatcher->now - call->since);
    struct verdict verdict = allowances_check(&gate->allowances, call, dispatcher->now);
    if (verdict.hold == HOLD_RATE) {
        nanos at_the_rate =
            verdict.until - dispatcher->now + span_of(gate->waiting, gate->interval);
        at_this_pace = MAX(at_this_pace, at_the_rate);
    }
    return MAX(dispatcher->now - gate_first(gate, rank)->since, at_this_pace);
}

void dispatcher_hurry(struct dispatcher *dispatcher, struct call *call)
{
    if (call->state != CALL_QUEUED || call->ask.kind == CALL_DIAL || call->place == PLACE_DELAY ||
        call->rank != rank_of(call->ask.level, false))
        return;
    dispatcher_leave_place(dispatcher, call);
    go_to_front(dispatcher, call);
    dispatcher_advance(dispatcher);
}

void dispatcher_destroy(struct dispatcher *dispatcher)
{
    assert(totals_are_idle(&dispatcher->totals));
    hosts_destroy(&dispatcher->hosts);
}
