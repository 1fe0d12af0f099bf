#include "tunnel/turns.h"

#include <assert.h>

/* Session tickets come in separate writes, and at first it is not known in how many. */
#define GREETING_TAIL (3 * MILLISECOND)
/* How long a stalled handshake keeps a later tunnel from being dialled. */
#define HANDSHAKE_PATIENCE (2 * SECOND)
#define OPENING_PATIENCE (2 * SECOND)
#define DUPLEX_GRACE SECOND
/* Other tunnels may learn meanwhile that the host needs less waiting for, or wait to learn. */
#define HABITS_REVIEW (100 * MILLISECOND)
/* Or that a waiting request must be hurried sooner. */
#define RISK_REVIEW SECOND
/* asyncio waits 30 s for its goodbye to be returned, and then closes. */
#define GOODBYE_PATIENCE (35 * SECOND)

enum {
    /* A request with a small body may take two. */
    STARTS_WHEN_MULTIPLEXED = 3,
    LONGEST_GOODBYE = 64,
    LONGEST_BARE_HEAD = 4 * KIB,
};

void turns_init(struct turns *turns, bool makes_calls, nanos now)
{
    *turns = (struct turns){.is_dialled_ahead = true, .makes_calls = makes_calls, .spoke_at = now};
}

unsigned turns_take_decisions(struct turns *turns)
{
    unsigned decisions = turns->decisions;
    turns->decisions = 0;
    return decisions;
}

static struct lesson *teach(struct turns *turns)
{
    turns->decisions |= DECIDE_LEARN;
    return &turns->lesson;
}

static void end_dial(struct turns *turns)
{
    if (turns->is_dialled_ahead)
        turns->decisions |= DECIDE_END_DIAL;
    turns->is_dialled_ahead = false;
}

static bool speaks(const struct turns *turns, enum protocol protocol)
{
    return turns->classifier.protocol == protocol;
}

static bool is_holding(const struct turns *turns)
{
    return turns->phase >= TURN_DELAYED && turns->phase <= TURN_FORSAKEN;
}

/* Calls. */

/* A streamed answer to a request with a body is work in progress, as that of a language model. */
static bool needs_call(const struct turns *turns)
{
    if (speaks(turns, PROTOCOL_OTHER))
        return turns->makes_calls && turns->count == 0;
    return turns->makes_calls && (turns->turn.has_body || !rhythm_is_stream(&turns->answer));
}

static void begin_call(struct turns *turns, enum decision how)
{
    turns->decisions |= how;
    turns->turn.has_call = true;
}

static void end_call(struct turns *turns)
{
    const unsigned beginnings = DECIDE_SUBMIT | DECIDE_RECOUNT;
    if (turns->turn.has_call && !(turns->decisions & beginnings))
        turns->decisions |= DECIDE_RELEASE;
    turns->decisions &= ~(beginnings | DECIDE_RESTART | DECIDE_HURRY);
    turns->turn.has_call = false;
}

static void end_turn(struct turns *turns)
{
    if (turns->phase == TURN_ANSWERING)
        rhythm_teach(&turns->answer, teach(turns));
    if (is_holding(turns))
        turns->decisions |= DECIDE_RESUME;
    end_call(turns);
    turns->phase = TURN_NONE;
}

static void begin_turn(struct turns *turns, nanos now)
{
    if (turns->count == 0 && turns->phase_ends_at && turns->classifier.records_heard == 0)
        teach(turns)->greets = EVIDENCE_AGAINST;
    if (turns->count > 0)
        teach(turns)->reused_at = now;
    else if (turns->classifier.records_heard > turns->habits.greeting_records)
        teach(turns)->greeting_records = turns->classifier.records_heard;
    turns->keepalive.asked_at = now;
    turns->keepalive.state = turns->answer.size > 0 ? KEEPALIVE_AT_RISK : KEEPALIVE_CALM;
    turns->answer.silence = 0;
    turns->phase = TURN_WAITING;
    if (needs_call(turns))
        begin_call(turns, DECIDE_SUBMIT);
    else
        turns_admitted(turns, now);
}

