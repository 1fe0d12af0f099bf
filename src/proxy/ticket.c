#include "proxy/ticket.h"

#include "base/descriptors.h"
#include "base/log.h"

#include <utlist.h>

enum {
    DIAL_WINDOW = 64,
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
static void clock_in(struct ticket *ticket, bool waiting)
{
    nanos now = clock_now();
    *(ticket->waiting ? &ticket->wait : &ticket->upstream_time) += now - ticket->since;
    ticket->since = now;
    ticket->waiting = waiting;
    ev_timer_stop(ticket->proxy->loop->ev, &ticket->queue_timer);
}

static void start_queue_timer(struct ticket *ticket)
{
    nanos timeout = ticket->proxy->config->queue_timeout;
    if (timeout > 0)
        loop_set_timer(ticket->proxy->loop, &ticket->queue_timer, timeout);
}

static void wait_again(struct ticket *ticket)
{
    clock_in(ticket, true);
    start_queue_timer(ticket);
}

static void on_admitted(struct call *call)
{
    struct ticket *ticket = CONTAINER_OF(call, struct ticket, call);
    if (!admission_confirm(ticket->proxy->admission, call))
        return;
    clock_in(ticket, false);
    ticket->started = true;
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
        .call = {.level = caller->level,
                 .unlimited = caller->unlimited,
                 .method = method,
                 .client = &caller->client,
                 .inbox = proxy->inbox,
                 .start = on_admitted},
        .proxy = proxy,
        .events = events,
    };
    ev_timer_init(&ticket->queue_timer, on_queue_timeout, 0, 0);
}

static enum ticket_answer refuse(const struct ticket *ticket, enum submission submission,
                                 struct fault *fault)
{
    if (submission == SUBMISSION_CLOSED)
        *fault = fault_stopping;
    else if (submission == SUBMISSION_NO_MEMORY)
        *fault = fault_no_memory;
    else if (!ticket->call.may_wait)
        *fault = fault_no_descriptors;
    else
        fault_set(fault, OUTCOME_QUEUE_FULL, "the queue is full (see max_queued)");
    return TICKET_REFUSED;
}

enum ticket_answer ticket_submit(struct ticket *ticket, enum call_kind kind, const char *host,
                                 struct fault *fault)
{
    struct proxy *proxy = ticket->proxy;
    struct call *call = &ticket->call;
    call->kind = kind;
    call->may_wait = kind != CALL_REQUEST || !descriptors_are_short();
    ticket->wait = ticket->upstream_time = 0;
    ticket->started = false;

    enum submission submission = kind == CALL_DIAL
                                     ? admission_dial(proxy->admission, call, host, DIAL_WINDOW)
                                     : admission_submit(proxy->admission, call, host);
    if (submission == SUBMISSION_STARTED_UNLIMITED && !call->may_wait)
        admission_finish(proxy->admission, call, OUTCOME_NO_DESCRIPTORS);
    if (!call_is_live(call))
        return refuse(ticket, submission, fault);

    DL_APPEND(proxy->tickets, ticket);
    ticket->since = clock_now();
    ticket->waiting = submission == SUBMISSION_QUEUED;
    ticket->started = !ticket->waiting;
    ticket->holds_descriptors = submission == SUBMISSION_STARTED_UNLIMITED && kind == CALL_REQUEST;
    if (ticket->holds_descriptors)
        descriptors_count(UNLIMITED_CALL_DESCRIPTORS);
    if (!ticket->waiting)
        return TICKET_RUNS;
    start_queue_timer(ticket);
    return TICKET_WAITS;
}

bool ticket_confirm(struct ticket *ticket)
{
    bool is_confirmed = admission_confirm(ticket->proxy->admission, &ticket->call);
    if (!is_confirmed)
        wait_again(ticket);
    return is_confirmed;
}

void ticket_retry(struct ticket *ticket, unsigned attempt)
{
    wait_again(ticket);
    admission_retry(ticket->proxy->admission, &ticket->call, attempt);
}

void ticket_finish(struct ticket *ticket, enum outcome outcome)
{
    if (!ticket->prev)
        return;
    DL_DELETE(ticket->proxy->tickets, ticket);
    ticket->prev = NULL;
    clock_in(ticket, false);
    if (ticket->holds_descriptors)
        descriptors_count(-UNLIMITED_CALL_DESCRIPTORS);
    admission_finish(ticket->proxy->admission, &ticket->call, outcome);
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
