/* The rules of turn counting, one conversation each. Record lengths are those of real libraries. */
#include "turns_rig.h"
#include "unit.h"

#include <stdlib.h>
#include <string.h>

static struct habits host;
static struct rig rig;

/* One write of records, as "h512 c1 53": handshake, cipher change and, without a letter, data. */
static void say(enum side from, const char *records)
{
    struct buffer bytes = {0};
    for (char *next = NULL; *records; records = next + (*next == ' ')) {
        uint8_t type = *records == 'h'   ? RECORD_HANDSHAKE
                       : *records == 'c' ? RECORD_CIPHER_CHANGE
                                         : RECORD_DATA;
        append_record(&bytes, type, (unsigned)strtoul(records + (type != RECORD_DATA), &next, 10));
    }
    rig_send(&rig, from, buffer_data(&bytes), buffer_size(&bytes));
    buffer_free(&bytes);
}

static void client(const char *records)
{
    say(SIDE_CLIENT, records);
}

static void origin(const char *records)
{
    say(SIDE_ORIGIN, records);
}

static void text(enum side from, const char *words)
{
    rig_send(&rig, from, words, strlen(words));
}

static void wait_ms(nanos milliseconds)
{
    rig_wait(&rig, milliseconds * MILLISECOND);
}

#define assert_call(state) assert_int_equal(rig.call, RIG_##state)
#define assert_nothing_held() assert_int_equal(buffer_size(&rig.held), 0)

static void new_tunnel(void)
{
    rig_close(&rig);
    rig_open(&rig, &host);
}

static void shake_hands(const char *last_flight)
{
    client("h512");
    wait_ms(1);
    origin("h122 c1 23 800 96 69");
    client(last_flight);
}

static void connect_to_openssl(void)
{
    shake_hands("c1 69");
    origin("250 250");
    wait_ms(10);
}

static void exchange(nanos pause_ms)
{
    client("200");
    wait_ms(200);
    origin("150");
    wait_ms(pause_ms);
    origin("1000");
}

static void learn_quick_answers(void)
{
    connect_to_openssl();
    for (int i = 0; i < PAUSES_KEPT; i++)
        exchange(0);
    wait_ms(1000);
}

static int set_up(void **state UNUSED)
{
    host = (struct habits){0};
    rig_open(&rig, &host);
    return 0;
}

static int tear_down(void **state UNUSED)
{
    rig_close(&rig);
    return 0;
}

static void handshakes_are_free(void **state UNUSED)
{
    static const char *const last_flights[] = {
        "c1 69",    "c1 53",        "53",
        "c1 25 69", "c1 900 96 69", "c1 85",
        "c1 1400",  "h37 c1 h40",   "h900 h37 h76 c1 h40",
    };
    for (size_t i = 0; i < COUNT_OF(last_flights); i++) {
        new_tunnel();
        rig.is_full = true;
        shake_hands(last_flights[i]);
        wait_ms(100);
        assert_nothing_held();
        assert_call(NO_CALL);
        client("69");
        assert_call(QUEUED);
        assert_int_equal(buffer_size(&rig.held), RECORD_HEADER_SIZE + 69);
    }
}

static void a_retried_hello_is_still_tls_1_3(void **state UNUSED)
{
    rig.is_full = true;
    client("h300");
    origin("h88 c1");
    client("c1 h330");
    origin("h155 23 800 96 69");
    client("69");
    assert_nothing_held();
    origin("250 250");
    client("200");
    wait_ms(10);
    assert_call(QUEUED);
}

static void a_request_in_the_write_of_finished_waits_for_the_tickets(void **state UNUSED)
{
    shake_hands("c1 69 200");
    assert_int_equal(buffer_size(&rig.held), RECORD_HEADER_SIZE + 200);
    origin("233");
    wait_ms(1);
    origin("57");
    wait_ms(5);
    assert_nothing_held();
    wait_ms(5000);
    assert_call(RUNNING);
}

static void late_tickets_are_no_answer(void **state UNUSED)
{
    shake_hands("c1 69 200");
    wait_ms(50);
    assert_nothing_held();
    origin("250");
    origin("250");
    wait_ms(5000);
    assert_call(RUNNING);
    origin("250");
    wait_ms(600);
    assert_call(NO_CALL);
}

static void one_late_ticket_is_known_by_the_length_of_others(void **state UNUSED)
{
    connect_to_openssl();
    new_tunnel();
    shake_hands("c1 69 200");
    wait_ms(50);
    origin("250");
    wait_ms(5000);
    assert_call(RUNNING);
}

static void equal_answers_are_not_tickets(void **state UNUSED)
{
    shake_hands("c1 53");
    wait_ms(50);
    for (int i = 0; i < 2; i++) {
        client("200");
        origin("250");
    }
    wait_ms(600);
    assert_call(NO_CALL);
}

