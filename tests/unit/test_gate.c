/* Rates, back-off, retries, adaptive limits, groups and priorities, on a fake clock. */
#include "dispatch_rig.h"

static void thirty_a_minute_start_two_seconds_apart(void **state UNUSED)
{
    rig.fallback.interval = 2 * SECOND;
    submit_many("a", 31);
    assert_int_equal(host_row("a")->hold, HOLD_RATE);
    for (int call = 1; call <= 30; call++) {
        finish(call - 1);
        pass(2 * SECOND - 1);
        assert_admitted("");
        pass(1);
        assert_int_equal(next_admitted(), call);
    }
    assert_int_equal(dispatcher_deadline(&rig.dispatcher), NEVER);
}

static void idleness_earns_a_burst_and_no_more(void **state UNUSED)
{
    rig.fallback = POLICY(.max_requests = 64, .interval = SECOND, .burst = 3);
    submit("a");
    pass(100 * SECOND);
    submit_many("a", 5);
    assert_int_equal(host_row("a")->queued, 2);
    pass(SECOND);
    assert_admitted("4");
}

static void a_late_timer_costs_no_rate_but_a_stall_is_not_made_up(void **state UNUSED)
{
    rig.fallback = POLICY(.max_requests = 64, .interval = MILLISECOND, .burst = 1);
    submit_many("a", 50);
    pass(3 * MILLISECOND);
    assert_admitted("1 2 3");
    pass(SECOND);
    assert_admitted("4 5 6 7 8 9");
}

static void a_reload_keeps_the_debt_at_the_new_rate(void **state UNUSED)
{
    rig.fallback.interval = 3600 * SECOND;
    submit_many("a", 2);
    answer(0, 200, 0);
    pass(1800 * SECOND);
    reload();
    assert_int_equal(host_row("a")->hold_left, 1800 * SECOND);
    rig.fallback.interval = 2 * SECOND;
    rig.fallback.group = "joined";
    reload();
    assert_int_equal(host_row("a")->hold_left, SECOND);
    assert_admitted("");
}

static void after_retry_after_one_call_goes_first(void **state UNUSED)
{
    submit("a");
    answer(0, 429, 2 * SECOND);
    finish(0);
    submit_many("a", 5);
    assert_int_equal(submit("b"), SUBMISSION_STARTED);
    assert_int_equal(host_row("a")->hold, HOLD_BACK_OFF);
    pass(2 * SECOND - 1);
    assert_admitted("");
    pass(1);
    assert_admitted("1");
    assert_int_equal(host_row("a")->hold, HOLD_PROBE);

    finish(1); /* without an answer */
    assert_admitted("2");
    answer(2, 503, -1);
    assert_admitted("3");
    answer(3, 404, -1);
    assert_admitted("4 5");
}

static void an_answer_from_before_the_pause_ends_no_trial(void **state UNUSED)
{
    submit_many("a", 2);
    answer(0, 503, SECOND);
    submit_many("a", 2);
    pass(SECOND);
    answer(1, 200, -1);
    assert_admitted("2");
}

static void a_pause_is_capped_and_needs_a_refusal(void **state UNUSED)
{
    submit("a");
    answer(0, 301, SECOND);
    assert_int_equal(host_row("a")->hold, HOLD_NONE);
    answer(0, 429, NEVER);
    assert_int_equal(host_row("a")->hold_left, 60 * SECOND);

    rig.fallback.max_pause = 0;
    reload();
    submit("b");
    answer(1, 429, SECOND);
    assert_int_equal(submit("b"), SUBMISSION_STARTED);
    assert_int_equal(submit("b"), SUBMISSION_STARTED);
}

static void retries_lead_the_line_after_the_pause(void **state UNUSED)
{
    limit("a", 3);
    submit_many("a", 5);
    for (int call = 0; call < 3; call++) {
        answer(call, 429, SECOND);
        retry(call, 1);
    }
    pass(SECOND);
    assert_admitted("0");
    answer(0, 200, -1);
    assert_admitted("1 2");
}

static void a_retrys_delay_doubles_and_holds_nobody_else(void **state UNUSED)
{
    submit("a");
    const nanos delays[] = {250, 500, 1000, 2000, 4000, 8000, 16000, 32000, 32000};
    for (unsigned i = 0; i < COUNT_OF(delays); i++) {
        retry(0, i + 1);
        assert_int_equal(host_row("a")->hold, HOLD_RETRY_DELAY);
        assert_int_equal(submit("a"), SUBMISSION_STARTED);
        finish(rig.submitted - 1);
        pass(delays[i] * MILLISECOND - 1);
        assert_admitted("");
        pass(1);
        assert_admitted("0");
    }
}

struct tally {
    unsigned served, refused;
};

