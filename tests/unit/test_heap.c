#include "base/heap.h"
#include "unit.h"

#include <stdlib.h>

static void the_least_key_survives_random_additions_and_removals(void **state UNUSED)
{
    struct heap heap = {0};
    struct heap_node nodes[200];
    bool present[COUNT_OF(nodes)] = {0};
    unsigned seed = 1;
    for (int step = 0; step < 20000; step++) {
        size_t chosen = (size_t)rand_r(&seed) % COUNT_OF(nodes);
        if (heap.least && step % 5 == 0)
            chosen = (size_t)(heap.least - nodes);
        if (present[chosen])
            heap_remove(&heap, &nodes[chosen]);
        else
            heap_add(&heap, &nodes[chosen], rand_r(&seed) % 500);
        present[chosen] = !present[chosen];

        int64_t least = INT64_MAX;
        for (size_t i = 0; i < COUNT_OF(nodes); i++)
            if (present[i])
                least = MIN(least, nodes[i].key);
        assert_int_equal(heap_least_key(&heap), least);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_least_key_survives_random_additions_and_removals),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
