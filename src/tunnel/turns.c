#include "tunnel/turns.h"

#include <assert.h>

/* Session tickets, and the SETTINGS of HTTP/2, come in separate writes. */
#define GREETING_TAIL (3 * MILLISECOND)
/* How long a stalled handshake keeps a later tunnel from being dialled. */
#define HANDSHAKE_PATIENCE (2 * SECOND)
#define DUPLEX_GRACE SECOND
/* Other tunnels may learn meanwhile that the host's answers need less quiet. */
#define QUIET_REVIEW (100 * MILLISECOND)

enum {
    /* Up to this length a record is upkeep, not a request or the start of an answer: alerts,
     * "100 Continue", and the pings, acknowledgements and window updates of HTTP/2. */
    LONGEST_SHORT_RECORD = 50,
    TLS13_ALERT_LENGTH = 19,
    LONGEST_TICKET = 2048,
    MOST_TICKETS = 2,
};

void turns_init(struct turns *turns, nanos now)
{
    *turns = (struct turns){.is_dialled_ahead = true, .spoke_at = now};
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

/* A turn that is released again and again is a stream. It must not outvote the other answers. */
static void teach_pause(struct turns *turns)
{
    turns->pause = MAX(turns->pause, turns->doubtful_pause);
    turns->doubtful_pause = 0;
    if (turns->pause <= 2 * turns->taught_pause)
        return;
    turns->taught_pause = turns->pause;
    teach(turns)->has_pause = true;
    turns->lesson.pause = turns->pause;
}

static void release(struct turns *turns)
{
    if (turns->phase == TURN_ANSWERING)
        teach_pause(turns);
    if (turns->decisions & (DECIDE_SUBMIT | DECIDE_RECOUNT))
        turns->decisions &= ~(unsigned)(DECIDE_SUBMIT | DECIDE_RECOUNT);
    else if (turns->phase != TURN_NONE && turns->phase != TURN_DELAYED)
        turns->decisions |= DECIDE_RELEASE;
    if (turns->has_asked)
        turns->records_heard = MOST_TICKETS;
    turns->phase = TURN_NONE;
}

static void submit(struct turns *turns)
{
    release(turns);
    turns->phase = TURN_WAITING;
    turns->decisions |= DECIDE_SUBMIT;
    turns->is_hurried = false;
    turns->may_resume = false;
}

void turns_admitted(struct turns *turns, nanos now)
{
    assert(turns->phase == TURN_WAITING);
    turns->phase = TURN_ASKING;
    turns->phase_ends_at = now + turns->timeout;
    turns->idle_before = turns->is_answered ? now - turns->heard_at : 0;
    turns->is_answered = turns->record_is_answer = false;
    turns->has_asked = turns->may_resume = true;
    turns->pause = turns->duplex_until = 0;
    turns->taught_pause = -1;
    if (turns->is_dialled_ahead && turns->habits.unused_openings > 0)
        teach(turns)->opening = OPENING_USED;
    end_dial(turns);
}

/* The client. */

static bool is_short(const struct piece *piece)
{
    return piece->kind != PIECE_RAW && piece->length <= LONGEST_SHORT_RECORD;
}

static bool is_content(const struct piece *piece)
{
    return piece->kind == PIECE_RAW || (piece->kind != PIECE_HEADER && piece->type == RECORD_DATA);
}

static bool client_has_the_floor(const struct turns *turns, nanos now)
{
    return turns->phase == TURN_ASKING || turns->origin_has_ended ||
           (turns->phase == TURN_ANSWERING && now < turns->duplex_until);
}

static void submit_first(struct turns *turns)
{
    if (turns->phase_ends_at && !turns->is_greeted)
        teach(turns)->missed_greeting = true;
    submit(turns);
}

static void ask_for_the_floor(struct turns *turns, nanos now)
{
    if (turns->has_asked) {
        turns->is_refusing = turns->is_closed;
        if (!turns->is_refusing)
            submit(turns);
    } else if (now < turns->phase_ends_at) {
        turns->phase = TURN_DELAYED;
    } else {
        submit_first(turns);
    }
}

/* Session tickets and the SETTINGS of HTTP/2 follow a handshake unasked, and behind a request they
 * would look like its answer. So the first request waits for them. */
static void expect_greeting(struct turns *turns, nanos now)
{
    teach(turns)->round_trip = turns->handshake.round_trip;
    turns->phase_ends_at = now + habits_greeting_time(&turns->habits, turns->handshake.round_trip);
}

static bool may_pass(struct turns *turns, const struct piece *piece, const uint8_t *ahead,
                     size_t ahead_size, nanos now)
{
    if (piece->kind == PIECE_HEADER || piece->kind == PIECE_REST)
        return true;
    if (handshake_client_sent(&turns->handshake, piece, ahead, ahead_size, now)) {
        if (turns->handshake.stage == HANDSHAKE_OVER)
            expect_greeting(turns, now);
        return true;
    }
    if (!is_content(piece) || is_short(piece)) {
        turns->is_prompted = true;
        return true;
    }
    if (client_has_the_floor(turns, now)) {
        turns->heard_at = now;
        return true;
    }
    ask_for_the_floor(turns, now);
    return false;
}

size_t turns_client_sent(struct turns *turns, const uint8_t *data, size_t size, nanos now)
{
    turns->spoke_at = now;
    size_t passed = 0;
    while (passed < size && !turns_holds_client(turns)) {
        struct record_reader reader = turns->readers[SIDE_CLIENT];
        struct piece piece = record_read(&reader, data ? data + passed : NULL, size - passed);
        size_t end = passed + piece.size;
        if (!may_pass(turns, &piece, data ? data + end : NULL, size - end, now))
            break;
        turns->readers[SIDE_CLIENT] = reader;
        passed = end;
    }
    return passed;
}

/* The origin. */

static void hear_greeting(struct turns *turns, const struct piece *piece, nanos now)
{
    if (!turns->phase_ends_at || piece->kind != PIECE_FIRST || !is_content(piece) ||
        is_short(piece))
        return;
    if (turns->records_heard < MOST_TICKETS)
        turns->records_heard++;
    turns->ticket_length = (uint16_t)piece->length;
    if (turns->is_greeted)
        return;
    turns->is_greeted = true;
    turns->phase_ends_at = now + GREETING_TAIL;
    teach(turns)->greeting_length = turns->ticket_length;
}

/* Tickets that were too late for the delay give themselves away by their length: that of the one
 * before, or of those in other tunnels. */
static bool is_late_ticket(struct turns *turns, const struct piece *piece)
{
    if (!turns->handshake.is_tls13 || turns->records_heard >= MOST_TICKETS)
        return false;
    unsigned expected =
        turns->records_heard++ > 0 ? turns->ticket_length : turns->habits.greeting_length;
    turns->ticket_length = (uint16_t)piece->length;
    return piece->length == expected && piece->length <= LONGEST_TICKET;
}

/* Whether a record, or raw bytes, begin or continue the answer to the last turn. */
static bool is_answer(struct turns *turns, const struct piece *piece)
{
    if (!is_content(piece) || !turns->may_resume)
        return false;
    if (is_short(piece))
        return turns->is_answered && !turns->is_prompted;
    if (piece->kind == PIECE_FIRST && is_late_ticket(turns, piece)) {
        turns->phase = TURN_ASKING;
        turns->is_answered = false;
        teach(turns)->greeting_length = turns->ticket_length;
        return false;
    }
    turns->is_prompted = false;
    return true;
}

/* A TLS 1.3 origin that closes an idle connection first sends an alert, which looks like two
 * bytes of content. The silence before it is a pause only if the connection lives on. */
static void note_pause(struct turns *turns, const struct piece *piece, nanos pause)
{
    turns->pause = MAX(turns->pause, turns->doubtful_pause);
    turns->doubtful_pause = 0;
    if (piece->kind == PIECE_FIRST && piece->length == TLS13_ALERT_LENGTH)
        turns->doubtful_pause = pause;
    else
        turns->pause = MAX(turns->pause, pause);
}

static void hear_answer(struct turns *turns, const struct piece *piece, nanos now)
{
    if (turns->is_answered)
        note_pause(turns, piece, now - turns->heard_at);
    else
        teach(turns)->idle = turns->idle_before; /* even 0, to get fresh habits for this answer */

    if (turns->phase == TURN_NONE)
        turns->decisions |= DECIDE_RECOUNT;
    /* Both speak at once, so this is no exchange of requests and answers. */
    if (turns->is_backed_up[SIDE_CLIENT])
        turns->duplex_until = now + DUPLEX_GRACE;
    turns->phase = TURN_ANSWERING;
    turns->is_answered = true;
    turns->heard_at = now;
}

void turns_origin_sent(struct turns *turns, const uint8_t *data, size_t size, nanos now)
{
    if (turns->handshake.stage != HANDSHAKE_OVER)
        turns->spoke_at = now;
    for (size_t done = 0; done < size;) {
        struct piece piece =
            record_read(&turns->readers[SIDE_ORIGIN], data ? data + done : NULL, size - done);
        done += piece.size;
        if (piece.kind == PIECE_HEADER)
            continue;
        handshake_origin_sent(&turns->handshake, &piece, now);
        if (!turns->has_asked)
            hear_greeting(turns, &piece, now);
        if (piece.kind != PIECE_REST)
            turns->record_is_answer = is_answer(turns, &piece);
        if (turns->record_is_answer && turns->may_resume)
            hear_answer(turns, &piece, now);
    }
}

bool turns_may_skip(const struct turns *turns, enum side from, nanos now)
{
    if (from == SIDE_CLIENT)
        return client_has_the_floor(turns, now);
    const struct record_reader *reader = &turns->readers[SIDE_ORIGIN];
    return turns->phase == TURN_ANSWERING || (turns->phase == TURN_WAITING && turns->is_answered) ||
           (reader->is_lost && !reader->is_tls);
}

void turns_backed_up(struct turns *turns, enum side from, bool is_backed_up, nanos now)
{
    /* The origin was not silent meanwhile, but unheard. */
    if (from == SIDE_ORIGIN && turns->is_backed_up[from] && !is_backed_up)
        turns->heard_at = now;
    turns->is_backed_up[from] = is_backed_up;
}

/* Endings. */

void turns_end(struct turns *turns)
{
    release(turns);
    end_dial(turns);
    turns->may_resume = false;
}

void turns_origin_ended(struct turns *turns)
{
    turns->doubtful_pause = 0;
    turns->origin_has_ended = true;
    turns_end(turns);
}

void turns_close(struct turns *turns)
{
    turns->is_closed = true;
}

/* Time. */

static nanos phase_deadline(const struct turns *turns)
{
    switch (turns->phase) {
    case TURN_DELAYED:
    case TURN_ASKING:
        return turns->phase_ends_at;
    case TURN_WAITING:
        if (!turns->is_answered || turns->is_hurried)
            return NEVER;
        return turns->heard_at + habits_safe_idle_time(&turns->habits);
    case TURN_ANSWERING:
        if (turns->is_backed_up[SIDE_ORIGIN] || record_is_unfinished(&turns->readers[SIDE_ORIGIN]))
            return turns->heard_at + turns->timeout;
        return turns->heard_at + habits_quiet_time(&turns->habits);
    default:
        return NEVER;
    }
}

static nanos dial_deadline(const struct turns *turns)
{
    if (!turns->is_dialled_ahead || turns->phase != TURN_NONE)
        return NEVER;
    enum handshake_stage stage = turns->handshake.stage;
    bool is_shaking_hands = stage != HANDSHAKE_UNBEGUN && stage != HANDSHAKE_OVER;
    return turns->spoke_at +
           (is_shaking_hands ? HANDSHAKE_PATIENCE : habits_dial_patience(&turns->habits));
}

nanos turns_deadline(const struct turns *turns, nanos now)
{
    nanos deadline = MIN(phase_deadline(turns), dial_deadline(turns));
    return turns->phase == TURN_ANSWERING ? MIN(deadline, now + QUIET_REVIEW) : deadline;
}

void turns_tick(struct turns *turns, nanos now)
{
    if (now >= dial_deadline(turns)) {
        teach(turns)->opening = OPENING_UNUSED;
        end_dial(turns);
    }
    if (now < phase_deadline(turns))
        return;

    if (turns->phase == TURN_DELAYED) {
        submit_first(turns);
    } else if (turns->phase == TURN_WAITING) {
        turns->is_hurried = true;
        turns->decisions |= DECIDE_HURRY;
    } else {
        release(turns);
    }
}
