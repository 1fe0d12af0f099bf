/* Quotas, announced and configured, and what a refusal pauses, on a fake clock. */
#include "dispatch_rig.h"

enum {
    ALICE = 1,
    BOB,
    CAROL
};
enum {
    CORE = 1,
    SEARCH,
    OTHER
};

static enum submission ask(uint64_t credential, uint32_t route)
{
    return submit_call(
        "a", (struct ask){.credential = credential, .route = route, .if_full = IF_FULL_WAIT});
}

static struct answer window(const char *bucket, double size, double left, nanos reset)
{
    struct answer answer = {.count = 1,
                            .announced = {{.size = size, .left = left, .reset = reset}}};
    memcpy(answer.bucket, bucket, strlen(bucket));
    return answer;
}

static struct answer refusal(struct answer answer, nanos wait)
{
    answer.status = 429;
    answer.wait = wait;
    return answer;
}

static void conclude(int call, struct answer answer)
{
    answer_with(call % RIG_CALLS, answer);
    finish(call);
}

/* One call that starts at once and is answered so. */
static void exchange(uint64_t credential, uint32_t route, struct answer answer)
{
    assert_int_equal(ask(credential, route), SUBMISSION_STARTED);
    conclude(rig.submitted - 1, answer);
}

static void a_spent_bucket_holds_only_the_calls_that_draw_on_it(void **state UNUSED)
{
    exchange(ALICE, CORE, window("core", 10, 9, 50 * SECOND));
    exchange(ALICE, SEARCH, window("search", 10, 0, 30 * SECOND));
    assert_int_equal(ask(ALICE, SEARCH), SUBMISSION_QUEUED);
    assert_int_equal(ask(ALICE, SEARCH), SUBMISSION_QUEUED);
    assert_int_equal(ask(ALICE, CORE), SUBMISSION_STARTED);
    assert_int_equal(ask(BOB, SEARCH), SUBMISSION_STARTED);

    const struct host_snapshot *host = host_row("a");
    assert_true(host->hold == HOLD_ANNOUNCED && host->hold_left == 30 * SECOND);
    assert_int_equal(host->quota_count, 2);
    assert_string_equal(host->quotas[0].bucket, "search");
    assert_true(host->quotas[1].level == 8 && host->quotas[1].size == 10);
    pass(30 * SECOND);
    assert_admitted("2");
    answer_with(2, window("search", 10, 9, 30 * SECOND));
    assert_admitted("3");
}

static void calls_under_way_count_and_answers_may_come_in_any_order(void **state UNUSED)
{
    for (int i = 0; i < 8; i++)
        ask(ALICE, CORE);
    conclude(3, window("", 6, 2, SECOND));
    assert_admitted("");
    const int order[] = {0, 4, 1, 2};
    for (size_t i = 0; i < COUNT_OF(order); i++)
        conclude(order[i], window("", 6, 5 - order[i], SECOND));
    assert_admitted("5");
}

static void unseen_routes_go_one_at_a_time_while_a_bucket_is_spent(void **state UNUSED)
{
    exchange(ALICE, CORE, window("core", 10, 0, 50 * SECOND));
    assert_int_equal(ask(ALICE, OTHER), SUBMISSION_STARTED);
    ask(ALICE, OTHER);
    ask(ALICE, OTHER);
    assert_admitted("");
    answer(1, 200, 0);
    assert_admitted("2 3");
}

static void unseen_routes_count_against_the_first_bucket_meanwhile(void **state UNUSED)
{
    ask(ALICE, CORE);
    ask(ALICE, SEARCH);
    conclude(0, window("core", 3, 2, SECOND));
    assert_int_equal(ask(ALICE, OTHER), SUBMISSION_STARTED);
    assert_int_equal(ask(ALICE, CORE), SUBMISSION_QUEUED);
    conclude(1, window("search", 3, 2, SECOND));
    assert_admitted("3");
}

static void a_route_with_several_sizes_is_held_only_while_all_are_spent(void **state UNUSED)
{
    exchange(ALICE, CORE, window("", 100, 50, 50 * SECOND));
    exchange(ALICE, CORE, window("", 10, 0, 20 * SECOND));
    exchange(ALICE, CORE, window("", 100, 0, 50 * SECOND));
    assert_int_equal(ask(ALICE, CORE), SUBMISSION_QUEUED);
    assert_int_equal(host_row("a")->hold_left, 20 * SECOND);
}