static void leave_the_queue(struct turns *turns, nanos now)
{
    struct keepalive *keepalive = &turns->keepalive;
    if (now > keepalive->asked_at + MILLISECOND) {
        teach(turns)->queued_at = keepalive->asked_at;
        teach(turns)->admitted_at = now;
    }
    keepalive->state = KEEPALIVE_CALM;
    keepalive->admitted_at = now;
    keepalive->idle_before = turns->answer.size > 0 ? now - turns->answer.heard_at : 0;
    turns->answer = (struct rhythm){0};
    turns->count++;
}

void turns_admitted(struct turns *turns, nanos now)
{
    assert(turns->phase == TURN_WAITING);
    struct turn *turn = &turns->turn;
    if (turn->starts++ == 0)
        leave_the_queue(turns, now);
    /* A client that packs a request with its preface, or into an upload, may pack any number. */
    bool packs = speaks(turns, PROTOCOL_HTTP2) && (!http2_has_begun(&turns->classifier.http2) ||
                                                   turn->first_length >= HTTP2_FULL_RECORD);
    if (turn->has_call && (packs || turn->starts == STARTS_WHEN_MULTIPLEXED))
        turns->decisions |= DECIDE_MULTIPLEXED;

    bool is_opening = speaks(turns, PROTOCOL_OTHER) && turn->has_call;
    turns->phase = TURN_ASKING;
    turns->phase_ends_at = now + MIN(turns->timeout, is_opening ? OPENING_PATIENCE : NEVER);
    turns->duplex_until = 0;
    turns->admitted_size = 1;
    turns->decisions |= DECIDE_RESUME;
    if (turns->is_dialled_ahead && turns->habits.unused_openings > 0)
        teach(turns)->uses_openings = EVIDENCE_FOR;
    end_dial(turns);
}

/* The client. */

static bool client_has_the_floor(const struct turns *turns, nanos now)
{
    return turns->phase == TURN_ASKING ||
           (turns->phase == TURN_ANSWERING && now < turns->duplex_until);
}

/* In the clear, the methods with a body are those that begin with a P. */
static bool shows_body(const struct piece *first)
{
    return first->length > LONGEST_BARE_HEAD || (first->kind == PIECE_RAW && first->data[0] == 'P');
}

static void ask_for_the_floor(struct turns *turns, const struct piece *piece, nanos now)
{
    /* A request of HTTP/2 that overlaps another shares its slot, but is a start of its own. */
    if (turns->phase == TURN_ASKING && turns->answer.size == 0 && turns->turn.has_call) {
        turns->turn.has_body = true;
        turns->phase = TURN_WAITING;
        turns->decisions |= DECIDE_RESTART;
        return;
    }
    if (turns->state == TURNS_CLOSING && turns->count > 0)
        return;
    end_turn(turns);
    turns->turn = (struct turn){.first_length = piece->length, .has_body = shows_body(piece)};
    if (turns->count == 0 && now < turns->phase_ends_at)
        turns->phase = TURN_DELAYED;
    else
        begin_turn(turns, now);
}

static bool may_pass(const struct turns *turns, enum meaning meaning, nanos now)
{
    if (turns->admitted_size > 0)
        return true;
    if (meaning == MEANS_REQUEST)
        return client_has_the_floor(turns, now);
    return meaning == MEANS_BODY ? turns->phase != TURN_NONE : meaning != MEANS_STREAM;
}

/* The session tickets of TLS 1.3 follow a handshake unasked, and behind a request they would look
 * like its answer. So the first request waits for them, as for the settings of HTTP/2. */
static void expect_greeting(struct turns *turns, nanos now)
{
    const struct handshake *handshake = &turns->classifier.handshake;
    teach(turns)->round_trip = handshake->round_trip;
    if (handshake->is_tls13 || turns->classifier.offer == OFFER_HTTP2)
        turns->phase_ends_at = now + habits_greeting_time(&turns->habits, handshake->round_trip);
}

