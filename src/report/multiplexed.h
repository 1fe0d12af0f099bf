/* The hosts that report_multiplexed has named. Any thread may call these. */
#pragma once

#include "base/authority.h"

#define MULTIPLEXED_REMEDY_RUN "use 'headgate run --inspect'"
#define MULTIPLEXED_ADVICE                                                                         \
    "multiplexed HTTP/2 in a tunnel may exceed the limit; to hold it, " MULTIPLEXED_REMEDY_RUN     \
    ", or set 'inspect = true' for the host and use 'headgate env'"

enum {
    MULTIPLEXED_NAMES_KEPT = 10
};

/* The first hosts that have ever been so. */
struct multiplexed_history {
    char names[MULTIPLEXED_NAMES_KEPT][AUTHORITY_TEXT_SIZE];
    size_t count;
    bool has_more;
};

bool multiplexed_now(const char *host);
struct multiplexed_history multiplexed_history(void);