static void after_max_pause_one_call_goes_to_see(void **state UNUSED)
{
    exchange(ALICE, CORE, window("", 10, 0, 3600 * SECOND));
    ask(ALICE, CORE);
    ask(ALICE, CORE);
    pass(60 * SECOND - 1);
    assert_admitted("");
    pass(1);
    assert_admitted("1");
    assert_false(
        answer_with(1, refusal(window("", 10, 0, 3540 * SECOND), 3540 * SECOND)).may_retry);
}

static void a_zero_that_the_origin_does_not_mean_is_soon_ignored(void **state UNUSED)
{
    for (int i = 0; i < 3; i++) {
        pass(SECOND);
        exchange(ALICE, CORE, window("", 10, 0, SECOND));
    }
    exchange(ALICE, CORE, window("", 10, 0, SECOND));
    exchange(ALICE, CORE, refusal(window("", 10, 0, SECOND), SECOND));
    for (int i = 0; i < 4; i++) {
        assert_int_equal(ask(ALICE, CORE), SUBMISSION_QUEUED);
        pass(SECOND);
        conclude(next_admitted(), window("", 10, 0, SECOND));
    }
}

/* One call that may have to wait. Returns how many seconds it did. */
static int wait_and_exchange(struct answer answer)
{
    int seconds = 0;
    for (bool runs = ask(ALICE, CORE) == SUBMISSION_STARTED; !runs; seconds++) {
        pass(SECOND);
        runs = next_admitted() >= 0;
    }
    conclude(rig.submitted - 1, answer);
    return seconds;
}

static void a_zero_that_never_changes_holds_calls_only_at_first(void **state UNUSED)
{
    const struct answer zero = window("", 100, 0, 3600 * SECOND);
    const int waits[] = {0, 60, 0, 0, 0, 60, 60, 0, 0};
    for (size_t i = 0; i < COUNT_OF(waits); i++)
        assert_int_equal(wait_and_exchange(i == 4 ? refusal(zero, 3600 * SECOND) : zero), waits[i]);
}

static void a_zero_without_a_size_does_not_pace_calls_for_ever(void **state UNUSED)
{
    const int waits[] = {0, 5, 0, 0};
    for (size_t i = 0; i < COUNT_OF(waits); i++)
        assert_int_equal(wait_and_exchange(window("", 0, 0, 5 * SECOND)), waits[i]);
}

static void a_reset_of_zero_seconds_has_been_rounded_down(void **state UNUSED)
{
    struct answer answer = window("", 10, 1, 0);
    answer.announced[0].is_bare = true;
    exchange(ALICE, CORE, answer);
    assert_int_equal(ask(ALICE, CORE), SUBMISSION_STARTED);
    assert_int_equal(ask(ALICE, CORE), SUBMISSION_QUEUED);
}

static void a_zero_that_overlapping_calls_all_hear_is_believed(void **state UNUSED)
{
    exchange(ALICE, CORE, window("", 10, 5, 30 * SECOND));
    for (int i = 0; i < 5; i++)
        ask(ALICE, CORE);
    pass(MILLISECOND);
    for (int i = 1; i <= 5; i++)
        conclude(i, window("", 10, 0, 30 * SECOND));
    assert_int_equal(ask(ALICE, CORE), SUBMISSION_QUEUED);
}

static void a_reset_in_milliseconds_is_found_out(void **state UNUSED)
{
    const int waits[] = {0, 0, 60, 0, 2, 0, 2};
    for (size_t i = 0; i < COUNT_OF(waits); i++) {
        struct answer answer = window("", 2, i % 2 == 0, 2000 * SECOND);
        answer.announced[0].is_bare = true;
        assert_int_equal(wait_and_exchange(answer), waits[i]);
    }
}

static struct answer tokens(double left)
{
    struct answer answer = window("", 1000, left, (nanos)(1000 - left) * 10 * MILLISECOND);
    answer.announced[0].unit = UNIT_TOKENS;
    answer.announced[0].is_steady = true;
    return answer;
}

static void
a_call_that_costs_more_than_there_is_goes_alone_and_is_not_overtaken(void **state UNUSED)
{
    exchange(ALICE, CORE, tokens(900));
    exchange(ALICE, CORE, tokens(800));
    const struct ask huge = {
        .credential = ALICE, .route = CORE, .size = 1 << 20, .if_full = IF_FULL_WAIT};
    assert_int_equal(submit_call("a", huge), SUBMISSION_QUEUED);
    assert_int_equal(ask(ALICE, CORE), SUBMISSION_QUEUED);
    pass(2 * SECOND);
    assert_admitted("2");
    conclude(2, tokens(1000));
    assert_admitted("3");
}

