/* Guesses which known word a mistyped one stands for. */
#pragma once

#include "base/common.h"

struct guess {
    const char *written;
    const char *known; /* the best so far; NULL while none is close enough to suggest */
    size_t distance;
};

/* Whether `known`, which is in lower case, has become the best. Of equals the first stays. */
bool guess_consider(struct guess *guess, const char *known);
