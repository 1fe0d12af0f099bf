/*
 * TLS records and the turn machine. The input is a script of events for one tunnel, and this plays
 * its owner: a slot is never taken twice or returned twice, and none is left at the end.
 */
#include "tunnel/turns.h"
#include "fuzz.h"

enum event {
    CLIENT_SENDS,
    ORIGIN_SENDS,
    TIME_PASSES,
    DEADLINE_COMES,
    SLOT_COMES,
    CLIENT_BACKS_UP,
    ORIGIN_BACKS_UP,
    SOMETHING_ENDS,
    EVENT_COUNT,
    UNREAD = 0x80, /* a flag: the bytes are spliced if they may be */
};

struct owner {
    struct turns turns;
    nanos now;
    enum {
        NO_CALL,
        QUEUED,
        RUNNING
    } call;
    bool dial_has_ended;
};

static void carry_out(struct owner *owner)
{
    struct turns *turns = &owner->turns;
    unsigned decisions = turns_take_decisions(turns);
    if (decisions & DECIDE_LEARN) {
        habits_learn(&turns->habits, &turns->lesson);
        turns->lesson = (struct lesson){0};
    }
    if (decisions & DECIDE_RELEASE) {
        assert(owner->call != NO_CALL);
        owner->call = NO_CALL;
    }
    if (decisions & (DECIDE_SUBMIT | DECIDE_RECOUNT)) {
        assert(owner->call == NO_CALL);
        owner->call = decisions & DECIDE_SUBMIT ? QUEUED : RUNNING;
    }
    if (decisions & DECIDE_RESTART) {
        assert(owner->call == RUNNING);
        owner->call = QUEUED;
    }
    if (decisions & DECIDE_END_DIAL) {
        assert(!owner->dial_has_ended);
        owner->dial_has_ended = true;
    }
    assert((owner->call == QUEUED) == (turns->phase == TURN_WAITING));
    assert(owner->call != RUNNING || turns_deadline(turns, owner->now) != NEVER);
}

static void send_bytes(struct owner *owner, enum side from, const uint8_t *data, size_t size,
                       bool unread)
{
    struct turns *turns = &owner->turns;
    if (size == 0)
        return;
    uint8_t *copy = malloc(size); /* so that reading beyond it is seen */
    assert(copy);
    memcpy(copy, data, size);
    const uint8_t *seen = unread && turns_may_skip(turns, from, owner->now) ? NULL : copy;
    if (from == SIDE_ORIGIN) {
        turns_origin_sent(turns, seen, size, owner->now);
    } else {
        size_t passed = turns_client_sent(turns, seen, size, owner->now);
        assert(passed == size || (seen && passed < size));
    }
    free(copy);
}

static void happen(struct owner *owner, enum event event, uint8_t amount)
{
    struct turns *turns = &owner->turns;
    nanos deadline = turns_deadline(turns, owner->now);
    if (event == TIME_PASSES) {
        owner->now += (nanos)amount * amount * MILLISECOND / 10;
    } else if (event == DEADLINE_COMES && deadline != NEVER) {
        owner->now = MAX(owner->now, deadline);
        turns_tick(turns, owner->now);
    } else if (event == SLOT_COMES && owner->call == QUEUED) {
        owner->call = RUNNING;
        turns->expected_wait = amount * SECOND;
        turns_admitted(turns, owner->now);
    } else if (event == CLIENT_BACKS_UP || event == ORIGIN_BACKS_UP) {
        turns_backed_up(turns, event == CLIENT_BACKS_UP ? SIDE_CLIENT : SIDE_ORIGIN, amount % 2,
                        owner->now);
    } else if (event == SOMETHING_ENDS && amount % 2) {
        turns_close(turns);
    } else if (event == SOMETHING_ENDS) {
        turns_origin_left(turns, owner->now);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct owner owner = {.now = SECOND};
    turns_init(&owner.turns, true, owner.now);
    owner.turns.timeout = 180 * SECOND;

    for (const uint8_t *end = data + size; end - data >= 2;) {
        uint8_t code = *data++;
        uint8_t amount = *data++;
        enum event event = code % EVENT_COUNT;
        if (event == CLIENT_SENDS || event == ORIGIN_SENDS) {
            size_t length = MIN(amount, (size_t)(end - data));
            send_bytes(&owner, event == CLIENT_SENDS ? SIDE_CLIENT : SIDE_ORIGIN, data, length,
                       code & UNREAD);
            data += length;
        } else {
            happen(&owner, event, amount);
        }
        carry_out(&owner);
    }
    turns_end(&owner.turns);
    carry_out(&owner);
    assert(owner.call == NO_CALL && owner.dial_has_ended);
    return 0;
}