static void a_second_refusal_pauses_the_next_wider_scope(void **state UNUSED)
{
    limit("a", 64);
    for (uint32_t route = CORE; route <= OTHER; route++)
        exchange(ALICE, route,
                 window((const char *[]){"", "core", "search", "other"}[route], 10, 5, SECOND));
    exchange(ALICE, CORE, refusal(window("core", 10, 5, SECOND), SECOND));
    assert_int_equal(ask(ALICE, CORE), SUBMISSION_QUEUED);
    exchange(ALICE, SEARCH, refusal(window("search", 10, 5, SECOND), SECOND));
    assert_int_equal(ask(ALICE, OTHER), SUBMISSION_QUEUED);
    exchange(CAROL, CORE, refusal(window("", 10, 0, SECOND), SECOND));
    exchange(BOB, CORE, refusal((struct answer){0}, SECOND));
    assert_int_equal(ask(0, CORE), SUBMISSION_QUEUED);
}

static void a_refusal_without_a_wait_pauses_ever_longer(void **state UNUSED)
{
    submit_many("a", 2);
    answer(0, 429, 0);
    answer(1, 429, 0);
    for (nanos length = 250 * MILLISECOND; length <= 2 * SECOND; length *= 2) {
        assert_int_equal(host_row("a")->hold_left, length);
        pass(length);
        exchange(0, 0, refusal((struct answer){0}, 0));
    }
    pass(4 * SECOND);
    exchange(0, 0, (struct answer){0});
    exchange(0, 0, refusal((struct answer){0}, 0));
    assert_int_equal(host_row("a")->hold_left, 250 * MILLISECOND);
}

static void the_restart_doubles_with_each_answer_or_second(void **state UNUSED)
{
    limit("a", 64);
    exchange(0, 0, refusal((struct answer){0}, SECOND));
    for (int i = 0; i < 15; i++)
        submit_call("a",
                    (struct ask){.kind = i ? CALL_REQUEST : CALL_TURN, .if_full = IF_FULL_WAIT});
    pass(SECOND);
    assert_admitted("1");
    pass(SECOND);
    assert_admitted("2 3");
    answer(3, 200, 0);
    assert_admitted("4 5 6 7");
    answer(2, 200, 0);
    assert_admitted("");
}

static void each_credential_can_have_the_quota_to_itself(void **state UNUSED)
{
    rig.fallback.quotas.at[0] = (struct quota_rule){1, 3600 * SECOND};
    rig.fallback.per = PER_CREDENTIAL;
    exchange(ALICE, CORE, (struct answer){0});
    assert_int_equal(ask(ALICE, CORE), SUBMISSION_QUEUED);
    assert_int_equal(ask(BOB, CORE), SUBMISSION_STARTED);
    rig.fallback.group = "moved";
    reload();
    assert_admitted("");
    assert_int_equal(host_row("a")->hold, HOLD_QUOTA);
}

static void a_call_that_connects_slowly_delays_the_next(void **state UNUSED)
{
    rig.fallback.interval = 200 * MILLISECOND;
    submit_many("a", 2);
    pass(300 * MILLISECOND);
    dispatcher_sent(&rig.dispatcher, &rig.calls[0]);
    pass(200 * MILLISECOND - 1);
    assert_admitted("");
    pass(1);
    assert_admitted("1");
}

static void a_call_that_has_waited_elsewhere_keeps_its_place(void **state UNUSED)
{
    limit("a", 1);
    submit_many("a", 2);
    pass(2 * SECOND);
    submit("a");
    submit_call("a",
                (struct ask){.arrived_at = rig.dispatcher.now - SECOND, .if_full = IF_FULL_WAIT});
    limit("a", 4);
    assert_admitted("1 3 2");
}

static void a_flood_of_credentials_is_bounded_and_spares_the_one_that_owes_most(void **state UNUSED)
{
    exchange(ALICE, CORE, window("", 10, 0, 3600 * SECOND));
    for (uint64_t credential = 100; credential < 100100; credential++)
        exchange(credential, CORE, window("", 10, 9, SECOND));
    assert_in_range(HASH_COUNT(rig.dispatcher.hosts.credentials.by_key), 10000,
                    MOST_CREDENTIAL_PARTS / 2 + 1);
    assert_int_equal(ask(ALICE, CORE), SUBMISSION_QUEUED);
}

