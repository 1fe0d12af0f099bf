#include "base/loop.h"
#include "unit.h"

#include <stdlib.h>

enum {
    TIMERS = 20000
};

static bool heap_is_full;
static unsigned refused, fired;

/* The link puts these in the place of the project's own calls to malloc and realloc. */
void *realloc_unless_full(void *memory, size_t size);
void *malloc_unless_full(size_t size);

void *realloc_unless_full(void *memory, size_t size)
{
    refused += heap_is_full;
    return heap_is_full ? NULL : reallocarray(memory, 1, size);
}

void *malloc_unless_full(size_t size)
{
    return realloc_unless_full(NULL, size);
}

static void count(struct ev_loop *ev, ev_timer *timer UNUSED, int events UNUSED)
{
    if (++fired == TIMERS)
        ev_break(ev, EVBREAK_ALL);
}

/* Together the rounds need more than the reserve holds. */
static void a_loop_grows_while_the_heap_is_full(void **state UNUSED)
{
    static ev_timer timers[TIMERS];
    for (int round = 0; round < 8; round++) {
        struct loop loop;
        assert_true(loop_init(&loop));
        refused = fired = 0;
        for (size_t i = 0; i < TIMERS; i++) {
            heap_is_full = i < TIMERS / 8 || i > TIMERS / 2;
            ev_timer_init(&timers[i], count, 0, 0);
            loop_set_timer(&loop, &timers[i], 0);
        }
        ev_run(loop.ev, 0);
        heap_is_full = false;
        loop_destroy(&loop);
        assert_int_equal(fired, TIMERS);
        assert_true(refused > 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_loop_grows_while_the_heap_is_full),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