static bool let_pass(struct turns *turns, const struct piece *piece, nanos now)
{
    if (piece->kind == PIECE_HEADER || piece->kind == PIECE_REST)
        return true;
    struct classifier classifier = turns->classifier;
    enum meaning meaning = classify_client(&classifier, piece, now);
    if (piece->data && !may_pass(turns, meaning, now)) {
        turns->classifier.protocol = classifier.protocol;
        ask_for_the_floor(turns, piece, now);
        if (turns->admitted_size == 0)
            return false;
    }
    turns->classifier = classifier;
    if (turns->admitted_size > 0) {
        turns->admitted_size -= MIN(turns->admitted_size, piece->size);
    } else if (meaning == MEANS_HANDSHAKE_END) {
        expect_greeting(turns, now);
    } else if (meaning != MEANS_NOTHING) {
        turns->turn.has_body = true;
        turns->answer.heard_at = now;
    } else if (turns->phase == TURN_ASKING && speaks(turns, PROTOCOL_HTTP1)) {
        turns->turn.has_body = true; /* a short one */
    }
    return true;
}

size_t turns_client_sent(struct turns *turns, const uint8_t *data, size_t size, nanos now)
{
    if (turns->keepalive.state == KEEPALIVE_RETIRED && size > LONGEST_GOODBYE)
        teach(turns)->retiring_works = EVIDENCE_AGAINST;
    if (turns->state == TURNS_ENDED)
        return size;
    turns->spoke_at = now;
    size_t passed = 0;
    while (passed < size && !is_holding(turns)) {
        struct record_reader reader = turns->readers[SIDE_CLIENT];
        struct piece piece = record_read(&reader, data ? data + passed : NULL, size - passed);
        if (!let_pass(turns, &piece, now))
            break;
        turns->readers[SIDE_CLIENT] = reader;
        passed += piece.size;
    }
    turns->held.size -= MIN(turns->held.size, passed);
    held_survey(&turns->held, data ? data + passed : NULL, size - passed,
                turns->readers[SIDE_CLIENT], &turns->classifier, turns->habits.needs_ack, now);
    if (turns->phase == TURN_WAITING && turns->held.has_goodbye) {
        end_call(turns);
        turns->phase = TURN_FORSAKEN;
    }
    return passed;
}

/* The origin. */

static void hear_greeting(struct turns *turns, nanos now)
{
    bool is_whole = turns->classifier.records_heard == turns->habits.greeting_records;
    turns->phase_ends_at = MIN(turns->phase_ends_at, now + (is_whole ? 0 : GREETING_TAIL));
    teach(turns)->greets = EVIDENCE_FOR;
    turns->lesson.ticket_length = turns->classifier.greeting_length;
}

/* What was taken for a first request may have been the preface. */
static void hear_http2(struct turns *turns, nanos now)
{
    if (turns->count == 0)
        hear_greeting(turns, now);
    turns->decisions |= DECIDE_RESUME;
    size_t size = classifier_plaintext_size(&turns->classifier, turns->turn.first_length);
    if (size <= HTTP2_LONGEST_PREFACE && !turns->turn.has_body)
        end_turn(turns);
}

static void begin_answer(struct turns *turns, nanos now)
{
    struct keepalive *keepalive = &turns->keepalive;
    /* Node's agent names no protocol in its hello. Most clients that look for a close do. */
    keepalive->is_hasty |= turns->classifier.offer == OFFER_NOTHING;
    keepalive_answered(keepalive, &turns->habits, turns->expected_wait, now);
    if (keepalive->idle_before > habits_idle_limit(&turns->habits))
        teach(turns)->kept_idle = keepalive->idle_before;
    if (turns_is_retiring(turns))
        teach(turns)->retired_at = now;
}