static void a_host_that_never_greets_is_soon_not_waited_for(void **state UNUSED)
{
    for (int i = 0; i < 3; i++) {
        shake_hands("c1 53 200");
        assert_call(NO_CALL);
        wait_ms(25);
        assert_call(RUNNING);
        new_tunnel();
    }
    shake_hands("c1 53 200");
    assert_nothing_held();
}

static void short_records_are_free_and_no_answer(void **state UNUSED)
{
    connect_to_openssl();
    client("26 30 50");
    assert_call(NO_CALL);
    client("200");
    origin("42"); /* 100 Continue */
    client("16401 3000");
    origin("30 30 26");
    wait_ms(60000);
    assert_call(RUNNING);
    assert_int_equal(rig.submissions, 1);
}

static void the_next_request_goes_to_the_back(void **state UNUSED)
{
    connect_to_openssl();
    exchange(0);
    rig.is_full = true;
    client("200");
    assert_int_equal(rig.releases, 1);
    assert_call(QUEUED);
    rig_admit(&rig);
    assert_nothing_held();
}

static void an_answer_that_takes_two_minutes_still_counts(void **state UNUSED)
{
    learn_quick_answers();
    client("200");
    wait_ms(120000);
    assert_call(RUNNING);
    origin("1000");
    wait_ms(20);
    assert_call(NO_CALL);
    assert_true(turns_deadline(&rig.turns, rig.now) == NEVER);
}

static void an_unanswered_turn_times_out_and_a_late_answer_counts(void **state UNUSED)
{
    connect_to_openssl();
    client("200");
    rig_wait(&rig, TURN_TIMEOUT - 1);
    assert_call(RUNNING);
    wait_ms(1);
    assert_call(NO_CALL);
    origin("1000");
    assert_int_equal(rig.recounts, 1);
}

static void half_a_record_or_a_slow_reader_is_not_quiet(void **state UNUSED)
{
    learn_quick_answers();
    client("200");
    const uint8_t start[] = {RECORD_DATA, 3, 3, 0, 100, 0};
    rig_send(&rig, SIDE_ORIGIN, start, sizeof start);
    wait_ms(5000);
    assert_call(RUNNING);
    rig_send(&rig, SIDE_ORIGIN, NULL, 100000);
    turns_backed_up(&rig.turns, SIDE_ORIGIN, true, rig.now);
    wait_ms(60000);
    assert_call(RUNNING);
    turns_backed_up(&rig.turns, SIDE_ORIGIN, false, rig.now);
    wait_ms(20);
    assert_call(NO_CALL);
}

static void pauses_are_learnt_whatever_follows_them(void **state UNUSED)
{
    static const char *const bodies[] = {"1000", "22", "19"};
    for (size_t i = 0; i < COUNT_OF(bodies); i++) {
        new_tunnel();
        host = rig.turns.habits = (struct habits){0};
        connect_to_openssl();
        for (int round = 0; round < 2; round++) {
            client("200");
            origin("150");
            wait_ms(1500);
            assert_int_equal(rig.call, round == 0 ? RIG_NO_CALL : RIG_RUNNING);
            origin(bodies[i]);
            assert_call(RUNNING);
        }
    }
}

static void a_waiting_tunnel_profits_from_what_others_learn(void **state UNUSED)
{
    connect_to_openssl();
    client("200");
    host.pause_count = PAUSES_KEPT;
    origin("1000");
    wait_ms(20);
    assert_call(NO_CALL);
}

static void one_long_pause_slows_no_other_answer(void **state UNUSED)
{
    learn_quick_answers();
    exchange(10000);
    exchange(0);
    wait_ms(20);
    assert_call(NO_CALL);
}

static void one_event_stream_slows_no_other_answer(void **state UNUSED)
{
    learn_quick_answers();
    client("200");
    for (int i = 0; i < 50; i++) {
        origin("80");
        wait_ms(1000);
    }
    exchange(0);
    wait_ms(20);
    assert_call(NO_CALL);
}

static void goodbyes_and_pings_are_no_pauses(void **state UNUSED)
{
    learn_quick_answers();
    for (int i = 0; i < PAUSES_KEPT; i++) {
        new_tunnel();
        connect_to_openssl();
        exchange(0);
        wait_ms(5000);
        if (i % 2)
            client("34");
        origin(i % 2 ? "34" : "19");
        turns_origin_ended(&rig.turns);
        rig_settle(&rig);
    }
    assert_true(habits_quiet_time(&host) <= 20 * MILLISECOND);
}

static void only_a_used_tunnel_is_hurried_and_only_once(void **state UNUSED)
{
    connect_to_openssl();
    rig.is_full = true;
    client("200");
    wait_ms(20000);
    assert_int_equal(rig.hurries, 0);
    rig_admit(&rig);
    origin("1000");
    client("200");
    wait_ms(2000);
    assert_int_equal(rig.hurries, 0);
    wait_ms(18000);
    assert_int_equal(rig.hurries, 1);

    /* This origin has now shown that it keeps idle connections for longer. */
    rig_admit(&rig);
    origin("1000");
    client("200");
    wait_ms(6000);
    assert_int_equal(rig.hurries, 1);
}

