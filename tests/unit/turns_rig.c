#include "turns_rig.h"

#include "unit.h"

void rig_open(struct rig *rig, struct habits *host)
{
    *rig = (struct rig){.now = SECOND, .host = host};
    turns_init(&rig->turns, rig->now);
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
    }
    if (decisions & (DECIDE_LEARN | DECIDE_SUBMIT | DECIDE_RECOUNT))
        rig->turns.habits = *rig->host;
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
    if (decisions & DECIDE_SUBMIT) {
        assert_int_equal(rig->call, RIG_NO_CALL);
        rig->call = rig->is_full ? RIG_QUEUED : RIG_RUNNING;
        rig->submissions++;
        if (!rig->is_full)
            turns_admitted(&rig->turns, rig->now);
    }
    if (decisions & DECIDE_HURRY) {
        assert_int_equal(rig->call, RIG_QUEUED);
        rig->hurries++;
    }
    rig->dial_ends += (decisions & DECIDE_END_DIAL) != 0;
}

void rig_settle(struct rig *rig)
{
    for (;;) {
        unsigned decisions = turns_take_decisions(&rig->turns);
        if (decisions) {
            carry_out(rig, decisions);
        } else if (buffer_size(&rig->held) > 0 && !turns_holds_client(&rig->turns)) {
            size_t passed = turns_client_sent(&rig->turns, (uint8_t *)buffer_data(&rig->held),
                                              buffer_size(&rig->held), rig->now);
            assert_true(passed == buffer_size(&rig->held) || turns_holds_client(&rig->turns));
            buffer_drop(&rig->held, passed);
            rig->passed += passed;
        } else {
            break;
        }
    }
    enum turn_phase phase = rig->turns.phase;
    assert_int_equal(rig->call == RIG_QUEUED, phase == TURN_WAITING);
    assert_int_equal(rig->call == RIG_RUNNING, phase == TURN_ASKING || phase == TURN_ANSWERING);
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
    for (nanos due; (due = turns_deadline(&rig->turns, rig->now)) <= until;) {
        rig->now = MAX(rig->now, due);
        rig->turns.habits = *rig->host;
        turns_tick(&rig->turns, rig->now);
        rig_settle(rig);
        assert_true(turns_deadline(&rig->turns, rig->now) > rig->now);
    }
    rig->now = until;
}

void rig_send(struct rig *rig, enum side from, const void *data, size_t size)
{
    if (from == SIDE_ORIGIN) {
        turns_origin_sent(&rig->turns, data, size, rig->now);
    } else if (data) {
        assert_true(buffer_append(&rig->held, data, size));
    } else {
        assert_int_equal(turns_client_sent(&rig->turns, NULL, size, rig->now), size);
        rig->passed += size;
    }
    rig_settle(rig);
}

void append_record(struct buffer *bytes, uint8_t type, unsigned length)
{
    static const uint8_t body[16 * KIB + 256];
    const uint8_t header[] = {type, 3, 3, (uint8_t)(length >> 8), (uint8_t)length};
    assert_true(length <= sizeof body);
    assert_true(buffer_append(bytes, header, sizeof header) && buffer_append(bytes, body, length));
}