/* Forty clients against a server that refuses at once past its limit, and answers in rounds. */
static struct tally serve_rounds(unsigned hidden_limit, unsigned rounds)
{
    static int serving[RIG_CALLS];
    static unsigned busy;
    struct tally tally = {0};
    if (!rig.submitted) {
        dispatcher_pause(&rig.dispatcher, NULL);
        submit_many("a", 40);
        dispatcher_resume(&rig.dispatcher, NULL);
        busy = 0;
    }
    for (unsigned round = 0; round < rounds; round++) {
        for (int call; (call = next_admitted()) >= 0;) {
            serving[busy++] = call;
            if (busy > hidden_limit) {
                answer(serving[--busy], 429, -1);
                retry(call, 1);
                tally.refused++;
            }
        }
        pass(50 * MILLISECOND);
        for (; busy; tally.served++) {
            int call = serving[--busy];
            answer(call, 200, -1);
            finish(call);
            assert_int_equal(submit_again(call, "a", (struct ask){.if_full = IF_FULL_WAIT}),
                             SUBMISSION_QUEUED);
        }
    }
    return tally;
}

static void an_adaptive_limit_follows_a_hidden_one(void **state UNUSED)
{
    rig.fallback = POLICY(.max_requests = 32, .adaptive = true);
    const unsigned hidden_limits[] = {6, 20, 3, 1, 12};
    for (size_t i = 0; i < COUNT_OF(hidden_limits); i++) {
        if (i)
            serve_rounds(hidden_limits[i], 100);
        struct tally tally = serve_rounds(hidden_limits[i], 300);
        assert_in_range(tally.refused, 1, tally.served * 3 / 100);
        assert_true(tally.served >= hidden_limits[i] * 300 * 85 / 100);
    }
    serve_rounds(100, 100);
    assert_int_equal(host_row("a")->limit, 32);
}

static void a_burst_of_refusals_narrows_once(void **state UNUSED)
{
    rig.fallback = POLICY(.max_requests = 8, .adaptive = true);
    submit_many("a", 20);
    for (int call = 0; call < 7; call++)
        answer(call, 200, -1);
    assert_admitted("1 2 3 4 5 6 7");
    for (int call = 0; call < 8; call++)
        answer(call, 429, -1);
    assert_int_equal(host_row("a")->limit, 6);
}

static void tunnels_alone_leave_an_adaptive_limit_at_its_most(void **state UNUSED)
{
    rig.fallback.adaptive = true;
    for (int i = 0; i < 5; i++)
        assert_int_equal(submit_call("a", (struct ask){.kind = CALL_TURN}), SUBMISSION_STARTED);
}

static void a_group_shares_its_limit_rate_and_pause(void **state UNUSED)
{
    *rule_for("a") = *rule_for("b") =
        POLICY(.group = "c", .max_requests = 2, .interval = SECOND, .burst = 2);
    submit("a");
    submit("b");
    submit("b");
    submit("a");
    assert_int_equal(submit("c"), SUBMISSION_STARTED); /* a host, though named like the group */
    assert_int_equal(host_row("a")->hold, HOLD_HOST_LIMIT);
    assert_string_equal(host_row("a")->group, "c");
    finish(0);
    assert_int_equal(host_row("b")->hold, HOLD_RATE);
    pass(SECOND);
    assert_admitted("2");
    answer(1, 429, 9 * SECOND);
    assert_int_equal(host_row("a")->hold, HOLD_BACK_OFF);
}

static void submit_at(const char *host, uint8_t level, int count)
{
    while (count--)
        submit_call(host, (struct ask){.level = level, .if_full = IF_FULL_WAIT});
}

static void check_priorities(const char *low_host, const char *high_host)
{
    dispatcher_pause(&rig.dispatcher, NULL);
    rig.fallback.max_requests = 64;
    submit_at(low_host, 0, 3);
    submit_at(high_host, PRIORITY_LEVELS - 1, 15);
    dispatcher_resume(&rig.dispatcher, NULL);
    assert_admitted("3 4 5 6 7 8 9 0 10 11 12 13 14 15 16 1 17 2");
}

static void a_low_priority_gets_every_eighth_start_of_its_host(void **state UNUSED)
{
    check_priorities("a", "a");
}

static void a_low_priority_gets_every_eighth_start_among_hosts(void **state UNUSED)
{
    check_priorities("a", "b");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(thirty_a_minute_start_two_seconds_apart),
        RIG_TEST(idleness_earns_a_burst_and_no_more),
        RIG_TEST(a_late_timer_costs_no_rate_but_a_stall_is_not_made_up),
        RIG_TEST(a_reload_keeps_the_debt_at_the_new_rate),
        RIG_TEST(after_retry_after_one_call_goes_first),
        RIG_TEST(an_answer_from_before_the_pause_ends_no_trial),
        RIG_TEST(a_pause_is_capped_and_needs_a_refusal),
        RIG_TEST(retries_lead_the_line_after_the_pause),
        RIG_TEST(a_retrys_delay_doubles_and_holds_nobody_else),
        RIG_TEST(an_adaptive_limit_follows_a_hidden_one),
        RIG_TEST(a_burst_of_refusals_narrows_once),
        RIG_TEST(tunnels_alone_leave_an_adaptive_limit_at_its_most),
        RIG_TEST(a_group_shares_its_limit_rate_and_pause),
        RIG_TEST(a_low_priority_gets_every_eighth_start_of_its_host),
        RIG_TEST(a_low_priority_gets_every_eighth_start_among_hosts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
