/* A tunnel's calls: what the turn counter decides, carried out with the dispatcher. */
#include "proxy/connect_private.h"

#include "base/memo.h"

static struct memo hosts_habits = MEMO_INITIALIZER(struct habits, 16384);

static struct proxy *proxy_of(const struct tunnel *tunnel)
{
    return tunnel->tunnels->proxy;
}

/* Two workers that learn at the same moment may lose one lesson, which the next makes up for. */
static void refresh_habits(struct tunnel *tunnel, bool learn)
{
    struct habits habits = {0};
    memo_read(&hosts_habits, tunnel->host, &habits);
    if (learn) {
        habits_learn(&habits, &tunnel->turns.lesson);
        tunnel->turns.lesson = (struct lesson){0};
        memo_write(&hosts_habits, tunnel->host, &habits);
    }
    tunnel->turns.habits = habits;
    tunnel->turns.timeout = proxy_of(tunnel)->config->timeouts.turn;
}

/* Reporting. */

static uint64_t take_carried(struct tunnel *tunnel, enum side from)
{
    struct relay_end *end = &tunnel->relay.ends[from];
    /* What is still held back belongs to the next call. */
    uint64_t held = buffer_size(&end->backlog) - end->cleared;
    uint64_t carried = end->carried - MIN(held, end->carried);
    end->carried -= carried;
    return carried;
}

static void report_carried(struct tunnel *tunnel)
{
    report_bytes(tunnel->host, take_carried(tunnel, SIDE_CLIENT),
                 take_carried(tunnel, SIDE_ORIGIN));
}

static void report_ticket(struct tunnel *tunnel, const struct ticket *ticket, enum outcome outcome)
{
    struct call_record record = ticket_record(ticket);
    record.host = tunnel->host;
    record.outcome = outcome;
    record.status = 200;
    record.bytes_up = take_carried(tunnel, SIDE_CLIENT);
    record.bytes_down = take_carried(tunnel, SIDE_ORIGIN);
    report_call(&record);
    tunnel->has_reported = true;
}

static void finish_call(struct tunnel *tunnel, enum outcome outcome)
{
    ticket_finish(&tunnel->ticket, outcome);
    if (tunnel->is_recounted)
        report_carried(tunnel);
    else
        report_ticket(tunnel, &tunnel->ticket, outcome);
    tunnel->is_recounted = false;
}

/* Events. */

static void on_start(struct ticket *ticket)
{
    struct tunnel *tunnel = CONTAINER_OF(ticket, struct tunnel, ticket);
    turns_admitted(&tunnel->turns, clock_now());
    tunnel_advance(tunnel);
}

static void on_abort(struct ticket *ticket, const struct fault *fault)
{
    tunnel_end(CONTAINER_OF(ticket, struct tunnel, ticket), fault);
}

static const struct ticket_events ticket_events = {on_start, on_abort};

static void on_timer(struct ev_loop *ev UNUSED, ev_timer *timer, int events UNUSED)
{
    struct tunnel *tunnel = CONTAINER_OF(timer, struct tunnel, timer);
    tunnel->timer_due = NEVER;
    refresh_habits(tunnel, false);
    turns_tick(&tunnel->turns, clock_now());
    tunnel_advance(tunnel);
}

/* A deadline that only moves later, as it does with every read, leaves the timer alone. */
static void set_timer(struct tunnel *tunnel)
{
    struct loop *loop = proxy_of(tunnel)->loop;
    nanos now = clock_now();
    nanos due = turns_deadline(&tunnel->turns, now);
    if (due == NEVER)
        ev_timer_stop(loop->ev, &tunnel->timer);
    else if (due < tunnel->timer_due)
        loop_set_timer(loop, &tunnel->timer, due - now);
    else
        return;
    tunnel->timer_due = due;
}

/* Decisions. */

