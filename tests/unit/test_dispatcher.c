/* Limits and order, beginning with the cases that OkHttp's dispatcher is held to. */
#include "dispatch_rig.h"

#include <stdio.h>

static const struct totals *const totals = &rig.dispatcher.totals;

static void a_limit_of_zero_is_refused(void **state UNUSED)
{
    assert_false(dispatcher_set_limit(&rig.dispatcher, NULL, 0));
    assert_false(dispatcher_set_limit(&rig.dispatcher, "a", 0));
    rig.settings.max_requests = 0;
    assert_false(dispatcher_configure(&rig.dispatcher, &rig.settings));
    assert_int_equal(submit("a"), SUBMISSION_STARTED);
}

static void the_global_limit_holds_back_the_excess(void **state UNUSED)
{
    limit(NULL, 3);
    submit_many("a", 2);
    assert_int_equal(submit("b"), SUBMISSION_STARTED);
    assert_int_equal(submit("b"), SUBMISSION_QUEUED);
    assert_int_equal(host_row("b")->hold, HOLD_GLOBAL_LIMIT);
}

static void a_full_host_holds_back_only_its_own(void **state UNUSED)
{
    submit_many("a", 5);
    assert_int_equal(submit("a"), SUBMISSION_QUEUED);
    assert_int_equal(submit("b"), SUBMISSION_STARTED);
    assert_int_equal(host_row("a")->hold, HOLD_HOST_LIMIT);
    assert_int_equal(host_row("b")->hold, HOLD_NONE);
}

static void raising_the_global_limit_starts_the_oldest(void **state UNUSED)
{
    limit(NULL, 2);
    for (const char *host = "abcde"; *host; host++)
        submit((char[]){*host, '\0'});
    limit(NULL, 4);
    assert_admitted("2 3");
}

static void raising_a_hosts_limit_starts_the_oldest_until_a_reload(void **state UNUSED)
{
    submit_many("a", 10);
    limit("a", 7);
    assert_admitted("5 6");
    reload();
    finish(0);
    finish(1);
    assert_admitted("");
    rig.fallback.max_requests = 7;
    reload();
    assert_admitted("7 8");
}

static void a_freed_slot_skips_an_older_call_whose_host_is_full(void **state UNUSED)
{
    limit(NULL, 2);
    limit("a", 1);
    submit("a");
    submit("b");
    submit("a");
    submit("c");
    finish(1);
    assert_admitted("3");
}

static void finishing_gives_another_host_no_allowance(void **state UNUSED)
{
    limit("b", 1);
    submit("a");
    submit_many("b", 2);
    finish(0);
    assert_admitted("");
}

static void promoting_several_honours_host_limits(void **state UNUSED)
{
    limit(NULL, 1);
    limit("b", 2);
    submit("a");
    submit_many("b", 3);
    submit("c");
    limit(NULL, 10);
    assert_admitted("1 2 4");
}

static void a_call_that_leaves_the_queue_never_starts(void **state UNUSED)
{
    submit_many("a", 7);
    finish(5);
    assert_admitted("");
    finish(0);
    assert_admitted("6");
}

static void unlimited_calls_are_counted_but_use_no_limit(void **state UNUSED)
{
    rule_for("free")->unlimited = true;
    limit(NULL, 1);
    assert_int_equal(submit("free"), SUBMISSION_STARTED_UNLIMITED);
    assert_int_equal(submit("a"), SUBMISSION_STARTED);
    dispatcher_pause(&rig.dispatcher, NULL);
    assert_int_equal(submit_call("a", (struct ask){.unlimited = true}),
                     SUBMISSION_STARTED_UNLIMITED);
    assert_int_equal(totals->running, 3);
    assert_int_equal(host_row("a")->running, 2);

    finish(1);
    finish(2);
    assert_false(totals_are_idle(totals));
    pass(SECOND);
    finish(0);
    assert_true(totals_are_idle(totals));
    assert_int_equal(totals->idle_since, rig.dispatcher.now);
}

static void closing_refuses_new_calls_but_strands_no_waiter(void **state UNUSED)
{
    limit(NULL, 1);
    limit("a", 2);
    submit_many("a", 4);
    rig.dispatcher.closed = true;
    assert_int_equal(submit("b"), SUBMISSION_CLOSED);
    limit(NULL, 3);
    assert_admitted("1");
    limit("a", 3);
    assert_admitted("2");
    finish(0);
    assert_admitted("3");
}

