/* What an origin made of a call, as far as limits go. */
#pragma once

#include "base/clock.h"
#include "base/common.h"

enum {
    MOST_ANNOUNCED = 6,
    BUCKET_NAME_SIZE = 48,
};

enum unit {
    UNIT_REQUESTS,
    UNIT_TOKENS,
    UNIT_INPUT_TOKENS,
    UNIT_OUTPUT_TOKENS,
    UNIT_COUNT,
};

/* What a pause holds. */
enum pause_scope {
    PAUSE_HOST,
    PAUSE_CREDENTIAL,
    PAUSE_BUCKET,
};

/* One quota, as a response states it. */
struct announcement {
    uint32_t id; /* tells it from the others in the same response */
    enum unit unit;
    bool is_steady; /* it refills bit by bit; else all at once */
    bool is_bare;   /* its reset is a whole number, and only taken to be of seconds */
    double size;    /* 0 if unknown */
    double left;
    nanos reset; /* from now until it is full; negative if unknown */
    nanos slack; /* by how much that may be overstated */
};

struct answer {
    unsigned status; /* 0 for a turn in a tunnel, which counts as accepted */
    bool is_refusal;
    bool is_global; /* the refusal is not its bucket's alone */
    bool is_cached; /* so what it announces is left out */
    nanos wait;     /* that a refusal asks for; 0 if it names none */
    char bucket[BUCKET_NAME_SIZE];
    size_t count;
    struct announcement announced[MOST_ANNOUNCED];
};