static bool submit(struct tunnel *tunnel, struct fault *fault)
{
    enum ticket_state answer = TICKET_RUNS;
    if (tunnel->counting == COUNTING_TURNS)
        answer = ticket_submit(&tunnel->ticket, CALL_TURN, tunnel->host, fault);
    if (answer == TICKET_RUNS)
        turns_admitted(&tunnel->turns, clock_now());
    else if (answer == TICKET_REFUSED)
        finish_call(tunnel, fault->outcome);
    return answer != TICKET_REFUSED;
}

/* If this is refused, the rest of the answer goes uncounted: it must not be held. */
static void recount(struct tunnel *tunnel)
{
    tunnel->is_recounted = ticket_resume(&tunnel->ticket, tunnel->host);
}

static bool carry_out(struct tunnel *tunnel, unsigned decisions, struct fault *fault)
{
    if (tunnel->counting == COUNTING_LIFE)
        decisions &= DECIDE_LEARN | DECIDE_SUBMIT;
    if (decisions & (DECIDE_LEARN | DECIDE_SUBMIT | DECIDE_RECOUNT))
        refresh_habits(tunnel, decisions & DECIDE_LEARN);
    if (decisions & DECIDE_RELEASE && call_is_live(&tunnel->ticket.call))
        finish_call(tunnel, ticket_waits(&tunnel->ticket) ? OUTCOME_CONNECTION_LOST : OUTCOME_OK);
    if (decisions & DECIDE_RECOUNT)
        recount(tunnel);
    if (decisions & DECIDE_HURRY)
        ticket_hurry(&tunnel->ticket);
    if (decisions & DECIDE_END_DIAL)
        tunnel_drop_permit(tunnel);
    return !(decisions & DECIDE_SUBMIT) || submit(tunnel, fault);
}

bool counting_advance(struct tunnel *tunnel, struct fault *fault)
{
    struct turns *turns = &tunnel->turns;
    struct relay *relay = &tunnel->relay;
    const struct relay_end *origin = &relay->ends[SIDE_ORIGIN];
    if (proxy_of(tunnel)->draining)
        turns_close(turns);
    for (enum side side = 0; side < SIDE_COUNT; side++)
        turns_backed_up(turns, side, relay_is_backed_up(relay, side), clock_now());
    if (origin->has_ended || origin->error)
        turns_origin_ended(turns);

    for (unsigned decisions; (decisions = turns_take_decisions(turns));) {
        if (!carry_out(tunnel, decisions, fault))
            return false;
    }
    if (relay->ends[SIDE_CLIENT].is_held && !turns_holds_client(turns))
        relay_resume(relay, SIDE_CLIENT);
    set_timer(tunnel);
    return true;
}

void counting_init(struct tunnel *tunnel)
{
    ticket_init(&tunnel->ticket, proxy_of(tunnel), &tunnel->caller, "CONNECT", &ticket_events);
    ev_init(&tunnel->timer, on_timer);
    /* After a stall, bytes that arrived in time are read before their silence is judged. */
    ev_set_priority(&tunnel->timer, -1);
    tunnel->timer_due = NEVER;
    turns_init(&tunnel->turns, clock_now());
    refresh_habits(tunnel, false);
}

void counting_end(struct tunnel *tunnel, enum outcome outcome)
{
    ev_timer_stop(proxy_of(tunnel)->loop->ev, &tunnel->timer);
    turns_end(&tunnel->turns);
    if (turns_take_decisions(&tunnel->turns) & DECIDE_LEARN)
        refresh_habits(tunnel, true);

    if (call_is_live(&tunnel->ticket.call)) {
        finish_call(tunnel, outcome);
    } else if (tunnel->has_reported || tunnel->counting == COUNTING_NOTHING) {
        report_carried(tunnel);
    } else {
        /* A tunnel that never had a call of its own is reported as one. */
        struct ticket *ticket = tunnel->permit ? &tunnel->permit->ticket : &tunnel->ticket;
        ticket_finish(ticket, outcome);
        report_ticket(tunnel, ticket, outcome);
    }
}
