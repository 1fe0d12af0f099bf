/* Under random use of every feature at once, the dispatcher decides as the scanning model does. */
#include "dispatch_model.h"
#include "dispatch_rig.h"

enum {
    SEEDS = 400,
    STEPS = 1500,
};

static const char *const host_names[MODEL_HOSTS] = {"0", "1", "2", "3", "4"};
static unsigned seed, random_state;

static unsigned below(unsigned bound)
{
    return (unsigned)rand_r(&random_state) % bound;
}

static bool one_in(unsigned chances)
{
    return below(chances) == 0;
}

/* Under the other seeds, reloads move hosts between groups instead. */
static bool has_credentials(void)
{
    return seed % 2;
}

static struct host_policy random_policy(const char *group)
{
    return (struct host_policy){
        .group = group,
        .max_requests = 1 + below(5),
        .interval = one_in(3) ? (1 + below(200)) * MILLISECOND : 0,
        .burst = 1 + below(3),
        .quotas.at[0] = {has_credentials() && one_in(3) ? 1 + below(6) : 0, 200 * MILLISECOND},
        .per = has_credentials() && one_in(2) ? PER_CREDENTIAL : PER_HOST,
        .max_pause = 100 * MILLISECOND * below(4),
        .announced = true,
        .adaptive = one_in(3),
    };
}

static struct host_policy find_policy(const void *source UNUSED, const char *host)
{
    return model.hosts[*host - '0'].policy;
}

static void reload_at_random(void)
{
    struct host_policy groups[MODEL_GROUPS] = {random_policy("0"), random_policy("1")};
    for (int i = 0; i < MODEL_HOSTS; i++) {
        unsigned group = has_credentials() ? (unsigned)i / 2 : below(2 * MODEL_GROUPS);
        model.hosts[i].policy = group < MODEL_GROUPS ? groups[group] : random_policy(NULL);
        model.hosts[i].policy.unlimited = one_in(12);
    }
    model.settings = rig.settings = (struct dispatcher_settings){
        .max_requests = 1 + below(10),
        .max_queued = 10 + below(MODEL_CALLS),
        .dial_window = below(4),
        .policies.find = find_policy,
    };
    reload();
    model_reload();
}

static void submit_at_random(int number)
{
    struct ask ask = {
        .kind = one_in(2) ? CALL_REQUEST : (enum call_kind)below(CALL_DIAL + 1),
        .level = (uint8_t)(one_in(2) ? 0 : below(PRIORITY_LEVELS)),
        .unlimited = one_in(20),
        .if_full = one_in(20) ? IF_FULL_REFUSE : IF_FULL_WAIT,
    };
    if (ask.kind == CALL_TURN && one_in(10))
        ask.if_full = IF_FULL_GO_ON;
    ask.route = ask.kind == CALL_REQUEST;
    ask.credential = ask.route && has_credentials() ? below(MODEL_CREDENTIALS) : 0;
    int host = (int)below(MODEL_HOSTS);
    enum submission expected = model_submit(number, &ask, host);
    assert_int_equal(submit_again(number, host_names[host], ask), expected);
}

static void end_at_random(int number)
{
    enum outcome outcome = one_in(4) ? OUTCOME_CLIENT_LEFT : OUTCOME_OK;
    finish_with(number, outcome);
    model_finish(number, outcome);
}

static void answer_at_random(int number)
{
    static const unsigned statuses[] = {200, 200, 200, 200, 200, 500, 429, 503};
    unsigned status = statuses[below(COUNT_OF(statuses))];
    struct answer answer = {status, .is_refusal = status == 429 || status == 503};
    answer.wait = answer.is_refusal && one_in(2) ? 100 * MILLISECOND * below(5) : 0;
    if (has_credentials() && !one_in(3)) {
        strcpy(answer.bucket, "core");
        answer.announced[answer.count++] =
            (struct announcement){.is_steady = one_in(2),
                                  .size = 4,
                                  .left = below(4),
                                  .reset = 100 * MILLISECOND * below(5)};
    }
    answer_with(number, answer);
    model_answered(number, &answer);
}

static void use_call_at_random(int number)
{
    struct call *call = &rig.calls[number];
    bool is_answerable = call->state == CALL_RUNNING && call->ask.kind == CALL_REQUEST;
    unsigned amount = 1 + below(3);
    if (call->state == CALL_IDLE) {
        submit_at_random(number);
    } else if (call->state == CALL_QUEUED && !one_in(4)) {
        if (one_in(4)) {
            dispatcher_hurry(&rig.dispatcher, call);
            model_hurry(number);
        }
    } else if (is_answerable && one_in(2)) {
        answer_at_random(number);
    } else if (is_answerable && !call->is_exempt && one_in(4)) {
        retry(number, amount);
        model_retry(number, amount);
    } else {
        end_at_random(number);
    }
}

static void steer_at_random(void)
{
    int host = (int)below(MODEL_HOSTS + 1) - 1;
    const char *name = host < 0 ? NULL : host_names[host];
    unsigned most = 1 + below(8);
    if (one_in(6)) {
        reload_at_random();
    } else if (one_in(3)) {
        limit(name, most);
        model_set_limit(host, most);
    } else if (one_in(5)) {
        assert_true(dispatcher_pause(&rig.dispatcher, name));
        model_pause(host);
    } else {
        dispatcher_resume(&rig.dispatcher, name);
        model_resume(host);
    }
}

/* Sometimes the timer is late, and something else happens first. */
static void pass_at_random(void)
{
    model.now = rig.dispatcher.now += below(60) * MILLISECOND;
    if (one_in(3))
        return;
    pass(0);
    model_advance();
}

/* Returns how many calls were promoted to slots. */
static int compare(void)
{
    int promoted = 0;
    for (int number; (number = next_admitted()) >= 0;)
        if (call_holds_slot(&rig.calls[number]) &&
            (promoted == model.promoted_count || number != model.promoted[promoted++]))
            fail_msg("seed %u: call %d was promoted out of order", seed, number);
    assert_int_equal(promoted, model.promoted_count);
    model.promoted_count = 0;

    unsigned in_state[CALL_RUNNING + 1] = {0};
    for (int i = 0; i < MODEL_CALLS; i++) {
        if (rig.calls[i].state != model.calls[i].state)
            fail_msg("seed %u: call %d is in the wrong state", seed, i);
        in_state[model.calls[i].state]++;
    }
    const struct totals *totals = &rig.dispatcher.totals;
    assert_int_equal(totals->queued, in_state[CALL_QUEUED]);
    assert_int_equal(totals->running + totals->dialling, in_state[CALL_RUNNING]);
    return promoted;
}

static void the_dispatcher_decides_as_the_model_does(void **state)
{
    int promoted = 0;
    for (seed = 1; seed <= SEEDS; seed++) {
        random_state = seed;
        rig_set_up(state);
        model = (struct model){.now = rig.dispatcher.now};
        reload_at_random();
        for (int step = 0; step < STEPS; step++) {
            if (one_in(30))
                steer_at_random();
            else if (one_in(8))
                pass_at_random();
            else
                use_call_at_random((int)below(MODEL_CALLS));
            promoted += compare();
        }
        assert_int_equal(snapshot()->host_count, model.arrivals);
        rig_tear_down(state);
        model_free();
    }
    assert_in_range(promoted, SEEDS * STEPS / 50, SEEDS * STEPS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_dispatcher_decides_as_the_model_does),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
