#include "dispatch/dispatcher.h"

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
    } else if (call->kind == CALL_DIAL) {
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

static void set_state(struct dispatcher *dispatcher, struct call *call, enum call_state state,
                      nanos now)
{
    struct host *host = call->host;
    if (call->state != CALL_IDLE) {
        struct call **calls = calls_in_state(host, call->state);
        DL_DELETE2(*calls, call, host_prev, host_next);
        count_call(&dispatcher->totals, call, -1);
    }
    if (call->state == CALL_QUEUED)
        host->longest_wait = MAX(host->longest_wait, now - call->since);
    if (call->state == CALL_RUNNING && call_holds_slot(call))
        gate_release(host->gate, call);
    if (state == CALL_RUNNING && call_holds_slot(call))
        gate_start(host->gate, call, now);

    call->state = state;
    call->since = now;
    call->ticket = ++dispatcher->last_ticket;
    if (state != CALL_IDLE) {
        struct call **calls = calls_in_state(host, state);
        DL_APPEND2(*calls, call, host_prev, host_next);
        count_call(&dispatcher->totals, call, 1);
    }
}

static void admit(struct dispatcher *dispatcher, struct call *call, nanos now)
{
    set_state(dispatcher, call, CALL_RUNNING, now);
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

void dispatcher_place(struct dispatcher *dispatcher, struct gate *gate, nanos now)
{
    if (gate->share.fleet)
        hosts_mark_changed(&dispatcher->hosts, gate, true);
    struct verdict verdict = gate_verdict(gate, now);
    if (gate->waiting && verdict.hold == HOLD_NONE) {
        unsigned rank = gate_choose(gate).rank;
        move_gate(dispatcher, gate, &dispatcher->ready[rank], gate->lines[rank]->ticket);
        ranking_mark(&dispatcher->ranking, rank, true);
    } else if (gate->waiting && verdict.until != NEVER) {
        move_gate(dispatcher, gate, &dispatcher->timed, verdict.until);
    } else {
        move_gate(dispatcher, gate, NULL, 0);
    }
}

/* The new ticket keeps every line in order. */
static void line_up(struct dispatcher *dispatcher, struct call *call, nanos now)
{
    struct host *host = call->host;
    call->ticket = ++dispatcher->last_ticket;
    call->is_exempt = call->unlimited || host->unlimited;
    if (call->is_exempt) {
        admit(dispatcher, call, now);
    } else if (call->kind == CALL_DIAL) {
        DL_APPEND(host->dial_line, call);
    } else {
        gate_join(host->gate, call);
        dispatcher_place(dispatcher, host->gate, now);
    }
}

static int by_ticket(const struct call *a, const struct call *b)
{
    return a->ticket < b->ticket ? -1 : 1;
}

void dispatcher_line_up(struct dispatcher *dispatcher, struct call *calls, nanos now)
{
    DL_SORT(calls, by_ticket);
    while (calls) {
        struct call *call = calls;
        DL_DELETE(calls, call);
        line_up(dispatcher, call, now);
    }
}

static void leave_place(struct dispatcher *dispatcher, struct call *call)
{
    if (call->is_delayed)
        heap_remove(&dispatcher->delayed, &call->delay);
    else if (call->kind == CALL_DIAL)
        DL_DELETE(call->host->dial_line, call);
    else
        gate_leave(call->host->gate, call);
    call->is_delayed = false;
}

static void line_up_due_retries(struct dispatcher *dispatcher, nanos now)
{
    struct call *due = NULL;
    while (heap_least_key(&dispatcher->delayed) <= now) {
        struct call *call = CONTAINER_OF(dispatcher->delayed.least, struct call, delay);
        leave_place(dispatcher, call);
        DL_APPEND(due, call);
    }
    dispatcher_line_up(dispatcher, due, now);
}

static bool has_global_room(const struct totals *totals)
{
    return !totals->paused && totals->running - totals->unlimited < totals->max_requests;
}

static bool has_room_to_dial(const struct host *host)
{
    return host->dialling < MAX(host->dial_window, host->gate->max_requests);
}

void dispatcher_promote_dials(struct dispatcher *dispatcher, struct host *host, nanos now)
{
    while (host->dial_line && has_room_to_dial(host)) {
        struct call *call = host->dial_line;
        leave_place(dispatcher, call);
        admit(dispatcher, call, now);
    }
}

static int64_t first_ticket(const void *ready, unsigned rank)
{
    return ((const struct heap *)ready)[rank].least->key;
}

static void promote_next(struct dispatcher *dispatcher, nanos now)
{
    struct choice among_gates =
        ranking_choose(&dispatcher->ranking, dispatcher->ready, first_ticket);
    dispatcher->ranking.overtakes = among_gates.overtakes;
    struct gate *gate = CONTAINER_OF(dispatcher->ready[among_gates.rank].least, struct gate, node);

    struct choice among_lines = gate_choose(gate);
    gate->ranking.overtakes = among_lines.overtakes;
    struct call *call = gate->lines[among_lines.rank];

    leave_place(dispatcher, call);
    admit(dispatcher, call, now);
    dispatcher_place(dispatcher, gate, now);
}

nanos dispatcher_deadline(const struct dispatcher *dispatcher)
{
    return MIN(heap_least_key(&dispatcher->timed), heap_least_key(&dispatcher->delayed));
}

void dispatcher_advance(struct dispatcher *dispatcher, nanos now)
{
    line_up_due_retries(dispatcher, now);
    while (heap_least_key(&dispatcher->timed) <= now)
        dispatcher_place(dispatcher, CONTAINER_OF(dispatcher->timed.least, struct gate, node), now);
    while (dispatcher->ranking.occupied && has_global_room(&dispatcher->totals))
        promote_next(dispatcher, now);
}

static bool can_start(const struct dispatcher *dispatcher, const struct call *call, nanos now)
{
    if (call->is_exempt || call->under_way)
        return true;
    if (call->kind == CALL_DIAL)
        return has_room_to_dial(call->host);
    return has_global_room(&dispatcher->totals) &&
           gate_verdict(call->host->gate, now).hold == HOLD_NONE;
}

static void let_go(struct dispatcher *dispatcher, struct call *call, nanos now)
{
    hosts_put(&dispatcher->hosts, call->host, now);
    call->host = NULL;
}

static void note_end(struct host_history *history, struct call *call, enum outcome outcome,
                     nanos now)
{
    bool failed = outcomes[outcome].status != 0;
    call->gave_up = call->state == CALL_QUEUED && client_gave_up(outcome, now - call->since);
    history->finished += call->kind == CALL_DIAL ? failed || call->gave_up : !call->under_way;
    history->errors += failed;
    history->gave_up += call->gave_up;
    if (failed) {
        history->last_error = outcome;
        history->last_error_at = now;
    }
    if (failed || call->gave_up)
        history->troubled_at = now;
}

enum submission dispatcher_submit(struct dispatcher *dispatcher, struct call *call,
                                  const char *host_name, unsigned dial_window, nanos now)
{
    assert(!call_is_live(call) && call->level < PRIORITY_LEVELS);
    if (dispatcher->closed)
        return SUBMISSION_CLOSED;
    struct host *host = hosts_get(&dispatcher->hosts, host_name, now);
    if (!host)
        return SUBMISSION_NO_MEMORY;
    host->estimated |= call->kind == CALL_TURN;
    if (call->kind == CALL_DIAL) {
        host->dial_window = dial_window;
        dispatcher_promote_dials(dispatcher, host, now);
    }
    dispatcher_advance(dispatcher, now); /* those whose time has come go first */

    call->host = host;
    call->since = now;
    call->refusals = 0;
    call->is_exempt = call->unlimited || host->unlimited;
    if (can_start(dispatcher, call, now)) {
        set_state(dispatcher, call, CALL_RUNNING, now);
        dispatcher_place(dispatcher, host->gate, now); /* one under way may have passed others */
        return call->is_exempt ? SUBMISSION_STARTED_UNLIMITED : SUBMISSION_STARTED;
    }
    if (!call->may_wait || dispatcher->totals.queued >= dispatcher->totals.max_queued) {
        note_end(&host->history, call, call->may_wait ? OUTCOME_QUEUE_FULL : OUTCOME_NO_DESCRIPTORS,
                 now);
        let_go(dispatcher, call, now);
        return SUBMISSION_QUEUE_FULL;
    }
    set_state(dispatcher, call, CALL_QUEUED, now);
    call->rank = rank_of(call->level, false);
    line_up(dispatcher, call, now);
    return SUBMISSION_QUEUED;
}

static void settle(struct dispatcher *dispatcher, struct gate *gate, nanos now)
{
    dispatcher_place(dispatcher, gate, now);
    dispatcher_advance(dispatcher, now);
}

void dispatcher_finish(struct dispatcher *dispatcher, struct call *call, enum outcome outcome,
                       nanos now)
{
    struct host *host = call->host;
    note_end(&host->history, call, outcome, now);
    if (call->state == CALL_QUEUED)
        leave_place(dispatcher, call);
    else if (call->kind == CALL_TURN && outcome == OUTCOME_OK && call_holds_slot(call))
        gate_accepted(host->gate, call, now); /* as far as anyone will know */
    set_state(dispatcher, call, CALL_IDLE, now);

    dispatcher->totals.idle_since = now;
    dispatcher_promote_dials(dispatcher, host, now);
    settle(dispatcher, host->gate, now);
    let_go(dispatcher, call, now);
}

void dispatcher_answered(struct dispatcher *dispatcher, struct call *call, unsigned status,
                         nanos retry_after, nanos now)
{
    assert(call->state == CALL_RUNNING);
    struct gate *gate = call->host->gate;
    if (status == 429 || status == 503) {
        call->refusals++;
        call->host->history.refusals++;
        call->host->history.troubled_at = now;
        if (call_holds_slot(call))
            gate_refused(gate, call, dispatcher->last_ticket);
        nanos pause = MIN(retry_after, dispatcher->max_pause);
        if (pause > 0)
            gate_back_off(gate, now + pause);
    } else if (call_holds_slot(call)) {
        gate_accepted(gate, call, now);
    }
    settle(dispatcher, gate, now);
}

/* Takes the call's slot back. At `due` it joins the head of its line. */
static void put_back(struct dispatcher *dispatcher, struct call *call, nanos due, nanos now)
{
    assert(call->state == CALL_RUNNING);
    set_state(dispatcher, call, CALL_QUEUED, now);
    call->rank = rank_of(call->level, true);
    call->is_delayed = true;
    heap_add(&dispatcher->delayed, &call->delay, due);
    settle(dispatcher, call->host->gate, now);
}

void dispatcher_retry(struct dispatcher *dispatcher, struct call *call, unsigned attempt, nanos now)
{
    assert(attempt > 0);
    nanos resume_at = call->host->gate->resume_at;
    nanos delay = FIRST_RETRY_DELAY << MIN(attempt - 1, MOST_RETRY_DOUBLINGS);
    put_back(dispatcher, call, resume_at > now ? resume_at : now + delay, now);
}

bool dispatcher_confirm(struct dispatcher *dispatcher, struct call *call, nanos now)
{
    if (!share_has_lapsed(call->host->gate, call, now))
        return true;
    put_back(dispatcher, call, now, now);
    return false;
}

void dispatcher_hurry(struct dispatcher *dispatcher, struct call *call, nanos patience, nanos now)
{
    if (call->state != CALL_QUEUED || call->kind == CALL_DIAL ||
        call->rank != rank_of(call->level, false))
        return;
    const struct call *first = call->host->gate->lines[call->rank];
    if (first != call && now - first->since >= patience)
        return;
    leave_place(dispatcher, call);
    call->rank = rank_of(call->level, true);
    line_up(dispatcher, call, now);
    dispatcher_advance(dispatcher, now);
}

void dispatcher_destroy(struct dispatcher *dispatcher)
{
    assert(totals_are_idle(&dispatcher->totals));
    hosts_destroy(&dispatcher->hosts);
}