static void hear_answer(struct turns *turns, const struct piece *piece, nanos now)
{
    bool is_alone = turns->phase == TURN_ASKING && turns->turn.has_call && turns->turn.starts == 1;
    if (is_alone && turns->state == TURNS_OPEN && !speaks(turns, PROTOCOL_OTHER))
        begin_answer(turns, now);
    rhythm_hear(&turns->answer, piece->size, record_may_be_alert(piece), now);
    if (is_holding(turns))
        return;

    if (!needs_call(turns))
        end_call(turns);
    else if (!turns->turn.has_call)
        begin_call(turns, DECIDE_RECOUNT);
    if (rhythm_is_stream(&turns->answer))
        turns->keepalive.state = KEEPALIVE_CALM;
    /* Both speak at once, so this is no exchange of requests and answers. */
    if (turns->is_backed_up[SIDE_CLIENT])
        turns->duplex_until = now + DUPLEX_GRACE;
    turns->phase = TURN_ANSWERING;
}

static void hear(struct turns *turns, const struct piece *piece, nanos now)
{
    enum meaning meaning = turns->origin_meaning;
    if (meaning == MEANS_GREETING && turns->count == 0)
        hear_greeting(turns, now);
    else if (meaning == MEANS_HTTP2 && piece->kind != PIECE_REST)
        hear_http2(turns, now);
    else if (meaning == MEANS_ANSWER || (meaning == MEANS_ANSWER_TAIL && turns->answer.size > 0))
        hear_answer(turns, piece, now);
    /* A first answer of HTTP/2 is too long to be in doubt: nothing in it is compressed yet. */
    else if (meaning == MEANS_DOUBT && !(speaks(turns, PROTOCOL_HTTP2) && turns->count == 1))
        turns->phase_ends_at = MIN(turns->phase_ends_at, now + LONGEST_PAUSE);
}

void turns_origin_sent(struct turns *turns, const uint8_t *data, size_t size, nanos now)
{
    if (turns->classifier.handshake.stage != HANDSHAKE_OVER)
        turns->spoke_at = now;
    for (size_t done = 0; done < size && turns->state != TURNS_ENDED;) {
        struct piece piece =
            record_read(&turns->readers[SIDE_ORIGIN], data ? data + done : NULL, size - done);
        done += piece.size;
        if (piece.kind == PIECE_HEADER)
            continue;
        if (piece.kind != PIECE_REST)
            turns->origin_meaning =
                classify_origin(&turns->classifier, &piece, turns->habits.ticket_length, now);
        hear(turns, &piece, now);
    }
}

bool turns_may_skip(const struct turns *turns, enum side from, nanos now)
{
    if (from == SIDE_ORIGIN)
        return (turns->answer.size > 0 ||
                (speaks(turns, PROTOCOL_OTHER) && !turns_is_tls(turns))) &&
               !turns_is_retiring(turns);
    if (turns->state == TURNS_ENDED)
        return true;
    if (speaks(turns, PROTOCOL_HTTP2))
        return http2_is_in_bulk(&turns->classifier.http2, now) && turns->phase >= TURN_ASKING;
    return client_has_the_floor(turns, now);
}

void turns_backed_up(struct turns *turns, enum side from, bool is_backed_up, nanos now)
{
    /* The origin was not silent meanwhile, but unheard. */
    if (from == SIDE_ORIGIN && turns->is_backed_up[from] && !is_backed_up)
        turns->answer.heard_at = now;
    turns->is_backed_up[from] = is_backed_up;
}

/* Endings. */

void turns_end(struct turns *turns)
{
    end_turn(turns);
    end_dial(turns);
    if (turns->keepalive.state == KEEPALIVE_RETIRED)
        teach(turns)->retiring_works = MAX(turns->lesson.retiring_works, EVIDENCE_FOR);
    turns->keepalive.state = KEEPALIVE_CALM;
    turns->state = TURNS_ENDED;
}

