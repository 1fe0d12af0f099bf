#include "dispatch_rig.h"

#include <stdio.h>

struct rig rig;

static struct snapshot *last_snapshot;

static struct host_policy find_policy(const void *source UNUSED, const char *host)
{
    for (size_t i = 0; i < RIG_RULES && rig.rules[i].host; i++)
        if (strcmp(rig.rules[i].host, host) == 0)
            return rig.rules[i].policy;
    return rig.fallback;
}

int rig_set_up(void **state UNUSED)
{
    rig = (struct rig){
        .settings = {.max_requests = 64,
                     .max_queued = RIG_CALLS,
                     .dial_window = 2,
                     .policies.find = find_policy},
        .dispatcher.now = SECOND,
        .fallback = POLICY(.max_requests = 5, .burst = 1),
    };
    reload();
    return 0;
}

int rig_tear_down(void **state UNUSED)
{
    for (int i = 0; i < RIG_CALLS; i++) {
        admitted();
        if (call_is_live(&rig.calls[i]))
            finish(i);
    }
    dispatcher_destroy(&rig.dispatcher);
    free(last_snapshot);
    last_snapshot = NULL;
    return 0;
}

struct host_policy *rule_for(const char *host)
{
    size_t i = 0;
    while (rig.rules[i].host && strcmp(rig.rules[i].host, host) != 0)
        assert_true(++i < RIG_RULES);
    if (!rig.rules[i].host)
        rig.rules[i].policy = rig.fallback;
    rig.rules[i].host = host;
    return &rig.rules[i].policy;
}

void reload(void)
{
    assert_true(dispatcher_configure(&rig.dispatcher, &rig.settings));
}

enum submission submit_again(int call, const char *host, struct ask ask)
{
    struct call *place = &rig.calls[call];
    assert_false(call_is_live(place));
    *place = (struct call){.ask = ask};
    place->ask.host = host;
    return (ask.kind == CALL_DIAL ? dials_submit : dispatcher_submit)(&rig.dispatcher, place);
}

enum submission submit_call(const char *host, struct ask ask)
{
    return submit_again(rig.submitted++ % RIG_CALLS, host, ask);
}

enum submission submit(const char *host)
{
    return submit_call(host, (struct ask){.if_full = IF_FULL_WAIT});
}

void submit_many(const char *host, int count)
{
    while (count--)
        submit(host);
}

void finish_with(int call, enum outcome outcome)
{
    struct call *place = &rig.calls[call % RIG_CALLS];
    (place->ask.kind == CALL_DIAL ? dials_finish : dispatcher_finish)(&rig.dispatcher, place,
                                                                      outcome);
}

void finish(int call)
{
    finish_with(call, OUTCOME_OK);
}

struct reaction answer_with(int call, struct answer answer)
{
    answer.status = answer.status ?: 200;
    answer.is_refusal = answer.status == 429 || answer.status == 503;
    answer.wait = answer.is_refusal ? MAX(0, answer.wait) : 0;
    return dispatcher_answered(&rig.dispatcher, &rig.calls[call], &answer);
}

void answer(int call, unsigned status, nanos retry_after)
{
    answer_with(call, (struct answer){status, .wait = retry_after});
}

void retry(int call, unsigned attempt)
{
    dispatcher_retry(&rig.dispatcher, &rig.calls[call], attempt);
}

void limit(const char *host, unsigned most)
{
    assert_true(dispatcher_set_limit(&rig.dispatcher, host, most));
}

void pass(nanos time)
{
    rig.dispatcher.now += time;
    if (dispatcher_deadline(&rig.dispatcher) <= rig.dispatcher.now)
        dispatcher_advance(&rig.dispatcher);
}

int next_admitted(void)
{
    struct call *call = dispatcher_take_admitted(&rig.dispatcher);
    return call ? (int)(call - rig.calls) : -1;
}

const char *admitted(void)
{
    static char text[RIG_CALLS * sizeof "999"];
    char *end = text;
    *end = '\0';
    for (int call; (call = next_admitted()) >= 0;)
        end += sprintf(end, end == text ? "%d" : " %d", call);
    return text;
}

const struct snapshot *snapshot(void)
{
    free(last_snapshot);
    last_snapshot = malloc(dispatcher_snapshot_size(&rig.dispatcher, true));
    assert_non_null(last_snapshot);
    dispatcher_snapshot(&rig.dispatcher, last_snapshot, true);
    return last_snapshot;
}

const struct host_snapshot *host_row(const char *host)
{
    const struct snapshot *all = snapshot();
    for (size_t i = 0; i < all->host_count; i++)
        if (strcmp(all->hosts[i].name, host) == 0)
            return &all->hosts[i];
    return NULL;
}
