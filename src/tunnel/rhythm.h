/* Judges from an answer's size and pauses when it is over. */
#pragma once

#include "tunnel/habits.h"

/* A zeroed one has not begun. */
struct rhythm {
    size_t size;
    nanos heard_at;
    nanos pause;      /* the longest, but for the last */
    nanos last_pause; /* which is none of the answer's if the origin's goodbye ended it */
    nanos silence;    /* the long pauses in all */
    bool may_be_goodbye;
};

void rhythm_hear(struct rhythm *answer, size_t size, bool may_be_goodbye, nanos now);

/* The origin has closed. Returns how long the connection had been idle. */
nanos rhythm_close(struct rhythm *answer, nanos now);

/* The silence after which it is taken to be complete. Without `is_cautious`, one that may be
 * just a head is given little time. */
nanos rhythm_quiet_time(const struct rhythm *answer, const struct habits *habits, bool is_cautious);

/* Whether it has been silent for so long in all that it must be a stream of events. */
bool rhythm_is_stream(const struct rhythm *answer);

void rhythm_teach(const struct rhythm *answer, struct lesson *lesson);
