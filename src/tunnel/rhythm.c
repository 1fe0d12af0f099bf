#include "tunnel/rhythm.h"

/* Outlasts a pause of 2 s, and still frees the slot of a silent stream within 3 s. */
#define CAUTIOUS_QUIET (2250 * MILLISECOND)
#define SMALL_ANSWER_QUIET (3 * MILLISECOND)
#define LARGE_ANSWER_QUIET (15 * MILLISECOND)
#define LONG_PAUSE (400 * MILLISECOND)

enum {
    LARGE_ANSWER = 16 * KIB /* more than one record holds */
};

static nanos longest_pause(const struct rhythm *answer)
{
    return MAX(answer->pause, answer->last_pause);
}

void rhythm_hear(struct rhythm *answer, size_t size, bool may_be_goodbye, nanos now)
{
    answer->pause = longest_pause(answer);
    answer->last_pause = answer->size > 0 ? now - answer->heard_at : 0;
    if (answer->last_pause >= LONG_PAUSE)
        answer->silence += answer->last_pause;
    answer->may_be_goodbye = may_be_goodbye;
    answer->size += size;
    answer->heard_at = now;
}

nanos rhythm_close(struct rhythm *answer, nanos now)
{
    nanos idle = now - answer->heard_at;
    if (answer->may_be_goodbye) {
        idle += answer->last_pause;
        answer->last_pause = 0;
    }
    return idle;
}

nanos rhythm_quiet_time(const struct rhythm *answer, const struct habits *habits, bool is_cautious)
{
    nanos least = answer->size < LARGE_ANSWER ? SMALL_ANSWER_QUIET : LARGE_ANSWER_QUIET;
    /* One that is shorter than any that the host has given may be just a head. */
    if (habits->shortest_answer == 0 || answer->size + answer->size / 16 < habits->shortest_answer)
        least = is_cautious ? CAUTIOUS_QUIET : LONG_PAUSE;
    nanos pause = MAX(longest_pause(answer), habits_usual_pause(habits));
    return MIN(MAX(least, pause + pause / 2), LONGEST_PAUSE);
}

bool rhythm_is_stream(const struct rhythm *answer)
{
    return answer->silence >= LONGEST_PAUSE;
}

void rhythm_teach(const struct rhythm *answer, struct lesson *lesson)
{
    if (rhythm_is_stream(answer))
        return;
    lesson->answer_size = answer->size;
    lesson->pause = longest_pause(answer);
}
