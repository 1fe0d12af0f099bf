#include "proxy/tally.h"

#include "base/log.h"
#include "base/memo.h"

#include <stdlib.h>

enum {
    MOST_HOSTS = 16384,
    /* Of a retiring tunnel: more than the origin's goodbye, so that the answer stays incomplete. */
    KEPT_BACK = 128,
};

static struct memo hosts_habits = MEMO_INITIALIZER(struct habits, MOST_HOSTS);

/* Two workers that learn at the same moment may lose one lesson, which the next makes up for. */
static void refresh_habits(struct tally *tally, bool learn)
{
    struct turns *turns = &tally->turns;
    memo_read(&hosts_habits, tally->host, &turns->habits);
    if (learn) {
        habits_learn(&turns->habits, &turns->lesson);
        turns->lesson = (struct lesson){0};
        memo_write(&hosts_habits, tally->host, &turns->habits);
    }
    turns->timeout = tally->ticket.proxy->config->timeouts.turn;
}

/* Reporting. */

static uint64_t take_carried(struct tally *tally, enum side from)
{
    struct relay_end *end = &tally->relay->ends[from];
    /* What is still held back belongs to the next call. */
    uint64_t held = buffer_size(&end->backlog) - end->cleared;
    uint64_t carried = end->carried - MIN(held, end->carried);
    end->carried -= carried;
    return carried;
}

static void report_carried(struct tally *tally)
{
    report_bytes(tally->host, take_carried(tally, SIDE_CLIENT), take_carried(tally, SIDE_ORIGIN));
}

static void finish_call(struct tally *tally, struct ticket *ticket, enum outcome outcome)
{
    ticket_finish(ticket, outcome);
    if (tally->reported == REPORTED_THIS_CALL) {
        report_carried(tally);
    } else {
        struct call_record record = ticket_record(ticket);
        record.host = tally->host;
        record.outcome = outcome;
        record.status = 200;
        record.bytes_up = take_carried(tally, SIDE_CLIENT);
        record.bytes_down = take_carried(tally, SIDE_ORIGIN);
        report_call(&record);
    }
    tally->reported = REPORTED_EARLIER_CALLS;
}

static void set_multiplexed(struct tally *tally, bool is_multiplexed)
{
    if (is_multiplexed != tally->is_multiplexed)
        report_multiplexed(tally->host, is_multiplexed ? 1 : -1);
    tally->is_multiplexed = is_multiplexed;
}

/* Events. */

/* Its handshake is over, so the request leaves in this round of the loop. */
static void start_turn(struct tally *tally)
{
    ticket_sent(&tally->ticket);
    turns_admitted(&tally->turns, clock_now());
}

static void on_start(struct ticket *ticket)
{
    struct tally *tally = CONTAINER_OF(ticket, struct tally, ticket);
    start_turn(tally);
    tally->on_event(tally, NULL);
}

static void on_abort(struct ticket *ticket, const struct fault *fault)
{
    struct tally *tally = CONTAINER_OF(ticket, struct tally, ticket);
    tally->on_event(tally, fault);
}

/* The first turn may be waiting too, and an abort may finish no ticket but its own. */
static void on_permit_abort(struct ticket *ticket, const struct fault *fault)
{
    struct tally *tally = CONTAINER_OF(ticket, struct permit, ticket)->holder;
    if (ticket_is_live(&tally->ticket))
        ticket_finish(ticket, OUTCOME_OK);
    else
        tally->on_event(tally, fault);
}

static void on_timer(struct ev_loop *ev UNUSED, ev_timer *timer, int events UNUSED)
{
    struct tally *tally = CONTAINER_OF(timer, struct tally, timer);
    tally->timer_due = NEVER;
    refresh_habits(tally, false);
    turns_tick(&tally->turns, clock_now());
    tally->on_event(tally, NULL);
}

/* A deadline that only moves later, as it does with every read, leaves the timer alone. */
static void set_timer(struct tally *tally, nanos now)
{
    struct loop *loop = tally->ticket.proxy->loop;
    nanos due = turns_deadline(&tally->turns, now);
    if (due == NEVER)
        ev_timer_stop(loop->ev, &tally->timer);
    else if (due < tally->timer_due)
        loop_set_timer(loop, &tally->timer, due - now);
    else
        return;
    tally->timer_due = due;
}

static void keep_back(struct tally *tally)
{
    relay_keep_back(tally->relay, SIDE_ORIGIN, turns_is_retiring(&tally->turns) ? KEPT_BACK : 0);
}

size_t tally_inspect(struct tally *tally, enum side from, const uint8_t *data, size_t size)
{
    struct turns *turns = &tally->turns;
    if (from == SIDE_CLIENT)
        return turns_client_sent(turns, data, size, clock_now());
    if (turns->phase == TURN_ASKING && ticket_is_live(&tally->ticket)) {
        refresh_habits(tally, false);
        turns->expected_wait = ticket_expected_wait(&tally->ticket);
    }
    turns_origin_sent(turns, data, size, clock_now());
    keep_back(tally);
    return size;
}

/* Decisions. */

static void drop_permit(struct tally *tally)
{
    if (tally->permit)
        ticket_finish(&tally->permit->ticket, OUTCOME_OK);
    free(tally->permit);
    tally->permit = NULL;
}

static bool submit(struct tally *tally, struct fault *fault)
{
    /* A tunnel that had to wait to be dialled does not queue twice. */
    if (tally->permit && tally->permit->ticket.wait > 0)
        tally->ticket.call.ask.arrived_at =
            tally->permit->ticket.since - tally->permit->ticket.wait;
    enum ticket_state state = ticket_submit(&tally->ticket, CALL_TURN, tally->host, fault);
    if (state == TICKET_RUNS)
        start_turn(tally);
    else if (state == TICKET_REFUSED)
        finish_call(tally, &tally->ticket, fault->outcome);
    return state != TICKET_REFUSED;
}