void turns_origin_left(struct turns *turns, nanos now)
{
    if (turns->state == TURNS_ENDED)
        return;
    if (turns->answer.size > 0)
        teach(turns)->closed_idle = rhythm_close(&turns->answer, now);
    if (held_ack_is_overdue(&turns->held, now))
        teach(turns)->needs_ack = true;
    bool is_on_trial = turns_is_retiring(turns) && !turns->keepalive.is_hasty;
    turns_end(turns);
    if (is_on_trial)
        turns->keepalive.state = KEEPALIVE_RETIRED;
}

void turns_close(struct turns *turns)
{
    turns->state = MAX(turns->state, TURNS_CLOSING);
    if (turns_is_retiring(turns))
        turns->keepalive.state = KEEPALIVE_CALM;
}

/* Time. */

static nanos phase_deadline(const struct turns *turns)
{
    switch (turns->phase) {
    case TURN_DELAYED:
    case TURN_ASKING:
        return turns->phase_ends_at;
    case TURN_WAITING:
        return held_deadline(&turns->held);
    case TURN_FORSAKEN:
        return turns->held.grew_at + GOODBYE_PATIENCE;
    case TURN_ANSWERING:
        if (turns->is_backed_up[SIDE_ORIGIN] || record_is_unfinished(&turns->readers[SIDE_ORIGIN]))
            return turns->answer.heard_at + turns->timeout;
        return turns->answer.heard_at +
               rhythm_quiet_time(&turns->answer, &turns->habits, speaks(turns, PROTOCOL_HTTP1));
    default:
        return NEVER;
    }
}

static nanos dial_deadline(const struct turns *turns)
{
    if (!turns->is_dialled_ahead || turns->phase != TURN_NONE)
        return NEVER;
    enum handshake_stage stage = turns->classifier.handshake.stage;
    bool is_shaking_hands = stage != HANDSHAKE_UNBEGUN && stage != HANDSHAKE_OVER;
    return turns->spoke_at +
           (is_shaking_hands ? HANDSHAKE_PATIENCE : habits_dial_patience(&turns->habits));
}

static nanos idle_deadline(const struct turns *turns)
{
    return keepalive_deadline(&turns->keepalive, &turns->habits, turns->answer.heard_at);
}

nanos turns_deadline(const struct turns *turns, nanos now)
{
    nanos deadline = MIN(MIN(phase_deadline(turns), dial_deadline(turns)), idle_deadline(turns));
    if (turns->phase == TURN_ANSWERING || turns_is_retiring(turns))
        return MIN(deadline, now + HABITS_REVIEW);
    bool is_at_risk = turns->keepalive.state == KEEPALIVE_AT_RISK;
    return is_at_risk ? MIN(deadline, now + RISK_REVIEW) : deadline;
}

/* To exceed a limit is better than to lose the connection. */
static void jump_the_queue(struct turns *turns, nanos now)
{
    end_call(turns);
    begin_call(turns, DECIDE_RECOUNT);
    turns_admitted(turns, now);
    turns->admitted_size = turns->held.urgent_size;
}

void turns_tick(struct turns *turns, nanos now)
{
    if (now >= dial_deadline(turns)) {
        teach(turns)->uses_openings = EVIDENCE_AGAINST;
        end_dial(turns);
    }
    if (turns_is_retiring(turns))
        teach(turns)->retired_at = now;
    if (turns_is_retiring(turns) && turns->phase == TURN_NONE)
        teach(turns)->kept_idle = now - turns->answer.heard_at;
    if (now >= idle_deadline(turns)) {
        if (turns->phase == TURN_WAITING)
            turns->decisions |= DECIDE_HURRY;
        turns->keepalive.state = KEEPALIVE_CALM;
    }
    if (now < phase_deadline(turns))
        return;

    if (turns->phase == TURN_WAITING)
        jump_the_queue(turns, now);
    else if (turns->phase == TURN_DELAYED)
        begin_turn(turns, now);
    else
        end_turn(turns);
}
