#include "proxy/ticket.h"

#include "base/descriptors.h"
#include "base/log.h"
#include "dispatch/dials.h"

#include <utlist.h>

enum {
    /* The reserve covers limited calls only. This is a socket, and a share of a look-up's pair. */
    UNLIMITED_CALL_DESCRIPTORS = 2,
};

void log_fault(const char *host, const struct fault *fault)
{
    static struct log_throttle throttles[OUTCOME_COUNT];
    if (outcomes[fault->outcome].status != 0)
        log_throttled(&throttles[fault->outcome], LOG_WARNING, "%s: %s",
                      host ? host : "a request was refused", fault->cause);
}

/* Adds the time since the last change to the wait or to the upstream time. */
static void set_state(struct ticket *ticket, enum ticket_state state)
{
    struct proxy *proxy = ticket->proxy;
    nanos now = clock_now();
    if (ticket->state == TICKET_IDLE)
        DL_APPEND(proxy->tickets, ticket);
    else
        *(ticket_waits(ticket) ? &ticket->wait : &ticket->upstream_time) += now - ticket->since;
    if (state == TICKET_IDLE)
        DL_DELETE(proxy->tickets, ticket);
    ticket->since = now;
    ticket->state = state;
    ticket->started |= state == TICKET_RUNS;
    if (state == TICKET_WAITS && proxy->config->queue_timeout > 0)
        loop_set_timer(proxy->loop, &ticket->queue_timer, proxy->config->queue_timeout);
    else
        ev_timer_stop(proxy->loop->ev, &ticket->queue_timer);
}

bool ticket_confirm(struct ticket *ticket)
{
    if (!ticket->call.is_leased)
        return true;
    bool is_confirmed = dispatcher_confirm(admission_lock(ticket->proxy->admission), &ticket->call);
    admission_unlock(ticket->proxy->admission);
    if (!is_confirmed)
        set_state(ticket, TICKET_WAITS);
    return is_confirmed;
}

static void on_admitted(struct call *call)
{
    struct ticket *ticket = CONTAINER_OF(call, struct ticket, call);
    if (!ticket_confirm(ticket))
        return;
    set_state(ticket, TICKET_RUNS);
    ticket->events->on_start(ticket);
}

static void on_queue_timeout(struct ev_loop *ev UNUSED, ev_timer *timer, int events UNUSED)
{
    struct ticket *ticket = CONTAINER_OF(timer, struct ticket, queue_timer);
    struct fault fault;
    fault_set(&fault, OUTCOME_QUEUE_TIMEOUT, "no slot came free in %.3g s (see queue_timeout)",
              to_seconds(clock_now() - ticket->since));
    ticket->events->on_abort(ticket, &fault);
}

void ticket_init(struct ticket *ticket, struct proxy *proxy, const struct caller *caller,
                 const char *method, const struct ticket_events *events)
{
    *ticket = (struct ticket){
        .call = {.ask = {.level = caller->level, .unlimited = caller->unlimited},
                 .method = method,
                 .client = &caller->client,
                 .inbox = proxy->inbox,
                 .start = on_admitted},
        .proxy = proxy,
        .events = events,
    };
    ev_timer_init(&ticket->queue_timer, on_queue_timeout, 0, 0);
}

static enum ticket_state refuse(const struct ticket *ticket, enum submission submission,
                                struct fault *fault)
{
    if (submission == SUBMISSION_CLOSED)
        *fault = fault_stopping;
    else if (submission == SUBMISSION_NO_MEMORY)
        *fault = fault_no_memory;
    else if (submission == SUBMISSION_TOO_MANY_HOSTS)
        fault_set(fault, OUTCOME_QUEUE_FULL, "too many hosts: %d are in use or still owe a wait",
                  MOST_GATES);
    else if (ticket->call.ask.if_full == IF_FULL_REFUSE)
        *fault = fault_no_descriptors;
    else
        fault_set(fault, OUTCOME_QUEUE_FULL, "the queue is full (see max_queued)");
    return TICKET_REFUSED;
}

static void hold_descriptors(struct ticket *ticket, bool is_holding)
{
    if (is_holding != ticket->holds_descriptors)
        descriptors_count(is_holding ? UNLIMITED_CALL_DESCRIPTORS : -UNLIMITED_CALL_DESCRIPTORS);
    ticket->holds_descriptors = is_holding;
}

static void finish_call(struct ticket *ticket, enum outcome outcome)
{
    struct call *call = &ticket->call;
    struct dispatcher *dispatcher = admission_lock(ticket->proxy->admission);
    inbox_withdraw(call);
    (call->ask.kind == CALL_DIAL ? dials_finish : dispatcher_finish)(dispatcher, call, outcome);
    admission_unlock(ticket->proxy->admission);
}

static enum ticket_state submit(struct ticket *ticket, enum call_kind kind, const char *host,
                                struct fault *fault)
{
    struct call *call = &ticket->call;
    call->ask.host = host;
    call->ask.kind = kind;
    ticket->wait = ticket->upstream_time = 0;
    ticket->started = call->gave_up = false;