static void release(struct tally *tally)
{
    static struct log_throttle throttle;
    enum outcome outcome = tally->turns.phase == TURN_FORSAKEN ? OUTCOME_CLIENT_LEFT : OUTCOME_OK;
    if (tally->turns.state == TURNS_ENDED && ticket_waits(&tally->ticket)) {
        outcome = OUTCOME_CONNECTION_LOST;
        log_throttled(&throttle, LOG_WARNING,
                      "%s: the origin closed a tunnel whose request had waited %.3g s "
                      "(held by: %s); send fewer at once or raise that limit",
                      tally->host, to_seconds(clock_now() - tally->ticket.since),
                      ticket_held_by(&tally->ticket));
    }
    finish_call(tally, &tally->ticket, outcome);
}

static bool carry_out(struct tally *tally, unsigned decisions, struct fault *fault)
{
    struct ticket *ticket = &tally->ticket;
    if (decisions & DECIDE_LEARN)
        refresh_habits(tally, true);
    if (decisions & DECIDE_RELEASE && ticket_is_live(ticket))
        release(tally);
    /* If this is refused, the rest of the answer goes uncounted: it must not be held. */
    if (decisions & DECIDE_RECOUNT && ticket_resume(ticket, tally->host))
        tally->reported = REPORTED_THIS_CALL;
    if (decisions & DECIDE_HURRY)
        ticket_hurry(ticket);
    if (decisions & DECIDE_END_DIAL && tally->turns.makes_calls)
        drop_permit(tally);
    if (decisions & DECIDE_MULTIPLEXED && !ticket->call.is_exempt)
        set_multiplexed(tally, true);
    if (decisions & DECIDE_RESUME)
        relay_resume(tally->relay, SIDE_CLIENT);
    if (decisions & DECIDE_RESTART && ticket_is_live(ticket))
        ticket_restart(ticket);
    else if (decisions & (DECIDE_RESTART | DECIDE_SUBMIT))
        return submit(tally, fault);
    return true;
}

bool tally_advance(struct tally *tally, struct fault *fault)
{
    struct turns *turns = &tally->turns;
    const struct relay *relay = tally->relay;
    const struct relay_end *origin = &relay->ends[SIDE_ORIGIN];
    nanos now = clock_now();
    if (tally->ticket.proxy->draining)
        turns_close(turns);
    for (enum side side = 0; side < SIDE_COUNT; side++)
        turns_backed_up(turns, side, relay_is_backed_up(relay, side), now);
    bool origin_has_closed = origin->flow != FLOW_OPEN;
    if (origin->error || (origin_has_closed && relay_peer_has_closed(relay, SIDE_CLIENT)))
        turns_end(turns);
    else if (origin_has_closed)
        turns_origin_left(turns, now);

    for (unsigned decisions; (decisions = turns_take_decisions(turns));) {
        if (!carry_out(tally, decisions, fault))
            return false;
    }
    keep_back(tally);
    set_timer(tally, now);
    return true;
}

/* Outside TLS a close may be a half-close, by a client that awaits the answer to what it sent. */
bool tally_is_forsaken(const struct tally *tally)
{
    bool waits = ticket_waits(&tally->ticket) || tally->turns.phase == TURN_FORSAKEN;
    return waits &&
           (tally->relay->ends[SIDE_CLIENT].error ||
            (relay_peer_has_closed(tally->relay, SIDE_CLIENT) && turns_is_tls(&tally->turns)));
}

/* The beginning and the end. */

void tally_init(struct tally *tally, struct relay *relay, const char *host, struct permit *permit,
                tally_event *on_event)
{
    static const struct ticket_events events = {on_start, on_abort};
    static const struct ticket_events permit_events = {.on_abort = on_permit_abort};
    *tally = (struct tally){.relay = relay,
                            .host = host,
                            .on_event = on_event,
                            .permit = permit,
                            .caller = permit->caller,
                            .timer_due = NEVER};
    permit->holder = tally;
    permit->ticket.events = &permit_events;
    ticket_init(&tally->ticket, permit->ticket.proxy, &tally->caller, "CONNECT", &events);
    ev_init(&tally->timer, on_timer);
    /* After a stall, bytes that arrived in time are read before their silence is judged. */
    ev_set_priority(&tally->timer, -1);
    turns_init(&tally->turns, permit->ticket.call.ask.kind != CALL_CONNECTION, clock_now());
    tally->turns.keepalive.is_hasty = permit->is_from_aiohttp;
    refresh_habits(tally, false);
}

void tally_end(struct tally *tally, const struct fault *fault)
{
    bool is_unanswered =
        tally->relay->ends[SIDE_CLIENT].is_held || tally->turns.phase == TURN_ASKING;
    enum outcome outcome = fault           ? fault->outcome
                           : is_unanswered ? OUTCOME_CLIENT_LEFT
                                           : OUTCOME_OK;
    ev_timer_stop(tally->ticket.proxy->loop->ev, &tally->timer);
    set_multiplexed(tally, false);
    turns_end(&tally->turns);
    if (turns_take_decisions(&tally->turns) & DECIDE_LEARN)
        refresh_habits(tally, true);

    if (ticket_is_live(&tally->ticket))
        finish_call(tally, &tally->ticket, outcome);
    else if (tally->reported != REPORTED_NOTHING)
        report_carried(tally);
    else /* A tunnel that never had a call of its own is reported as one. */
        finish_call(tally, tally->permit ? &tally->permit->ticket : &tally->ticket, outcome);
    drop_permit(tally);
}
