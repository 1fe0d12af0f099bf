#include "turns_rig.h"

#include "unit.h"

#include <stdlib.h>
#include <string.h>

void rig_open(struct rig *rig, struct habits *host)
{
    *rig = (struct rig){.now = SECOND, .host = host};
    turns_init(&rig->turns, true, rig->now);
    rig->turns.timeout = TURN_TIMEOUT;
    rig->turns.habits = *host;
}

void rig_close(struct rig *rig)
{
    buffer_free(&rig->held);
    turns_end(&rig->turns);
    rig_settle(rig);
    assert_int_equal(rig->call, RIG_NO_CALL);
    assert_int_equal(rig->releases, rig->submissions + rig->recounts);
    assert_int_equal(rig->dial_ends, 1);
    assert_true(turns_deadline(&rig->turns, rig->now) == NEVER);
}

static void carry_out(struct rig *rig, unsigned decisions)
{
    if (decisions & DECIDE_LEARN) {
        habits_learn(rig->host, &rig->turns.lesson);
        rig->turns.lesson = (struct lesson){0};
        rig->turns.habits = *rig->host;
    }
    if (decisions & DECIDE_RELEASE) {
        assert_int_not_equal(rig->call, RIG_NO_CALL);
        rig->call = RIG_NO_CALL;
        rig->releases++;
    }
    if (decisions & DECIDE_RECOUNT) {
        assert_int_equal(rig->call, RIG_NO_CALL);
        rig->call = RIG_RUNNING;
        rig->recounts++;
    }
    if (decisions & DECIDE_HURRY) {
        assert_int_equal(rig->call, RIG_QUEUED);
        rig->hurries++;
    }
    rig->dial_ends += (decisions & DECIDE_END_DIAL) != 0;
    rig->is_multiplexed |= (decisions & DECIDE_MULTIPLEXED) != 0;
    if (decisions & DECIDE_RESUME)
        rig->is_blocked = false;
    if (decisions & (DECIDE_SUBMIT | DECIDE_RESTART)) {
        assert_int_equal(rig->call, decisions & DECIDE_SUBMIT ? RIG_NO_CALL : RIG_RUNNING);
        ++*(decisions & DECIDE_SUBMIT ? &rig->submissions : &rig->restarts);
        rig->call = rig->is_full ? RIG_QUEUED : RIG_RUNNING;
        if (!rig->is_full)
            turns_admitted(&rig->turns, rig->now);
    }
}

void rig_settle(struct rig *rig)
{
    for (;;) {
        unsigned decisions = turns_take_decisions(&rig->turns);
        if (decisions) {
            carry_out(rig, decisions);
        } else if (buffer_size(&rig->held) > 0 && !rig->is_blocked) {
            size_t passed = turns_client_sent(&rig->turns, (uint8_t *)buffer_data(&rig->held),
                                              buffer_size(&rig->held), rig->now);
            rig->is_blocked = passed < buffer_size(&rig->held);
            buffer_drop(&rig->held, passed);
            rig->passed += passed;
        } else {
            break;
        }
    }
    enum turn_phase phase = rig->turns.phase;
    assert_int_equal(rig->call == RIG_QUEUED, phase == TURN_WAITING);
    assert_true(rig->call != RIG_RUNNING || phase == TURN_ASKING || phase == TURN_ANSWERING);
}

void rig_admit(struct rig *rig)
{
    assert_int_equal(rig->call, RIG_QUEUED);
    rig->call = RIG_RUNNING;
    turns_admitted(&rig->turns, rig->now);
    rig_settle(rig);
}

void rig_wait(struct rig *rig, nanos duration)
{
    nanos until = rig->now + duration;
    unsigned ticks_at_once = 0;
    for (nanos due; (due = turns_deadline(&rig->turns, rig->now)) <= until;) {
        ticks_at_once = due > rig->now ? 1 : ticks_at_once + 1;
        assert_true(ticks_at_once <= 3);
        rig->now = MAX(rig->now, due);
        rig->turns.habits = *rig->host;
        turns_tick(&rig->turns, rig->now);
        rig_settle(rig);
    }
    rig->now = until;
}

void rig_send(struct rig *rig, enum side from, const void *data, size_t size)
{
    if (from == SIDE_ORIGIN) {
        rig->turns.habits = *rig->host;
        turns_origin_sent(&rig->turns, data, size, rig->now);
    } else if (data) {
        assert_true(buffer_append(&rig->held, data, size));
        rig->is_blocked = false;
    } else {
        assert_int_equal(turns_client_sent(&rig->turns, NULL, size, rig->now), size);
        rig->passed += size;
    }
    rig_settle(rig);
}

void rig_say(struct rig *rig, enum side from, const char *records)
{
    struct buffer bytes = {0};
    for (char *next = NULL; *records; records = next + (*next == ' ')) {
        uint8_t type = *records == 'h'   ? RECORD_HANDSHAKE
                       : *records == 'c' ? RECORD_CIPHER_CHANGE
                                         : RECORD_DATA;
        append_record(&bytes, type, (unsigned)strtoul(records + (type != RECORD_DATA), &next, 10));
    }
    rig_send(rig, from, buffer_data(&bytes), buffer_size(&bytes));
    buffer_free(&bytes);
}

void rig_say_hello(struct rig *rig, const char *protocol)
{
    enum {
        EXTENSIONS_AT = 47,
        NAME_AT = 56
    };
    uint8_t length = protocol ? (uint8_t)strlen(protocol) : 0;
    uint8_t size = protocol ? (uint8_t)(NAME_AT + length) : EXTENSIONS_AT;
    uint8_t hello[128] = {RECORD_HANDSHAKE,   3, 1, 0, (uint8_t)(size - 5), 1, 0, 0,
                          (uint8_t)(size - 9)};
    const uint8_t alpn[] = {0, (uint8_t)(length + 7), 0,     16, 0, (uint8_t)(length + 3),
                            0, (uint8_t)(length + 1), length};
    if (protocol)
        memcpy(mempcpy(hello + EXTENSIONS_AT, alpn, sizeof alpn), protocol, length + 1U);
    rig_send(rig, SIDE_CLIENT, hello, size);
}

void append_record(struct buffer *bytes, uint8_t type, unsigned length)
{
    static const uint8_t body[16 * KIB + 256];
    const uint8_t header[] = {type, 3, 3, (uint8_t)(length >> 8), (uint8_t)length};
    assert_true(length <= sizeof body);
    assert_true(buffer_append(bytes, header, sizeof header) && buffer_append(bytes, body, length));
}