    struct dispatcher *dispatcher = admission_lock(ticket->proxy->admission);
    enum submission submission =
        (kind == CALL_DIAL ? dials_submit : dispatcher_submit)(dispatcher, call);
    admission_unlock(ticket->proxy->admission);
    call->ask.arrived_at = 0;
    if (submission == SUBMISSION_STARTED_UNLIMITED && call->ask.if_full == IF_FULL_REFUSE)
        finish_call(ticket, OUTCOME_NO_DESCRIPTORS);
    if (!call_is_live(call))
        return refuse(ticket, submission, fault);

    hold_descriptors(ticket, submission == SUBMISSION_STARTED_UNLIMITED && kind == CALL_REQUEST);
    set_state(ticket, submission == SUBMISSION_QUEUED ? TICKET_WAITS : TICKET_RUNS);
    return ticket->state;
}

enum ticket_state ticket_submit(struct ticket *ticket, enum call_kind kind, const char *host,
                                struct fault *fault)
{
    ticket->call.ask.if_full =
        kind == CALL_REQUEST && descriptors_are_short() ? IF_FULL_REFUSE : IF_FULL_WAIT;
    return submit(ticket, kind, host, fault);
}

bool ticket_resume(struct ticket *ticket, const char *host)
{
    struct fault ignored;
    ticket->call.ask.if_full = IF_FULL_GO_ON;
    return submit(ticket, CALL_TURN, host, &ignored) == TICKET_RUNS;
}

void ticket_sent(struct ticket *ticket)
{
    if (ticket->state != TICKET_RUNS || !ticket->call.is_timed)
        return;
    dispatcher_sent(admission_lock(ticket->proxy->admission), &ticket->call);
    admission_unlock(ticket->proxy->admission);
}

void ticket_restart(struct ticket *ticket)
{
    set_state(ticket, TICKET_WAITS);
    dispatcher_restart(admission_lock(ticket->proxy->admission), &ticket->call);
    admission_unlock(ticket->proxy->admission);
}

void ticket_hurry(struct ticket *ticket)
{
    dispatcher_hurry(admission_lock(ticket->proxy->admission), &ticket->call);
    admission_unlock(ticket->proxy->admission);
}

bool ticket_answered(struct ticket *ticket, const struct answer *answer)
{
    struct reaction reaction =
        dispatcher_answered(admission_lock(ticket->proxy->admission), &ticket->call, answer);
    admission_unlock(ticket->proxy->admission);
    if (reaction.paused_for)
        report_pause(&(struct pause_record){
            .host = call_host(&ticket->call),
            .status = answer->is_refusal ? answer->status : 0,
            .length = reaction.paused_for,
            .scope = reaction.scope,
            .bucket = answer->bucket,
            .is_asked = answer->wait > 0,
        });
    return reaction.may_retry;
}

void ticket_lend_slot(struct ticket *ticket, bool lent)
{
    dispatcher_lend_slot(admission_lock(ticket->proxy->admission), &ticket->call, lent);
    admission_unlock(ticket->proxy->admission);
    hold_descriptors(ticket, lent);
}

const char *ticket_held_by(const struct ticket *ticket)
{
    enum hold hold = dispatcher_explain(admission_lock(ticket->proxy->admission), &ticket->call);
    admission_unlock(ticket->proxy->admission);
    return hold == HOLD_NONE ? "the calls ahead of it" : holds[hold].words;
}

nanos ticket_expected_wait(const struct ticket *ticket)
{
    nanos wait = dispatcher_expected_wait(admission_lock(ticket->proxy->admission), &ticket->call);
    admission_unlock(ticket->proxy->admission);
    return wait;
}

void ticket_retry(struct ticket *ticket, unsigned attempt)
{
    set_state(ticket, TICKET_WAITS);
    dispatcher_retry(admission_lock(ticket->proxy->admission), &ticket->call, attempt);
    admission_unlock(ticket->proxy->admission);
}

void ticket_finish(struct ticket *ticket, enum outcome outcome)
{
    if (!ticket_is_live(ticket))
        return;
    /* A client that sends and closes in one go has waited for nothing. */
    ticket->call.gave_up = outcome == OUTCOME_CLIENT_LEFT && ticket_waits(ticket) &&
                           clock_now() - ticket->since >= MILLISECOND;
    set_state(ticket, TICKET_IDLE);
    hold_descriptors(ticket, false);
    finish_call(ticket, outcome);
}

struct call_record ticket_record(const struct ticket *ticket)
{
    return (struct call_record){
        .client = ticket->call.client,
        .method = ticket->call.method,
        .started = ticket->started,
        .gave_up = ticket->call.gave_up,
        .refusals = ticket->call.refusals,
        .wait = ticket->wait,
        .upstream_time = ticket->upstream_time,
    };
}
