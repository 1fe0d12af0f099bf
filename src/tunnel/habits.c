#include "tunnel/habits.h"

#include <string.h>

#define GREETING_MARGIN (20 * MILLISECOND)
#define LONGEST_ROUND_TRIP (400 * MILLISECOND)
/* A client that opens hundreds of tunnels is slow to use the first, and must not be sent more. One
 * that opens them to leave them idle must not be slowed. */
#define BUSY_CLIENT_DELAY SECOND
#define IDLE_CLIENT_DELAY (50 * MILLISECOND)

enum {
    SILENCES_TO_TRUST = 3,
    UNUSED_OPENINGS_TO_TRUST = 32,
};

static uint32_t to_milliseconds(nanos duration)
{
    return (uint32_t)MIN((duration + MILLISECOND - 1) / MILLISECOND, UINT32_MAX);
}

static void count_against(uint8_t *in_a_row, enum evidence evidence)
{
    if (evidence == EVIDENCE_FOR)
        *in_a_row = 0;
    else if (evidence == EVIDENCE_AGAINST && *in_a_row < UINT8_MAX)
        ++*in_a_row;
}

static void learn_answer(struct habits *habits, size_t size, nanos pause)
{
    memmove(habits->pauses + 1, habits->pauses, sizeof habits->pauses - sizeof *habits->pauses);
    habits->pauses[0] = (uint16_t)to_milliseconds(MIN(pause, LONGEST_PAUSE));
    if (habits->pause_count < PAUSES_KEPT)
        habits->pause_count++;
    if (habits->shortest_answer == 0 || size < habits->shortest_answer)
        habits->shortest_answer = (uint32_t)MIN(size, UINT32_MAX);
}

static void learn_start(struct habits *habits, nanos queued_at, nanos admitted_at)
{
    nanos gap = MIN(admitted_at - MAX(queued_at, habits->admitted_at), SHORT_IDLE_LIMIT);
    uint32_t faded = habits->start_gap - habits->start_gap / 8;
    habits->start_gap = MAX(to_milliseconds(MAX(gap, 0)), faded);
    habits->admitted_at = admitted_at;
}

static void learn_idle_limit(struct habits *habits, const struct lesson *lesson)
{
    nanos slack = habits->closes_idle ? IDLE_LIMIT_SLACK : 0;
    /* A quicker close is part of the answer. */
    if (lesson->closed_idle >= IDLE_LIMIT_SLACK) {
        habits->idle_limit = to_milliseconds(lesson->closed_idle);
        habits->closes_idle = true;
    } else if (lesson->kept_idle >= habits_idle_limit(habits) + slack) {
        habits->idle_limit = to_milliseconds(MAX(lesson->kept_idle, SHORT_IDLE_LIMIT));
        habits->closes_idle = false;
    }
}

void habits_learn(struct habits *habits, const struct lesson *lesson)
{
    if (lesson->answer_size > 0)
        learn_answer(habits, lesson->answer_size, lesson->pause);
    if (lesson->ticket_length > 0)
        habits->ticket_length = lesson->ticket_length;
    habits->greeting_records = MAX(habits->greeting_records, lesson->greeting_records);
    count_against(&habits->silences, lesson->greets);
    count_against(&habits->unused_openings, lesson->uses_openings);
    habits->reused_at = MAX(habits->reused_at, lesson->reused_at);
    habits->retired_at = MAX(habits->retired_at, lesson->retired_at);
    habits->retiring_works = MAX(habits->retiring_works, lesson->retiring_works);
    habits->needs_ack |= lesson->needs_ack;

    uint16_t round_trip = (uint16_t)to_milliseconds(MIN(lesson->round_trip, LONGEST_ROUND_TRIP));
    if (round_trip > 0 && (habits->round_trip == 0 || round_trip < habits->round_trip))
        habits->round_trip = round_trip;
    if (lesson->admitted_at > 0)
        learn_start(habits, lesson->queued_at, lesson->admitted_at);
    learn_idle_limit(habits, lesson);
}

/* The longest recent pause but for the rare ones: one among 3 to 10 answers, two among more. */
nanos habits_usual_pause(const struct habits *habits)
{
    unsigned rare = (habits->pause_count + 5U) / 8;
    /* A sender that has filled its congestion window is silent for a round trip. */
    uint16_t usual = habits->round_trip;
    for (unsigned i = 0; i < habits->pause_count; i++) {
        if (habits->pauses[i] <= usual)
            continue;
        unsigned as_long = 0;
        for (unsigned j = 0; j < habits->pause_count; j++)
            as_long += habits->pauses[j] >= habits->pauses[i];
        if (as_long > rare)
            usual = habits->pauses[i];
    }
    return usual * MILLISECOND;
}

nanos habits_greeting_time(const struct habits *habits, nanos round_trip)
{
    return habits->silences < SILENCES_TO_TRUST ? MIN(2 * round_trip, SECOND) + GREETING_MARGIN : 0;
}

nanos habits_dial_patience(const struct habits *habits)
{
    return habits->unused_openings < UNUSED_OPENINGS_TO_TRUST ? BUSY_CLIENT_DELAY
                                                              : IDLE_CLIENT_DELAY;
}

nanos habits_idle_limit(const struct habits *habits)
{
    return habits->idle_limit ? habits->idle_limit * MILLISECOND : SHORT_IDLE_LIMIT;
}
