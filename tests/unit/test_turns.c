/* The rules of turn counting, one conversation each. Record lengths are those of real libraries. */
#include "turns_rig.h"
#include "unit.h"

#include <string.h>

static struct habits host;
static struct rig rig;
static const char *offer; /* in the next hello */

static void client(const char *records)
{
    rig_say(&rig, SIDE_CLIENT, records);
}

static void origin(const char *records)
{
    rig_say(&rig, SIDE_ORIGIN, records);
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
    rig_say_hello(&rig, offer);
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
    offer = "http/1.1";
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

static void a_greeting_of_the_usual_size_is_not_waited_out(void **state UNUSED)
{
    shake_hands("c1 69 200");
    origin("250 250");
    wait_ms(1);
    assert_call(NO_CALL);
    wait_ms(5);
    new_tunnel();

    shake_hands("c1 69 200");
    origin("250");
    wait_ms(1);
    assert_call(NO_CALL);
    origin("250");
    wait_ms(1);
    assert_nothing_held();
}

static void late_tickets_are_known_by_the_length_of_others(void **state UNUSED)
{
    learn_quick_answers();
    new_tunnel();
    shake_hands("c1 69 200");
    wait_ms(50);
    origin("250");
    origin("250");
    wait_ms(5000);
    assert_call(RUNNING);
    origin("1200");
    wait_ms(20);
    assert_call(NO_CALL);
}

static void an_answer_as_long_as_a_ticket_is_not_waited_for_long(void **state UNUSED)
{
    learn_quick_answers();
    new_tunnel();
    shake_hands("c1 69 200");
    wait_ms(50);
    origin("250");
    wait_ms(10000);
    assert_call(NO_CALL);
}

static void two_equal_records_are_an_answer(void **state UNUSED)
{
    for (int i = 0; i < 3; i++) {
        shake_hands("c1 53 200");
        wait_ms(50);
        origin("250 250");
        wait_ms(i == 0 ? 2500 : 20);
        assert_call(NO_CALL);
        new_tunnel();
    }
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

static void tls_1_2_has_no_tickets_to_wait_for(void **state UNUSED)
{
    shake_hands("h37 c1 h40 200");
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
    origin("150 1000");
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
    wait_ms(7500);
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
            wait_ms(4000);
            assert_int_equal(rig.call, round == 0 ? RIG_NO_CALL : RIG_RUNNING);
            origin(bodies[i]);
            assert_call(RUNNING);
        }
    }
}

static void a_head_alone_keeps_its_slot_though_no_answer_has_paused(void **state UNUSED)
{
    for (int is_known = 0; is_known < 2; is_known++) {
        if (is_known)
            learn_quick_answers();
        else
            connect_to_openssl();
        client("200");
        origin("150");
        wait_ms(2000);
        assert_call(RUNNING);
        origin("1000");
        new_tunnel();
    }
}

static void a_waiting_tunnel_profits_from_what_others_learn(void **state UNUSED)
{
    connect_to_openssl();
    client("200");
    host.shortest_answer = 1000;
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

/* Returns for how many seconds of a minute it holds a slot. */
static int stream_events(const char *request, nanos interval_ms)
{
    new_tunnel();
    connect_to_openssl();
    client(request);
    int held_ms = 0;
    for (int ms = 0; ms < 60000; ms += 100) {
        if (ms % interval_ms == 0)
            origin("80");
        held_ms += rig.call == RIG_RUNNING ? 100 : 0;
        wait_ms(100);
    }
    return held_ms / 1000;
}

static void a_stream_gives_up_its_slot_unless_it_is_busy_or_answers_a_body(void **state UNUSED)
{
    connect_to_openssl();
    assert_int_equal(stream_events("200", 2000), 10);
    assert_int_equal(host.pause_count, 0);
    assert_int_equal(stream_events("200", 60000), 2);
    assert_int_equal(stream_events("200", 100), 60);
    static const char *const posts[] = {"200 300", "200 30", "5000"};
    for (size_t i = 0; i < COUNT_OF(posts); i++) {
        host = (struct habits){0};
        assert_int_equal(stream_events(posts[i], 2000), 60);
    }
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
        turns_origin_left(&rig.turns, rig.now);
        rig_settle(&rig);
    }
    assert_true(habits_usual_pause(&host) <= 2 * MILLISECOND);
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
    wait_ms(1999);
    assert_int_equal(rig.hurries, 0);
    wait_ms(28000);
    assert_int_equal(rig.hurries, 1);
}

