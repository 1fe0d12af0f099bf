/* Quantities as people read them. */
#pragma once

#include "base/clock.h"

/* Returned by value, so that `units_duration(wait).text` can stand among printf's arguments. */
struct quantity {
    char text[32];
};

struct quantity units_duration(nanos duration); /* 40ms, 2.5s, 3m05s, 1h10m */
struct quantity units_size(uint64_t bytes);     /* 512B, 1.5KiB, 20.0MiB */
struct quantity units_rate(nanos interval);     /* 10/s, 30/min, 12/h */
