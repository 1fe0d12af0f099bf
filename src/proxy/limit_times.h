/* The waits and resets in a response's fields, in all the forms that servers give them. */
#pragma once

#include "base/clock.h"
#include "http/fields.h"

/* What turns an origin's dates into waits. */
struct origin_clock {
    const struct fields *fields; /* of the response, for its Date */
    nanos calendar;              /* this machine's time since 1970; 0 to have it read */
};

struct limit_time {
    enum time_form {
        TIME_UNKNOWN,
        TIME_NUMBER,   /* "30", "1.874" */
        TIME_DURATION, /* "6m0s" */
        TIME_MOMENT,   /* Unix time, or a date as in HTTP */
        TIME_RFC_3339,
    } form;
    bool is_whole; /* it is given in whole seconds */
    nanos wait;    /* from now; never negative */
    nanos slack;   /* by how much that may be overstated */
};

/* `unit` is that of a bare number that is no Unix time. */
struct limit_time limit_time_read(const char *text, nanos unit, struct origin_clock *clock);
