/* What the settings say about one host, once all the rules that match it are merged. */
#pragma once

#include "base/clock.h"
#include "base/common.h"

enum {
    PRIORITY_LEVELS = 8, /* the most distinct listener priorities */
    MOST_QUOTAS = 6,
};

enum tunnel_count {
    COUNT_REQUESTS,
    COUNT_CONNECTIONS,
};

enum inspection {
    INSPECT_AUTO, /* where that is both needed and safe; see inspect/choice.h */
    INSPECT_NEVER,
    INSPECT_ALWAYS,
};

/* Whose the rate and the quotas are. */
enum quota_owner {
    PER_HOST,
    PER_CREDENTIAL,
};

/* Shortest span first. Those not in use are zeroed. */
struct quotas {
    struct quota_rule {
        uint64_t starts;
        nanos span;
    } at[MOST_QUOTAS];
};

struct host_policy {
    const char *group; /* NULL if the host has limits of its own */
    nanos interval;    /* between starts; 0 if there is no rate */
    struct quotas quotas;
    nanos max_pause;
    unsigned max_requests;
    unsigned burst;
    unsigned retries;
    enum quota_owner per;
    enum tunnel_count count;
    enum inspection inspect;
    bool unlimited;
    bool announced; /* the quotas that responses announce are followed */
    bool adaptive;
    bool shared; /* across the fleet, if there is one */
};
