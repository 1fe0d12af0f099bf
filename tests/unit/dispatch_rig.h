/* A dispatcher on a fake clock, with calls that are named by number in order of submission. */
#pragma once

#include "dispatch/claims.h"
#include "dispatch/dials.h"
#include "dispatch/steering.h"
#include "unit.h"

enum {
    RIG_CALLS = 512,
    RIG_RULES = 4,
};

struct rig {
    struct dispatcher dispatcher;
    struct dispatcher_settings settings;

    struct host_policy fallback;
    struct {
        const char *host;
        struct host_policy policy;
    } rules[RIG_RULES];

    struct call calls[RIG_CALLS];
    int submitted;
};

extern struct rig rig;

/* The limits begin as 64 and 5. */
int rig_set_up(void **state);
int rig_tear_down(void **state);
#define RIG_TEST(test) cmocka_unit_test_setup_teardown(test, rig_set_up, rig_tear_down)

/* A policy with the defaults, and then these members. */
#define POLICY(...) ((struct host_policy){.max_pause = 60 * SECOND, .announced = true, __VA_ARGS__})

/* Changes to the rig's settings, fallback and rules take effect at the next reload. */
struct host_policy *rule_for(const char *host);
void reload(void);

enum submission submit_call(const char *host, struct ask ask);
enum submission submit_again(int call, const char *host, struct ask ask);
enum submission submit(const char *host);
void submit_many(const char *host, int count);

void finish(int call);
void finish_with(int call, enum outcome outcome);
void answer(int call, unsigned status, nanos retry_after);
struct reaction answer_with(int call, struct answer answer);
void retry(int call, unsigned attempt);
void limit(const char *host, unsigned most);
void pass(nanos time);

/* The number of the next call that waited and now runs, or -1. */
int next_admitted(void);

/* Those numbers, all of them, as in "2 0 1". */
const char *admitted(void);
#define assert_admitted(numbers) assert_string_equal(admitted(), numbers)

/* Valid until the next of either. */
const struct snapshot *snapshot(void);
const struct host_snapshot *host_row(const char *host);
