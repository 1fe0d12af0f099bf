/* The two ends of a tunnel. */
#pragma once

enum side {
    SIDE_CLIENT,
    SIDE_ORIGIN,
    SIDE_COUNT,
};

static inline enum side other_side(enum side side)
{
    return side == SIDE_CLIENT ? SIDE_ORIGIN : SIDE_CLIENT;
}
