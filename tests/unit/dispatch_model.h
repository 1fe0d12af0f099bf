/*
 * The dispatcher's rules written the slow and obvious way: a flat array of calls, scanned afresh
 * for every count and every decision. It shares the allowances' own arithmetic, which has its own
 * tests. Each credential has one route and one bucket.
 */
#pragma once

#include "dispatch/steering.h"

enum {
    MODEL_CALLS = 48,
    MODEL_HOSTS = 5,
    MODEL_GROUPS = 2,
    MODEL_CREDENTIALS = 3,
};

struct model_call {
    struct call call; /* its ask, its serial and its time */
    int host;
    enum call_state state;
    bool exempt, at_front, drawn, in_bucket, paused;
    nanos retry_at; /* 0 unless it waits out a delay */
};

struct model_credential {
    struct allowances own, bucket;
};

struct model_gate {
    struct host_policy policy;
    bool paused;
    struct allowances allowances;
    struct model_credential credentials[MODEL_CREDENTIALS];
    uint64_t last_paused;
    nanos last_pause_ends;
    struct adaptive adaptive;
    unsigned overtakes;
};

struct model_host {
    struct host_policy policy; /* a group's name is one digit */
    struct model_gate *gate;   /* NULL until the host is first named */
    int arrival;
};

struct model {
    nanos now;
    struct dispatcher_settings settings;
    bool paused;
    unsigned overtakes;
    int64_t last_order;
    int arrivals;
    struct model_call calls[MODEL_CALLS];
    struct model_host hosts[MODEL_HOSTS];
    struct model_gate gates[MODEL_HOSTS + MODEL_GROUPS];

    int promoted[MODEL_CALLS]; /* calls that got a slot after waiting, in order */
    int promoted_count;
};

extern struct model model;

/* A host of -1 is the whole proxy. A reload follows changes to the settings and hosts' policies. */
void model_reload(void);
enum submission model_submit(int number, const struct ask *asked, int host);
void model_finish(int number, enum outcome outcome);
void model_answered(int number, const struct answer *answer);
void model_retry(int number, unsigned attempt);
void model_hurry(int number);
void model_pause(int host);
void model_resume(int host);
void model_set_limit(int host, unsigned limit);
void model_advance(void);
void model_free(void);
