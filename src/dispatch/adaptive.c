#include "dispatch/adaptive.h"

/* Before a refused limit is tried again. These bound the shares of refusals and of unused slots. */
enum {
    LEAST_ANSWERS_BEFORE_TRY = 64,
    LEAST_ROUNDS_BEFORE_TRY = 8,
};

static unsigned answers_to_widen(const struct adaptive *adaptive)
{
    if (!adaptive->refused_at)
        return 1;
    if (adaptive->limit + 1 != adaptive->refused_at)
        return adaptive->limit;
    return MAX(LEAST_ANSWERS_BEFORE_TRY, LEAST_ROUNDS_BEFORE_TRY * adaptive->limit);
}

void adaptive_accept(struct adaptive *adaptive, int64_t serial, unsigned running, unsigned most)
{
    /* An answer says nothing about a limit that was not in use. */
    if (serial <= adaptive->cut_serial || running < adaptive->limit || adaptive->limit >= most)
        return;
    if (++adaptive->accepted >= answers_to_widen(adaptive)) {
        adaptive->limit++;
        adaptive->accepted = 0;
    }
}

void adaptive_refuse(struct adaptive *adaptive, int64_t serial, int64_t last_serial)
{
    if (serial <= adaptive->cut_serial)
        return;
    unsigned limit = adaptive->limit;
    *adaptive = (struct adaptive){
        .limit = MAX(1, limit - (limit + 3) / 4),
        .refused_at = MAX(2, limit),
        .cut_serial = last_serial,
    };
}