static void overtake_a_long_queue(void)
{
    offer = "http/1.1";
    connect_to_openssl();
    exchange(0);
    rig.is_full = true;
    client("200");
    wait_ms(4500);
    rig.turns.expected_wait = 6 * SECOND;
    rig_admit(&rig);
    origin("150 1000");
    assert_true(turns_is_retiring(&rig.turns));
}

static void in_a_long_queue_a_tunnel_is_retired_and_holds_no_slot_meanwhile(void **state UNUSED)
{
    overtake_a_long_queue();
    wait_ms(20);
    assert_call(NO_CALL);
    assert_false(turns_is_idle(&rig.turns));
    wait_ms(5980);
    assert_true(turns_is_retiring(&rig.turns));
    origin("19");
    turns_origin_left(&rig.turns, rig.now);
    rig_settle(&rig);
    assert_false(turns_is_retiring(&rig.turns));
    assert_true(habits_idle_limit(&host) == 6 * SECOND);
}

static void an_origin_that_does_not_close_is_found_patient(void **state UNUSED)
{
    overtake_a_long_queue();
    wait_ms(6500);
    assert_false(turns_is_retiring(&rig.turns));
    assert_true(habits_idle_limit(&host) == 6500 * MILLISECOND);
    unsigned hurries = rig.hurries;
    client("200");
    wait_ms(5000);
    assert_int_equal(rig.hurries, hurries + 1);
}

static void a_request_is_hurried_sooner_where_starts_are_far_apart(void **state UNUSED)
{
    connect_to_openssl();
    exchange(0);
    rig.is_full = true;
    client("200");
    wait_ms(1500);
    rig_admit(&rig);
    origin("150 1000");
    client("200");
    wait_ms(2999);
    assert_int_equal(rig.hurries, 0);
    wait_ms(1);
    assert_int_equal(rig.hurries, 1);
}

static void a_tunnel_that_lay_idle_shows_the_origins_patience(void **state UNUSED)
{
    connect_to_openssl();
    exchange(0);
    wait_ms(30000);
    exchange(0);
    assert_true(habits_idle_limit(&host) == 30 * SECOND);
}

