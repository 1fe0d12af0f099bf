/* A shared gate's claims and grants, on a fake clock and without Redis. */
#include "dispatch_rig.h"

#define LEASE (10 * SECOND)

static const struct gate_name host_a = {.text = "a"};

static void enter_fleet(enum fleet_state state, unsigned members)
{
    rig.fallback.shared = true;
    dispatcher_set_fleet(&rig.dispatcher,
                         (struct fleet_status){.state = state, .members = members});
}

static void assert_claim(unsigned held, unsigned wanted)
{
    struct claim claim = dispatcher_claim(&rig.dispatcher, &host_a);
    assert_int_equal(claim.held, held);
    assert_int_equal(claim.wanted, wanted);
}

static void grant(unsigned permits, nanos delay, nanos interval)
{
    const struct grant given = {
        .permits = permits,
        .first_at = rig.dispatcher.now + delay,
        .interval = interval,
        .expires_at = rig.dispatcher.now + LEASE,
    };
    dispatcher_grant(&rig.dispatcher, &host_a, &given);
}

static void each_start_needs_a_permit(void **state UNUSED)
{
    enter_fleet(FLEET_CONNECTED, 2);
    submit_many("a", 7);
    struct gate_name changed;
    assert_true(dispatcher_take_changed(&rig.dispatcher, &changed));
    assert_string_equal(changed.text, "a");
    assert_false(dispatcher_take_changed(&rig.dispatcher, &changed));

    assert_claim(0, 5);
    grant(2, 0, 0);
    assert_admitted("0 1");
    finish(0);
    assert_admitted("");
    assert_claim(1, 4);
}

static void booked_permits_wait_for_their_time_and_survive_a_renewal(void **state UNUSED)
{
    enter_fleet(FLEET_CONNECTED, 2);
    submit_many("a", 3);
    grant(2, SECOND, 3 * SECOND);
    assert_claim(2, 0);
    grant(0, 0, 3 * SECOND);
    pass(SECOND);
    assert_admitted("0");
    pass(3 * SECOND - 1);
    assert_admitted("");
    pass(1);
    assert_admitted("1");
    assert_claim(2, 1);
}

static void a_permit_is_void_after_its_lease_or_without_a_call(void **state UNUSED)
{
    enter_fleet(FLEET_CONNECTED, 2);
    submit_many("a", 2);
    grant(2, SECOND, 0);
    finish(1);
    assert_claim(1, 0);
    pass(LEASE);
    assert_admitted("");
    assert_claim(0, 1);
}

static void a_late_answer_does_not_revive_a_permit(void **state UNUSED)
{
    enter_fleet(FLEET_CONNECTED, 2);
    submit("a");
    grant(1, 2 * LEASE, 0);
    pass(LEASE);
    grant(0, 0, 0);
    assert_claim(0, 1);
}

static bool confirm(int call)
{
    return dispatcher_confirm(&rig.dispatcher, &rig.calls[call]);
}

static void a_start_holds_for_as_long_as_its_lease_is_unbroken(void **state UNUSED)
{
    enter_fleet(FLEET_CONNECTED, 2);
    submit_many("a", 3);
    grant(2, 0, 0);
    assert_admitted("0 1");
    pass(LEASE - 1);
    grant(0, 0, 0);
    pass(LEASE - 1);
    assert_true(confirm(0));

    pass(1);
    assert_false(confirm(0));
    grant(0, 0, 0);
    assert_false(confirm(1));
    assert_claim(0, 3);
    grant(3, 0, 0);
    assert_admitted("0 1 2");
    assert_true(confirm(0));
}

static void alone_it_gets_its_share_of_the_limit_and_the_rate(void **state UNUSED)
{
    rig.fallback = (struct host_policy){.max_requests = 7, .interval = SECOND, .burst = 7};
    enter_fleet(FLEET_CONNECTING, 3);
    submit_many("a", 4);
    assert_int_equal(host_row("a")->hold, HOLD_REDIS);
    enter_fleet(FLEET_DEGRADED, 3);
    pass(3 * SECOND - 1);
    assert_admitted("0");
    pass(1);
    pass(LEASE);
    assert_admitted("1");
    assert_int_equal(host_row("a")->hold, HOLD_FLEET_SHARE);
}

static void a_share_is_at_least_one(void **state UNUSED)
{
    enter_fleet(FLEET_DEGRADED, 100);
    assert_int_equal(submit("a"), SUBMISSION_STARTED);
    assert_int_equal(submit("a"), SUBMISSION_QUEUED);
    assert_true(confirm(0));
}

static void without_a_fleet_shared_means_nothing(void **state UNUSED)
{
    rig.fallback.shared = true;
    assert_int_equal(submit("a"), SUBMISSION_STARTED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(each_start_needs_a_permit),
        RIG_TEST(booked_permits_wait_for_their_time_and_survive_a_renewal),
        RIG_TEST(a_permit_is_void_after_its_lease_or_without_a_call),
        RIG_TEST(a_late_answer_does_not_revive_a_permit),
        RIG_TEST(a_start_holds_for_as_long_as_its_lease_is_unbroken),
        RIG_TEST(alone_it_gets_its_share_of_the_limit_and_the_rate),
        RIG_TEST(a_share_is_at_least_one),
        RIG_TEST(without_a_fleet_shared_means_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
