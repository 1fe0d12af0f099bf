/* What the dispatcher holds at one moment, as a copy that any thread may read at leisure. */
#pragma once

#include "base/outcome.h"
#include "dispatch/call.h"

/* Why a host's next call cannot start: the constant, its name for scripts, and words for people. */
#define HOLDS(X)                                                                                   \
    X(NONE, "none", "")                                                                            \
    X(PAUSED, "paused", "paused")                                                                  \
    X(BACK_OFF, "back_off", "Retry-After")                                                         \
    X(PROBE, "probe", "restart after a pause")                                                     \
    X(HOST_LIMIT, "host_limit", "host limit")                                                      \
    X(ADAPTIVE_LIMIT, "adaptive_limit", "adaptive limit")                                          \
    X(RATE, "rate", "rate")                                                                        \
    X(QUOTA, "quota", "quota")                                                                     \
    X(ANNOUNCED, "announced_quota", "quota that the host announces")                               \
    X(FLEET_LIMIT, "fleet_limit", "fleet limit")                                                   \
    X(FLEET_SHARE, "fleet_share", "share of the fleet limit")                                      \
    X(REDIS, "redis", "waiting for Redis")                                                         \
    X(GLOBAL_LIMIT, "global_limit", "global limit")                                                \
    X(RETRY_DELAY, "retry_delay", "delay before a retry")                                          \
    X(DIAL_WINDOW, "dial_window", "tunnels dialled ahead")

enum hold {
#define X(constant, name, words) HOLD_##constant,
    HOLDS(X)
#undef X
    HOLD_COUNT
};

struct hold_info {
    const char *name, *words;
};

extern const struct hold_info holds[HOLD_COUNT];

struct verdict {
    enum hold hold;
    nanos until; /* NEVER if time alone does not end the hold */
};

enum fleet_state {
    FLEET_NONE,       /* none is configured */
    FLEET_CONNECTING, /* Redis has been out of reach for less than a lease; shared hosts wait */
    FLEET_CONNECTED,
    FLEET_DEGRADED, /* for longer; each shared host gets this daemon's share */
};

extern const char *const fleet_state_names[];

/* A daemon, with its calls to shared hosts as of its last renewal. */
struct fleet_member {
    char name[96];
    unsigned running, queued;
};

struct fleet_status {
    enum fleet_state state;
    const char *trouble;      /* unless connected: static words that follow "Redis" */
    unsigned members;         /* as last known, this daemon included */
    unsigned running, queued; /* of them all */
};

struct totals {
    unsigned running;   /* with the unlimited calls, without the dials */
    unsigned unlimited; /* of those running */
    unsigned queued;
    unsigned dialling; /* tunnels that have leave to dial */
    unsigned max_requests;
    unsigned max_queued;
    bool paused;
    nanos idle_since; /* when the last call finished */
    struct fleet_status fleet;
};

static inline bool totals_are_idle(const struct totals *totals)
{
    return !totals->running && !totals->queued && !totals->dialling;
}

/* What has become of a host's calls since it was last forgotten. */
struct host_history {
    uint64_t finished;
    uint64_t errors;         /* of those, the ones that ended in one of the proxy's errors */
    uint64_t gave_up;        /* calls whose client left while they waited */
    uint64_t refusals;       /* answers */
    enum outcome last_error; /* OUTCOME_OK if there has been none */
    nanos last_error_at;
    nanos troubled_at; /* when it last had any of those three; 0 if never */
};

struct quota_snapshot {
    unsigned credential; /* a serial number, which says nothing of its value; 0 if it has none */
    bool announced;      /* by the origin; else configured */
    char bucket[48];     /* the origin's name for it, if any */
    const char *unit;    /* static: "requests", "tokens" */
    double size, level;  /* a size of 0 is unknown */
    nanos reset;         /* from now until it is full */
    nanos paused_for;
};

struct host_snapshot {
    const char *name;
    const char *group; /* NULL if none; else the limit, rate and hold are the group's */
    unsigned running;  /* with the unlimited calls */
    unsigned queued;
    unsigned limit; /* in force now */
    /* Any combination of these can occur. */
    bool unlimited;     /* by its rule */
    bool estimated;     /* its count rests on turns in tunnels */
    bool paused;        /* by the operator */
    bool had_trouble;   /* lately; see its history */
    enum hold hold;     /* HOLD_NONE if nothing waits, unless the host is paused or backing off */
    nanos hold_left;    /* until that hold ends by itself; 0 if it is not a matter of time */
    nanos oldest_wait;  /* 0 if nothing waits */
    nanos longest_wait; /* of any call that no longer waits */
    unsigned peak;      /* the most that ran at once */
    nanos interval;     /* between starts; 0 if there is no rate */
    struct host_history history;
    struct quota_snapshot *quotas; /* the most spent few */
    size_t quota_count, quotas_left_out;
    enum sharing {
        SHARING_NONE,
        SHARING_UNHEARD,
        SHARING_HEARD, /* Redis has lately told it the two counts that follow */
    } sharing;
    unsigned fleet_running, fleet_queued;
};

struct call_snapshot {
    const char *host;
    nanos age;              /* time in this state */
    struct endpoint client; /* zeroed if it has none */
    char method[18];        /* cut to fit */
    enum call_kind kind;
    enum call_state state;
    bool unlimited;
};

/* Hosts come in no order, idle ones too. A host's calls are together: running, then queued. */
struct snapshot {
    struct totals totals;
    struct host_snapshot *hosts;
    size_t host_count;
    struct call_snapshot *calls;
    size_t call_count;
    struct fleet_member *members;
    size_t member_count;
};
