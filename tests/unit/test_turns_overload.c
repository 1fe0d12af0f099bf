/* Clients that ask again as soon as they are answered, for ten minutes, behind a limit of five. */
#include "turns_rig.h"
#include "unit.h"

#define STEP (20 * MILLISECOND)
#define DURATION (600 * SECOND)

enum {
    LIMIT = 5,
    MOST_CLIENTS = 100,
};

struct client {
    struct rig rig;
    enum {
        WAITS,
        IS_SERVED,
        READS, /* an answer whose end may be kept back */
    } state;
    nanos asked_at, answer_at, place; /* a lower place is nearer the head of the line */
    unsigned hurries, answers_before;
};

struct overload {
    size_t count;
    nanos answer_time, idle_limit;
    bool is_hasty; /* clients ask again before they look for a close */

    struct habits host;
    struct client clients[MOST_CLIENTS];
    nanos now, longest_wait;
    unsigned answers, lost;
};

static void ask(struct overload *load, struct client *client)
{
    rig_say(&client->rig, SIDE_CLIENT, "200");
    client->state = WAITS;
    client->asked_at = client->place = load->now;
    client->hurries = client->rig.hurries;
}

static void connect_and_ask(struct overload *load, struct client *client)
{
    rig_open(&client->rig, &load->host);
    client->rig.now = load->now;
    client->rig.is_full = true;
    client->answer_at = NEVER;
    rig_say_hello(&client->rig, "http/1.1");
    rig_say(&client->rig, SIDE_ORIGIN, "h122 c1 800");
    rig_say(&client->rig, SIDE_CLIENT, "c1 53");
    rig_say(&client->rig, SIDE_ORIGIN, "250");
    ask(load, client);
}

/* As the dispatcher estimates it. */
static nanos expected_wait(const struct overload *load, const struct client *served)
{
    nanos oldest = load->now;
    nanos waiting = 0;
    for (const struct client *other = load->clients; other < load->clients + load->count; other++) {
        if (other->state == WAITS) {
            oldest = MIN(oldest, other->asked_at);
            waiting++;
        }
    }
    unsigned finished = MAX(LIMIT, load->answers - served->answers_before);
    return MAX(load->now - oldest, waiting * load->answer_time / finished);
}

static void act(struct overload *load, struct client *client)
{
    client->rig.turns.habits = load->host;
    rig_wait(&client->rig, load->now - client->rig.now);
    if (client->state == IS_SERVED && load->now >= client->answer_at) {
        client->rig.turns.expected_wait = expected_wait(load, client);
        rig_say(&client->rig, SIDE_ORIGIN, "1000");
        client->state = READS;
        load->answers++;
    }
    if (client->state != IS_SERVED && load->now - load->idle_limit >= client->answer_at) {
        turns_origin_left(&client->rig.turns, load->now);
        load->lost += client->state == WAITS || load->is_hasty;
        if (load->is_hasty)
            rig_say(&client->rig, SIDE_CLIENT, "200");
        rig_close(&client->rig);
        connect_and_ask(load, client);
    } else if (client->state == READS && !turns_is_retiring(&client->rig.turns)) {
        ask(load, client);
    } else if (client->state == WAITS && client->hurries < client->rig.hurries) {
        client->hurries++;
        client->place = load->now - 2 * DURATION;
    }
}

static bool admit_one(struct overload *load)
{
    unsigned running = 0;
    struct client *next = NULL;
    for (struct client *client = load->clients; client < load->clients + load->count; client++) {
        running += client->rig.call == RIG_RUNNING;
        if (client->rig.call == RIG_QUEUED && (!next || client->place < next->place))
            next = client;
    }
    if (!next || running >= LIMIT)
        return false;
    next->answers_before = load->answers;
    next->rig.now = load->now;
    rig_admit(&next->rig);
    next->state = IS_SERVED;
    next->answer_at = load->now + load->answer_time;
    load->longest_wait = MAX(load->longest_wait, load->now - next->asked_at);
    return true;
}

static const struct overload *run(size_t count, nanos answer_ms, nanos idle_seconds, bool is_hasty)
{
    static struct overload load;
    load = (struct overload){.count = count,
                             .answer_time = answer_ms * MILLISECOND,
                             .idle_limit = idle_seconds * SECOND,
                             .is_hasty = is_hasty,
                             .now = SECOND};
    for (size_t i = 0; i < count; i++)
        connect_and_ask(&load, &load.clients[i]);
    for (; load.now < DURATION; load.now += STEP) {
        for (size_t i = 0; i < count; i++) {
            unsigned releases = load.clients[i].rig.releases;
            act(&load, &load.clients[i]);
            while ((i == 0 || releases != load.clients[i].rig.releases) && admit_one(&load))
                continue;
        }
    }
    for (size_t i = 0; i < count; i++)
        rig_close(&load.clients[i].rig);
    assert_true(load.answers * load.answer_time > LIMIT * DURATION * 9 / 10);
    return &load;
}

static void assert_fair(size_t count, nanos answer_ms, nanos idle_seconds)
{
    const struct overload *load = run(count, answer_ms, idle_seconds, false);
    nanos in_order = (nanos)((count - 1) / LIMIT) * load->answer_time;
    assert_int_equal(load->lost, 0);
    /* Until the first tunnel has retired, up to two rounds of calls overtake. */
    assert_in_range(load->longest_wait, in_order / 2,
                    MAX(in_order * 155 / 100, in_order + 2 * load->answer_time + SECOND / 2));
}

static void hasty_clients_lose_one_request_at_most(void **state UNUSED)
{
    assert_int_equal(run(32, 2000, 5, true)->lost, 1);
    assert_int_equal(run(100, 500, 5, true)->lost, 1);
    assert_int_equal(run(32, 2000, 75, true)->lost, 0);
}

static void none_is_lost_and_none_starves(void **state UNUSED)
{
    static const nanos idle_limits[] = {5, 15, 75};
    for (size_t i = 0; i < COUNT_OF(idle_limits); i++) {
        assert_fair(20, 1000, idle_limits[i]);
        assert_fair(32, 1000, idle_limits[i]);
        assert_fair(20, 2000, idle_limits[i]);
        assert_fair(32, 2000, idle_limits[i]);
        assert_fair(64, 2000, idle_limits[i]);
        assert_fair(100, 200, idle_limits[i]);
        assert_fair(100, 500, idle_limits[i]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(none_is_lost_and_none_starves),
        cmocka_unit_test(hasty_clients_lose_one_request_at_most),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