static void a_client_that_says_goodbye_leaves_the_queue(void **state UNUSED)
{
    connect_to_openssl();
    rig.is_full = true;
    size_t passed = rig.passed;
    client("200");
    client("19"); /* a body of two bytes */
    wait_ms(1000);
    assert_call(QUEUED);
    client("19");
    assert_call(NO_CALL);
    wait_ms(30000);
    assert_int_equal(rig.passed, passed);

    /* It has not closed, so that was no goodbye after all. */
    wait_ms(10000);
    rig_admit(&rig);
    assert_nothing_held();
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

static void http_in_the_clear_is_counted_by_who_spoke_last(void **state UNUSED)
{
    for (int i = 0; i < 2; i++) {
        text(SIDE_CLIENT, "GET / HTTP/1.1\r\n");
        text(SIDE_CLIENT, "\r\n");
        wait_ms(5000);
        assert_call(RUNNING);
        text(SIDE_ORIGIN, "HTTP/1.1 204 \r\n\r\n");
    }
    assert_int_equal(rig.submissions, 2);
}

static void assert_only_the_opening_counts(void)
{
    rig.is_full = true;
    client("40");
    wait_ms(100);
    rig_admit(&rig);
    origin("40");
    assert_call(NO_CALL);
    client("200");
    assert_nothing_held();
    assert_false(turns_is_idle(&rig.turns));
    origin("200");
    assert_int_equal(rig.submissions + rig.recounts, 1);
    new_tunnel();
}

static void other_protocols_count_only_their_opening(void **state UNUSED)
{
    text(SIDE_ORIGIN, "220 ready\r\n");
    assert_only_the_opening_counts();

    offer = "mqtt";
    connect_to_openssl();
    assert_only_the_opening_counts();

    offer = NULL;
    connect_to_openssl();
    origin("60"); /* * OK IMAP4rev1 ... */
    assert_only_the_opening_counts();

    text(SIDE_CLIENT, "SSH-2.0-client\r\n");
    assert_call(RUNNING);
    wait_ms(2000);
    assert_call(NO_CALL);
}

/* HTTP/2. With TLS 1.3 a record is 17 bytes longer than its frames, and the
 * rig's origin picks SHA-256. */

static void connect_with_http2(const char *preface)
{
    offer = "h2";
    shake_hands("c1 53");
    client(preface);
    origin("56");
    client("26");
    origin("30 26");
    wait_ms(10);
}

static void prefaces_and_upkeep_are_free(void **state UNUSED)
{
    static const char *const prefaces[] = {"41 44 30", "81", "87", "105"};
    for (size_t i = 0; i < COUNT_OF(prefaces) * 2; i++) {
        new_tunnel();
        rig.is_full = true;
        host.silences = i % 2 ? UINT8_MAX : 0;
        connect_with_http2(prefaces[i / 2]);
        client("34 30 31");
        origin("34");
        assert_nothing_held();
        wait_ms(1000);
        assert_true(turns_is_idle(&rig.turns));
    }
}

static void an_origin_that_declines_http2_is_counted_as_ever(void **state UNUSED)
{
    offer = "h2";
    shake_hands("c1 53");
    wait_ms(50);
    for (int i = 0; i < 2; i++) {
        client("96 60");
        origin("42"); /* 100 Continue */
        origin("150 71");
    }
    assert_int_equal(rig.submissions, 2);
    assert_int_equal(rig.restarts, 0);
}

static void the_shortest_requests_are_counted(void **state UNUSED)
{
    connect_with_http2("81");
    static const char *const requests[] = {"70", "42", "32", "39", "56"};
    for (unsigned i = 0; i < COUNT_OF(requests); i++) {
        client(requests[i]);
        assert_int_equal(rig.submissions, i + 1);
        origin("32");
    }
    assert_false(rig.is_multiplexed);
}

static void padding_is_allowed_for(void **state UNUSED)
{
    offer = "h2";
    shake_hands("c1 69");
    client("57 72 46 42 50");
    assert_call(NO_CALL);
    client("110");
    wait_ms(100);
    assert_call(RUNNING);
}

static void each_overlapping_request_is_a_start_on_one_slot(void **state UNUSED)
{
    connect_with_http2("81");
    rig.is_full = true;
    client("70 42 42 42");
    for (unsigned left = 3; left > 0; left--) {
        rig_admit(&rig);
        assert_int_equal(buffer_size(&rig.held), left * (RECORD_HEADER_SIZE + 42));
    }
    assert_true(rig.is_multiplexed);
    assert_int_equal(rig.submissions, 1);

    /* Once it has been answered, others get their turn. */
    origin("100");
    rig_admit(&rig);
    client("42");
    assert_int_equal(rig.submissions, 2);
}

static void bodies_and_window_updates_are_no_starts(void **state UNUSED)
{
    connect_with_http2("81");
    for (unsigned i = 1; i <= 3; i++) {
        client("70 1200 2400 16401 26 16401 16401 16401 16401 200");
        origin("43");
        origin("16401 16401 16401 16401 16401");
        client("43 43 30");
        assert_int_equal(rig.submissions + rig.restarts, i);
    }
}

static void an_upload_hides_no_request_that_follows_an_answer(void **state UNUSED)
{
    connect_with_http2("81");
    for (unsigned i = 1; i <= 3; i++) {
        client("48 16401 16401 16401 16401 16401");
        origin("56"); /* three window updates */
        client("16401");
        origin("135");
        assert_int_equal(rig.submissions + rig.restarts, i);
    }
    assert_false(rig.is_multiplexed);

    /* So another upload was under way. */
    client("16401");
    assert_int_equal(rig.submissions, 4);
    assert_true(rig.is_multiplexed);
}

static void an_answer_as_short_as_upkeep_is_not_waited_for_long(void **state UNUSED)
{
    connect_with_http2("81");
    client("70");
    origin("30");
    wait_ms(60000);
    assert_call(RUNNING);
    origin("100");
    client("42");
    origin("30");
    wait_ms(10000);
    assert_call(NO_CALL);
}

static void what_is_timed_does_not_wait_behind_a_request_for_ever(void **state UNUSED)
{
    connect_with_http2("81");
    rig.is_full = true;
    client("70 42");
    wait_ms(20000);
    client("34 42"); /* a ping */
    wait_ms(7999);
    assert_int_equal(rig.recounts, 0);
    wait_ms(1);
    assert_int_equal(buffer_size(&rig.held), RECORD_HEADER_SIZE + 42);

    new_tunnel();
    rig.is_full = true;
    shake_hands("c1 53 400"); /* the preface and requests in one */
    origin("56");
    wait_ms(8100);
    assert_nothing_held();
    assert_true(rig.is_multiplexed);
}

static void an_acknowledgement_is_urgent_where_the_origin_has_missed_one(void **state UNUSED)
{
    offer = "h2";
    for (int has_missed = 0; has_missed < 2; has_missed++) {
        rig.is_full = true;
        shake_hands("c1 53 81 70");
        origin("56");
        client("26");
        wait_ms(10000);
        assert_int_equal(rig.recounts, has_missed);
        turns_origin_left(&rig.turns, rig.now);
        new_tunnel();
    }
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
    text(SIDE_CLIENT, "PUT / HTTP/1.1\r\n");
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
    wait_ms(3000);
    assert_true(turns_is_idle(&rig.turns) && rig.is_blocked);
    assert_int_equal(rig.submissions, 1);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(handshakes_are_free),
        TEST(a_retried_hello_is_still_tls_1_3),
        TEST(a_request_in_the_write_of_finished_waits_for_the_tickets),
        TEST(a_greeting_of_the_usual_size_is_not_waited_out),
        TEST(late_tickets_are_known_by_the_length_of_others),
        TEST(an_answer_as_long_as_a_ticket_is_not_waited_for_long),
        TEST(two_equal_records_are_an_answer),
        TEST(a_host_that_never_greets_is_soon_not_waited_for),
        TEST(tls_1_2_has_no_tickets_to_wait_for),
        TEST(short_records_are_free_and_no_answer),
        TEST(the_next_request_goes_to_the_back),
        TEST(an_answer_that_takes_two_minutes_still_counts),
        TEST(an_unanswered_turn_times_out_and_a_late_answer_counts),
        TEST(half_a_record_or_a_slow_reader_is_not_quiet),
        TEST(pauses_are_learnt_whatever_follows_them),
        TEST(a_head_alone_keeps_its_slot_though_no_answer_has_paused),
        TEST(a_waiting_tunnel_profits_from_what_others_learn),
        TEST(one_long_pause_slows_no_other_answer),
        TEST(one_event_stream_slows_no_other_answer),
        TEST(a_stream_gives_up_its_slot_unless_it_is_busy_or_answers_a_body),
        TEST(goodbyes_and_pings_are_no_pauses),
        TEST(only_a_used_tunnel_is_hurried_and_only_once),
        TEST(in_a_long_queue_a_tunnel_is_retired_and_holds_no_slot_meanwhile),
        TEST(an_origin_that_does_not_close_is_found_patient),
        TEST(a_request_is_hurried_sooner_where_starts_are_far_apart),
        TEST(a_tunnel_that_lay_idle_shows_the_origins_patience),
        TEST(a_client_that_says_goodbye_leaves_the_queue),
        TEST(a_tunnel_is_dialled_ahead_until_admitted_or_silent),
        TEST(tunnels_that_are_opened_to_lie_idle_are_soon_not_waited_for),
        TEST(http_in_the_clear_is_counted_by_who_spoke_last),
        TEST(other_protocols_count_only_their_opening),
        TEST(prefaces_and_upkeep_are_free),
        TEST(an_origin_that_declines_http2_is_counted_as_ever),
        TEST(the_shortest_requests_are_counted),
        TEST(padding_is_allowed_for),
        TEST(each_overlapping_request_is_a_start_on_one_slot),
        TEST(bodies_and_window_updates_are_no_starts),
        TEST(an_upload_hides_no_request_that_follows_an_answer),
        TEST(an_answer_as_short_as_upkeep_is_not_waited_for_long),
        TEST(what_is_timed_does_not_wait_behind_a_request_for_ever),
        TEST(an_acknowledgement_is_urgent_where_the_origin_has_missed_one),
        TEST(records_are_found_again_after_a_splice),
        TEST(a_client_that_is_answered_in_mid_flow_keeps_its_slot),
        TEST(a_closed_counter_finishes_its_turn_and_begins_no_other),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