static void a_full_queue_refuses_only_what_would_wait(void **state UNUSED)
{
    rig.settings.max_queued = 1;
    reload();
    submit_many("a", 5);
    assert_int_equal(submit_call("a", (struct ask){.if_full = IF_FULL_REFUSE}),
                     SUBMISSION_QUEUE_FULL);
    assert_int_equal(submit("a"), SUBMISSION_QUEUED);
    assert_int_equal(submit("a"), SUBMISSION_QUEUE_FULL);
    assert_false(call_is_live(&rig.calls[7]));
    assert_int_equal(submit("b"), SUBMISSION_STARTED);
}

static void a_snapshot_lists_what_runs_and_waits(void **state UNUSED)
{
    struct endpoint client = {.port = 4321};
    limit("a", 1);
    submit_many("a", 2);
    pass(2 * SECOND);
    submit_call("a", (struct ask){.kind = CALL_TURN, .if_full = IF_FULL_WAIT});
    rig.calls[2].method = "A-METHOD-TOO-LONG-TO-KEEP";
    rig.calls[2].client = &client;
    pass(SECOND);
    dispatcher_finish(&rig.dispatcher, &rig.calls[0], OUTCOME_IDLE_TIMEOUT);
    assert_admitted("1");

    const struct host_snapshot *host = host_row("a");
    assert_true(host->running == 1 && host->queued == 1 && host->peak == 1 && host->estimated);
    assert_true(host->history.finished == 1 && host->history.errors == 1);
    assert_true(host->oldest_wait == SECOND && host->longest_wait == 3 * SECOND);

    const struct snapshot *all = snapshot();
    assert_int_equal(all->call_count, 2);
    assert_true(all->calls[0].state == CALL_RUNNING && all->calls[0].age == 0);
    assert_true(all->calls[1].state == CALL_QUEUED && all->calls[1].client.port == 4321);
    assert_string_equal(all->calls[1].method, "A-METHOD-TOO-LONG");
    assert_string_equal(all->calls[1].host, "a");
}

static void a_pause_outlasts_a_reload_and_idleness(void **state UNUSED)
{
    dispatcher_pause(&rig.dispatcher, "a");
    reload();
    pass(2 * IDLE_HOST_LIFE);
    assert_int_equal(submit("b"), SUBMISSION_STARTED);
    assert_int_equal(submit("a"), SUBMISSION_QUEUED);
    assert_int_equal(host_row("a")->hold, HOLD_PAUSED);
    dispatcher_resume(&rig.dispatcher, NULL);
    assert_admitted("1");
}

static void idle_hosts_are_forgotten_after_ten_minutes(void **state UNUSED)
{
    submit("a");
    submit("busy");
    finish(0);
    pass(600 * SECOND - 1);
    submit("b");
    assert_non_null(host_row("a"));
    pass(1);
    submit("b");
    assert_null(host_row("a"));
    assert_non_null(host_row("busy"));
    assert_int_equal(dispatcher_deadline(&rig.dispatcher), NEVER);
}

/* Returns how many of the hosts' calls started. */
static int visit_new_hosts(int count)
{
    int started = 0;
    for (int i = 0; i < count; i++) {
        char host[16];
        snprintf(host, sizeof host, "h%d", rig.submitted);
        if (submit(host) == SUBMISSION_STARTED) {
            finish(rig.submitted - 1);
            started++;
        }
    }
    return started;
}

static void a_crowded_cache_forgets_a_host_but_not_its_debt(void **state UNUSED)
{
    rule_for("slow")->interval = 3600 * SECOND;
    submit("slow");
    finish(0);
    visit_new_hosts(MOST_IDLE_HOSTS + 100);
    assert_null(host_row("slow"));
    assert_in_range(snapshot()->host_count, MOST_IDLE_HOSTS, MOST_IDLE_HOSTS + 1);
    assert_int_equal(submit("slow"), SUBMISSION_QUEUED);
}

static void debts_are_bounded_by_refusing_new_hosts(void **state UNUSED)
{
    rig.fallback.interval = 60 * SECOND;
    assert_int_equal(visit_new_hosts(MOST_GATES + 10), MOST_GATES);
    assert_int_equal(submit("another"), SUBMISSION_TOO_MANY_HOSTS);
    pass(60 * SECOND);
    assert_int_equal(visit_new_hosts(10), 10);
}

