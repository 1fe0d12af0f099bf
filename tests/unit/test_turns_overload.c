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

enum manner {
    CAREFUL,
    HASTY,     /* asks again before it looks for a close */
    DISGUISED, /* does so too, with the hello of a careful one */
};

struct overload {
    size_t count;
    nanos answer_time, idle_limit;
    enum manner manner;

    struct habits host;
    struct client clients[MOST_CLIENTS];
    nanos now, first_loss_at;
    nanos longest_wait; /* as the client feels it: in the queue, and for what is kept back */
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
    rig_say_hello(&client->rig, load->manner == HASTY ? NULL : "http/1.1");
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
    /* Steps are shorter than the time after which a counter asks to be looked at again. */
    if (client->state == READS && load->now % (5 * STEP) == 0) {
        turns_tick(&client->rig.turns, load->now);
        rig_settle(&client->rig);
    }
    if (client->state == IS_SERVED && load->now >= client->answer_at) {
        client->rig.turns.expected_wait = expected_wait(load, client);
        rig_say(&client->rig, SIDE_ORIGIN, "1000");
        client->state = READS;
        load->answers++;
    }
    if (client->state == READS)
        load->longest_wait =
            MAX(load->longest_wait, load->now - client->asked_at - load->answer_time);
    if (client->state != IS_SERVED && load->now - load->idle_limit >= client->answer_at) {
        turns_origin_left(&client->rig.turns, load->now);
        if ((client->state == WAITS || load->manner != CAREFUL) && load->lost++ == 0)
            load->first_loss_at = load->now;
        if (load->manner != CAREFUL)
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

static const struct overload *run(size_t count, nanos answer_ms, nanos idle_seconds,
                                  enum manner manner)
{
    static struct overload load;
    load = (struct overload){.count = count,
                             .answer_time = answer_ms * MILLISECOND,
                             .idle_limit = idle_seconds * SECOND,
                             .manner = manner,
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

static const struct {
    size_t count;
    nanos answer_ms;
} long_queues[] = {{32, 1000}, {20, 2000}, {32, 2000}, {64, 2000}, {100, 500}};
static const nanos idle_limits[] = {5, 7, 10, 15, 75};

static void assert_fair(size_t count, nanos answer_ms, nanos idle_seconds)
{
    const struct overload *load = run(count, answer_ms, idle_seconds, CAREFUL);
    nanos in_order = (nanos)((count - 1) / LIMIT) * load->answer_time;
    assert_int_equal(load->lost, 0);
    /* Until a trial has shown more patience, up to two rounds of calls overtake. */
    nanos most = MAX(in_order * 3 / 2, in_order + 2 * load->answer_time + 2 * SECOND);
    /* If it ends in a close, they overtake for that long, and then answers are kept back. */
    if (load->host.closes_idle)
        most = in_order + 2 * (load->idle_limit + load->answer_time);
    assert_in_range(load->longest_wait, in_order / 2, most);
}

static void none_is_lost_and_none_starves(void **state UNUSED)
{
    for (size_t i = 0; i < COUNT_OF(idle_limits); i++) {
        assert_fair(20, 1000, idle_limits[i]);
        assert_fair(100, 200, idle_limits[i]);
        for (size_t j = 0; j < COUNT_OF(long_queues); j++)
            assert_fair(long_queues[j].count, long_queues[j].answer_ms, idle_limits[i]);
    }
}

static void hasty_clients_risk_one_request_when_others_starve(void **state UNUSED)
{
    for (size_t i = 0; i < COUNT_OF(long_queues); i++) {
        const struct overload *load = run(long_queues[i].count, long_queues[i].answer_ms, 5, HASTY);
        assert_int_equal(load->lost, 1);
        assert_true(load->first_loss_at >= 50 * SECOND);

        load = run(long_queues[i].count, long_queues[i].answer_ms, 75, HASTY);
        assert_int_equal(load->lost, 0);
        assert_true(load->longest_wait <= 75 * SECOND);
    }
}

static void clients_that_only_seem_careful_lose_one_request_at_most(void **state UNUSED)
{
    assert_int_equal(run(32, 2000, 5, DISGUISED)->lost, 1);
    assert_int_equal(run(100, 500, 5, DISGUISED)->lost, 1);
    assert_int_equal(run(32, 2000, 75, DISGUISED)->lost, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(none_is_lost_and_none_starves),
        cmocka_unit_test(hasty_clients_risk_one_request_when_others_starve),
        cmocka_unit_test(clients_that_only_seem_careful_lose_one_request_at_most),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
