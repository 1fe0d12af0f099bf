/* Seeded conversations, split at random: what must hold of the turn counter whatever it is sent. */
#include "turns_rig.h"
#include "unit.h"

#include <stdlib.h>

enum {
    CONVERSATIONS = 3000,
    STEPS = 80,
};

static unsigned seed;

static unsigned below(size_t bound)
{
    return (unsigned)((size_t)rand_r(&seed) % bound);
}

static size_t some_of(size_t size)
{
    const size_t most[] = {1, 7, 300, size, size};
    size_t wanted = 1 + below(most[below(COUNT_OF(most))]);
    return below(3) ? MIN(wanted, size) : size;
}

static void send_split(struct rig *rig, enum side from, struct buffer *bytes)
{
    while (buffer_size(bytes) > 0) {
        size_t size = some_of(buffer_size(bytes));
        rig_send(rig, from, buffer_data(bytes), size);
        buffer_drop(bytes, size);
    }
    buffer_free(bytes);
}

static void send_record(struct rig *rig, enum side from, uint8_t type, unsigned length)
{
    struct buffer bytes = {0};
    append_record(&bytes, type, length);
    send_split(rig, from, &bytes);
}

static void shake_hands(struct rig *rig, const char *protocol, bool is_tls13)
{
    rig_say_hello(rig, protocol);
    send_record(rig, SIDE_ORIGIN, RECORD_HANDSHAKE, 122);
    send_record(rig, SIDE_ORIGIN, is_tls13 ? RECORD_DATA : RECORD_HANDSHAKE, 1000 + below(3000));
    send_record(rig, SIDE_CLIENT, RECORD_CIPHER_CHANGE, 1);
    send_record(rig, SIDE_CLIENT, is_tls13 ? RECORD_DATA : RECORD_HANDSHAKE, is_tls13 ? 53 : 40);
    for (unsigned tickets = is_tls13 ? below(3) : 0; tickets > 0; tickets--)
        send_record(rig, SIDE_ORIGIN, RECORD_DATA, 250);
}

static void each_request_is_one_call_however_it_is_split(void **state UNUSED)
{
    struct habits host = {0};
    for (unsigned conversation = 0; conversation < CONVERSATIONS; conversation++) {
        seed = conversation;
        struct rig rig;
        rig_open(&rig, &host);
        rig.is_full = true;
        shake_hands(&rig, "http/1.1", below(2));
        assert_int_equal(buffer_size(&rig.held), 0);

        unsigned requests = 1 + below(4);
        for (unsigned i = 0; i < requests; i++) {
            size_t passed_before = rig.passed;
            for (unsigned records = 1 + below(3); records > 0; records--)
                send_record(&rig, SIDE_CLIENT, RECORD_DATA, 51 + below(2000));
            rig_wait(&rig, SECOND);
            assert_true(rig.passed - passed_before < RECORD_HEADER_SIZE);
            rig_admit(&rig);
            assert_int_equal(buffer_size(&rig.held), 0);
            rig_wait(&rig, below(170) * SECOND);
            assert_int_equal(rig.call, RIG_RUNNING);
            send_record(&rig, SIDE_ORIGIN, RECORD_DATA, 300 + below(16000));
            rig_wait(&rig, below(2) * SECOND);
        }
        rig_wait(&rig, LONGEST_PAUSE);
        assert_int_equal(rig.submissions, requests);
        assert_int_equal(rig.releases, requests);
        rig_close(&rig);
    }
}

static void compose(struct buffer *bytes)
{
    static const unsigned lengths[] = {0,  1,  19, 26,  30,  34,   41,   50,
                                       51, 53, 69, 250, 250, 1000, 16401};
    if (below(12) == 0) {
        for (unsigned size = 1 + below(12); size > 0; size--)
            assert_true(buffer_append(bytes, &(uint8_t){(uint8_t)below(26)}, 1));
        return;
    }
    uint8_t type = below(4) ? RECORD_DATA : (uint8_t)(RECORD_CIPHER_CHANGE + below(3));
    append_record(bytes, type, lengths[below(COUNT_OF(lengths))]);
}

/* Returns how many of the client's bytes it sent. */
static size_t send_some(struct rig *rig, enum side from, struct buffer *unsent)
{
    if (buffer_size(unsent) == 0 || below(3) == 0)
        compose(unsent);
    size_t size = some_of(buffer_size(unsent));
    bool is_clear = from == SIDE_ORIGIN || buffer_size(&rig->held) == 0;
    bool skips = is_clear && below(5) == 0 && turns_may_skip(&rig->turns, from, rig->now);
    rig_send(rig, from, skips ? NULL : buffer_data(unsent), size);
    buffer_drop(unsent, size);
    return from == SIDE_CLIENT ? size : 0;
}

static void do_something_else(struct rig *rig, enum side side)
{
    static const nanos waits[] = {MILLISECOND, 30 * MILLISECOND, 3 * SECOND, TURN_TIMEOUT};
    unsigned choice = below(100);
    if (choice < 40 && rig->call == RIG_QUEUED)
        rig_admit(rig);
    else if (choice < 80)
        rig_wait(rig, waits[below(COUNT_OF(waits))]);
    else if (choice < 88)
        rig->is_full = !rig->is_full;
    else if (choice < 99)
        turns_backed_up(&rig->turns, side, below(2), rig->now);
    else
        turns_origin_left(&rig->turns, rig->now);
    rig_settle(rig);
}

static void every_slot_is_released_once_and_no_tunnel_waits_for_ever(void **state UNUSED)
{
    struct habits host = {0};
    for (unsigned conversation = 0; conversation < CONVERSATIONS; conversation++) {
        seed = conversation;
        struct rig rig;
        rig_open(&rig, &host);
        rig.turns.expected_wait = below(2) * TURN_TIMEOUT;
        if (below(4))
            shake_hands(&rig, below(2) ? "h2" : NULL, below(2));

        struct buffer unsent[SIDE_COUNT] = {0};
        size_t sent = rig.passed;
        for (unsigned step = below(STEPS); step > 0; step--) {
            enum side side = below(2) ? SIDE_CLIENT : SIDE_ORIGIN;
            if (below(2))
                sent += send_some(&rig, side, &unsent[side]);
            else
                do_something_else(&rig, side);
        }

        rig.is_full = false;
        if (rig.call == RIG_QUEUED)
            rig_admit(&rig);
        rig_wait(&rig, 2 * TURN_TIMEOUT);
        assert_int_equal(rig.passed, sent);
        assert_true(turns_is_idle(&rig.turns));
        assert_int_equal(rig.call, RIG_NO_CALL);
        rig_close(&rig);
        buffer_free(&unsent[SIDE_CLIENT]);
        buffer_free(&unsent[SIDE_ORIGIN]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_request_is_one_call_however_it_is_split),
        cmocka_unit_test(every_slot_is_released_once_and_no_tunnel_waits_for_ever),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
