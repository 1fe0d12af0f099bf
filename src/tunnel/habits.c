#include "tunnel/habits.h"

#include <string.h>

/* A longer silence lies between two messages of a stream, not within one answer. */
#define LONGEST_PAUSE (10 * SECOND)
#define SHORTEST_QUIET (15 * MILLISECOND)
#define CAUTIOUS_QUIET (400 * MILLISECOND)
#define GREETING_MARGIN (20 * MILLISECOND)
/* A client that opens hundreds of tunnels is slow to use the first, and must not be sent more. One
 * that opens them to leave them idle must not be slowed. */
#define BUSY_CLIENT_DELAY SECOND
#define IDLE_CLIENT_DELAY (50 * MILLISECOND)
/* Apache, Node and Uvicorn close a connection that is idle for 5 s. At under half of that, a
 * request that just misses one round of free slots is still in time for the next. */
#define SAFE_IDLE (2400 * MILLISECOND)

enum {
    ANSWERS_TO_TRUST = 5,
    SILENCES_TO_TRUST = 3,
    UNUSED_OPENINGS_TO_TRUST = 32,
};

static uint16_t to_milliseconds(nanos duration)
{
    return (uint16_t)MIN((duration + MILLISECOND - 1) / MILLISECOND, UINT16_MAX);
}

void habits_learn(struct habits *habits, const struct lesson *lesson)
{
    if (lesson->has_pause && lesson->pause <= LONGEST_PAUSE) {
        memmove(habits->pauses + 1, habits->pauses, sizeof habits->pauses - sizeof *habits->pauses);
        habits->pauses[0] = to_milliseconds(lesson->pause);
        if (habits->pause_count < PAUSES_KEPT)
            habits->pause_count++;
    }

    if (lesson->greeting_length > 0) {
        habits->greeting_length = lesson->greeting_length;
        habits->silences = 0;
    } else if (lesson->missed_greeting && habits->silences < SILENCES_TO_TRUST) {
        habits->silences++;
    }

    if (lesson->opening == OPENING_USED)
        habits->unused_openings = 0;
    else if (lesson->opening == OPENING_UNUSED && habits->unused_openings < UINT8_MAX)
        habits->unused_openings++;

    uint16_t round_trip = to_milliseconds(lesson->round_trip);
    if (round_trip > 0 && (habits->round_trip == 0 || round_trip < habits->round_trip))
        habits->round_trip = round_trip;
    habits->longest_idle = MAX(habits->longest_idle, to_milliseconds(lesson->idle));
}

/* The longest recent pause but for the rare ones: one among 3 to 10 answers, two among more. */
static nanos usual_pause(const struct habits *habits)
{
    unsigned rare = (habits->pause_count + 5U) / 8;
    uint16_t usual = 0;
    for (unsigned i = 0; i < habits->pause_count; i++) {
        unsigned as_long = 0;
        for (unsigned j = 0; j < habits->pause_count; j++)
            as_long += habits->pauses[j] >= habits->pauses[i];
        if (as_long > rare)
            usual = MAX(usual, habits->pauses[i]);
    }
    return usual * MILLISECOND;
}

nanos habits_quiet_time(const struct habits *habits)
{
    nanos least = habits->pause_count < ANSWERS_TO_TRUST ? CAUTIOUS_QUIET : SHORTEST_QUIET;
    /* A sender that has filled its congestion window is silent for a round trip. */
    nanos round_trip = MIN(habits->round_trip * MILLISECOND, CAUTIOUS_QUIET);
    nanos pause = MAX(usual_pause(habits), round_trip);
    return MAX(least, pause + pause / 2);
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

nanos habits_safe_idle_time(const struct habits *habits)
{
    return MAX(SAFE_IDLE, habits->longest_idle * MILLISECOND * 2 / 5);
}