static void dials_take_no_slot_and_keep_to_their_window(void **state UNUSED)
{
    limit("a", 1);
    for (int i = 0; i < 4; i++)
        submit_call("a", (struct ask){.kind = CALL_DIAL, .if_full = IF_FULL_WAIT});
    assert_true(totals->running == 0 && totals->dialling == 2 && totals->queued == 2);
    assert_int_equal(host_row("a")->hold, HOLD_DIAL_WINDOW);
    assert_int_equal(submit("a"), SUBMISSION_STARTED);
    finish(1);
    assert_admitted("2");
    limit("a", 3);
    assert_admitted("3");
}

static void hurried_calls_go_first_in_their_own_order(void **state UNUSED)
{
    limit("a", 1);
    submit_many("a", 5);
    dispatcher_hurry(&rig.dispatcher, &rig.calls[4]);
    dispatcher_hurry(&rig.dispatcher, &rig.calls[2]);
    limit("a", 5);
    assert_admitted("4 2 1 3");
}

static void a_call_under_way_takes_a_slot_past_the_limit(void **state UNUSED)
{
    submit_many("a", 6);
    assert_int_equal(submit_call("a", (struct ask){.if_full = IF_FULL_GO_ON}), SUBMISSION_STARTED);
    finish(0);
    assert_admitted("");
    finish(6);
    assert_admitted("5");
    assert_int_equal(host_row("a")->history.finished, 1);
}

static void a_restart_keeps_its_slot_unless_the_rate_objects(void **state UNUSED)
{
    rig.fallback = (struct host_policy){.max_requests = 1, .interval = SECOND, .burst = 2};
    submit_many("a", 2);
    dispatcher_restart(&rig.dispatcher, &rig.calls[0]);
    assert_admitted("0");
    dispatcher_restart(&rig.dispatcher, &rig.calls[0]);
    assert_admitted("");
    pass(SECOND);
    assert_admitted("0");
}

static void the_expected_wait_follows_a_rate_that_holds_the_line(void **state UNUSED)
{
    rule_for("spent")->interval = rule_for("bursts")->interval = SECOND;
    rule_for("bursts")->burst = 100;
    submit_many("spent", 21);
    submit_many("bursts", 25);
    dispatcher_sent(&rig.dispatcher, &rig.calls[0]);
    pass(10 * MILLISECOND);
    assert_int_equal(dispatcher_expected_wait(&rig.dispatcher, &rig.calls[0]), 20990 * MILLISECOND);
    assert_int_equal(dispatcher_expected_wait(&rig.dispatcher, &rig.calls[21]), 40 * MILLISECOND);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_limit_of_zero_is_refused),
        RIG_TEST(the_global_limit_holds_back_the_excess),
        RIG_TEST(a_full_host_holds_back_only_its_own),
        RIG_TEST(raising_the_global_limit_starts_the_oldest),
        RIG_TEST(raising_a_hosts_limit_starts_the_oldest_until_a_reload),
        RIG_TEST(a_freed_slot_skips_an_older_call_whose_host_is_full),
        RIG_TEST(finishing_gives_another_host_no_allowance),
        RIG_TEST(promoting_several_honours_host_limits),
        RIG_TEST(a_call_that_leaves_the_queue_never_starts),
        RIG_TEST(unlimited_calls_are_counted_but_use_no_limit),
        RIG_TEST(closing_refuses_new_calls_but_strands_no_waiter),
        RIG_TEST(a_full_queue_refuses_only_what_would_wait),
        RIG_TEST(a_snapshot_lists_what_runs_and_waits),
        RIG_TEST(a_pause_outlasts_a_reload_and_idleness),
        RIG_TEST(idle_hosts_are_forgotten_after_ten_minutes),
        RIG_TEST(a_crowded_cache_forgets_a_host_but_not_its_debt),
        RIG_TEST(debts_are_bounded_by_refusing_new_hosts),
        RIG_TEST(dials_take_no_slot_and_keep_to_their_window),
        RIG_TEST(hurried_calls_go_first_in_their_own_order),
        RIG_TEST(a_restart_keeps_its_slot_unless_the_rate_objects),
        RIG_TEST(a_call_under_way_takes_a_slot_past_the_limit),
        RIG_TEST(the_expected_wait_follows_a_rate_that_holds_the_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