static void a_tunnel_is_dialled_ahead_until_admitted_or_silent(void **state UNUSED)
{
    wait_ms(999);
    assert_int_equal(rig.dial_ends, 0);
    wait_ms(1);
    assert_int_equal(rig.dial_ends, 1);

    new_tunnel();
    rig.is_full = true;
    shake_hands("c1 69 200");
    wait_ms(60000);
    assert_int_equal(rig.dial_ends, 0);
    rig_admit(&rig);
    assert_int_equal(rig.dial_ends, 1);
}

static void tunnels_that_are_opened_to_lie_idle_are_soon_not_waited_for(void **state UNUSED)
{
    for (int i = 0; i < 64; i++) {
        wait_ms(1000);
        new_tunnel();
    }
    wait_ms(50);
    assert_int_equal(rig.dial_ends, 1);

    new_tunnel();
    text(SIDE_CLIENT, "used");
    new_tunnel();
    wait_ms(999);
    assert_int_equal(rig.dial_ends, 0);
}

static void other_protocols_are_counted_by_who_spoke_last(void **state UNUSED)
{
    text(SIDE_ORIGIN, "SSH-2.0-server\r\n");
    assert_call(NO_CALL);
    text(SIDE_CLIENT, "x");
    text(SIDE_CLIENT, "y");
    wait_ms(5000);
    assert_call(RUNNING);
    text(SIDE_ORIGIN, "z");
    wait_ms(600);
    assert_call(NO_CALL);
    assert_int_equal(rig.submissions, 1);
}

static void records_are_found_again_after_a_splice(void **state UNUSED)
{
    connect_to_openssl();
    client("200");
    assert_true(turns_may_skip(&rig.turns, SIDE_CLIENT, rig.now));
    rig_send(&rig, SIDE_CLIENT, NULL, 1000000);
    assert_false(turns_may_skip(&rig.turns, SIDE_ORIGIN, rig.now));
    origin("16401");
    assert_true(turns_may_skip(&rig.turns, SIDE_ORIGIN, rig.now));
    rig_send(&rig, SIDE_ORIGIN, NULL, 1000000);
    client("30 30 30");
    assert_int_equal(rig.submissions, 1);
    client("200");
    origin("30 30 30");
    wait_ms(5000);
    assert_call(RUNNING);
}

static void a_client_that_is_answered_in_mid_flow_keeps_its_slot(void **state UNUSED)
{
    text(SIDE_CLIENT, "much");
    turns_backed_up(&rig.turns, SIDE_CLIENT, true, rig.now);
    text(SIDE_ORIGIN, "echo");
    turns_backed_up(&rig.turns, SIDE_CLIENT, false, rig.now);
    text(SIDE_CLIENT, "more");
    assert_int_equal(rig.submissions, 1);
}

static void a_closed_counter_finishes_its_turn_and_begins_no_other(void **state UNUSED)
{
    turns_close(&rig.turns);
    connect_to_openssl();
    exchange(0);
    client("200");
    wait_ms(600);
    assert_true(turns_is_idle(&rig.turns) && turns_holds_client(&rig.turns));
    assert_int_equal(rig.submissions, 1);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(handshakes_are_free),
        TEST(a_retried_hello_is_still_tls_1_3),
        TEST(a_request_in_the_write_of_finished_waits_for_the_tickets),
        TEST(late_tickets_are_no_answer),
        TEST(one_late_ticket_is_known_by_the_length_of_others),
        TEST(equal_answers_are_not_tickets),
        TEST(a_host_that_never_greets_is_soon_not_waited_for),
        TEST(short_records_are_free_and_no_answer),
        TEST(the_next_request_goes_to_the_back),
        TEST(an_answer_that_takes_two_minutes_still_counts),
        TEST(an_unanswered_turn_times_out_and_a_late_answer_counts),
        TEST(half_a_record_or_a_slow_reader_is_not_quiet),
        TEST(pauses_are_learnt_whatever_follows_them),
        TEST(a_waiting_tunnel_profits_from_what_others_learn),
        TEST(one_long_pause_slows_no_other_answer),
        TEST(one_event_stream_slows_no_other_answer),
        TEST(goodbyes_and_pings_are_no_pauses),
        TEST(only_a_used_tunnel_is_hurried_and_only_once),
        TEST(a_tunnel_is_dialled_ahead_until_admitted_or_silent),
        TEST(tunnels_that_are_opened_to_lie_idle_are_soon_not_waited_for),
        TEST(other_protocols_are_counted_by_who_spoke_last),
        TEST(records_are_found_again_after_a_splice),
        TEST(a_client_that_is_answered_in_mid_flow_keeps_its_slot),
        TEST(a_closed_counter_finishes_its_turn_and_begins_no_other),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