static void a_window_that_another_member_dated_is_not_entered_early(void **state UNUSED)
{
    exchange(ALICE, CORE, window("", 10, 0, SECOND));
    struct allowances own = {0};
    json_t *saved =
        allowances_save(&rig.dispatcher.hosts.credentials.by_key->buckets->allowances, 0);
    nanos now = rig.dispatcher.now;
    allowances_merge(&own, saved, &(struct provenance){now, 10 * MILLISECOND, .member = 1});
    allowances_set_max_pause(&own, 60 * SECOND, now);
    assert_in_range(allowances_check(&own, &(struct call){0}, now).until, now + SECOND,
                    now + SECOND + CLOCK_TOLERANCE);
    json_decref(saved);
    allowances_clear(&own);
}

/* Two logs take turns, as two daemons do, and hear of each other's starts only through records. */
static void check_quota(struct quota_rule rule, unsigned seed)
{
    static nanos starts[3000];
    struct allowances lists[2] = {0};
    const struct host_policy policy = {.quotas.at[0] = rule};
    allowances_configure(&lists[0], &policy, 0);
    allowances_configure(&lists[1], &policy, 0);
    nanos now = SECOND;
    for (size_t i = 0, turn = 0; i < COUNT_OF(starts); i++) {
        if (rand_r(&seed) % 8 == 0) {
            json_t *saved = allowances_save(&lists[turn], 12345);
            turn = !turn;
            allowances_merge(&lists[turn], saved, &(struct provenance){.now = now, .shift = 12345});
            json_decref(saved);
        }
        struct call call = {0};
        nanos asked_at = now += rand_r(&seed) % (rule.span / (nanos)rule.starts);
        struct verdict verdict = allowances_check(&lists[turn], &call, now);
        starts[i] = now = verdict.hold ? verdict.until : now;
        allowances_tell(&lists[turn], CALL_STARTS, &call, NULL, now);
        nanos ideal = MAX(asked_at, i < rule.starts ? 0 : starts[i - rule.starts] + rule.span);
        assert_in_range(now, ideal, ideal + rule.span / 20);
    }
    allowances_clear(&lists[0]);
    allowances_clear(&lists[1]);
}

static void no_span_holds_more_than_the_quota_and_little_time_is_lost(void **state UNUSED)
{
    const uint64_t sizes[] = {1, 7, 128, 129, 1000};
    for (unsigned i = 0; i < COUNT_OF(sizes); i++)
        check_quota((struct quota_rule){sizes[i], 2 * SECOND}, i);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_spent_bucket_holds_only_the_calls_that_draw_on_it),
        RIG_TEST(calls_under_way_count_and_answers_may_come_in_any_order),
        RIG_TEST(unseen_routes_go_one_at_a_time_while_a_bucket_is_spent),
        RIG_TEST(unseen_routes_count_against_the_first_bucket_meanwhile),
        RIG_TEST(a_route_with_several_sizes_is_held_only_while_all_are_spent),
        RIG_TEST(after_max_pause_one_call_goes_to_see),
        RIG_TEST(a_zero_that_the_origin_does_not_mean_is_soon_ignored),
        RIG_TEST(a_zero_that_never_changes_holds_calls_only_at_first),
        RIG_TEST(a_zero_without_a_size_does_not_pace_calls_for_ever),
        RIG_TEST(a_reset_of_zero_seconds_has_been_rounded_down),
        RIG_TEST(a_zero_that_overlapping_calls_all_hear_is_believed),
        RIG_TEST(a_reset_in_milliseconds_is_found_out),
        RIG_TEST(a_call_that_costs_more_than_there_is_goes_alone_and_is_not_overtaken),
        RIG_TEST(a_second_refusal_pauses_the_next_wider_scope),
        RIG_TEST(a_refusal_without_a_wait_pauses_ever_longer),
        RIG_TEST(the_restart_doubles_with_each_answer_or_second),
        RIG_TEST(each_credential_can_have_the_quota_to_itself),
        RIG_TEST(a_call_that_connects_slowly_delays_the_next),
        RIG_TEST(a_call_that_has_waited_elsewhere_keeps_its_place),
        RIG_TEST(a_flood_of_credentials_is_bounded_and_spares_the_one_that_owes_most),
        RIG_TEST(a_window_that_another_member_dated_is_not_entered_early),
        RIG_TEST(no_span_holds_more_than_the_quota_and_little_time_is_lost),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
