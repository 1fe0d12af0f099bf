#include "base/common.h"
#include "base/reserve.h"
#include "unit.h"

#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

enum {
    LARGE = 100 * KIB
};

static struct rlimit usual;
static void **hoard;

static void exhaust_the_heap(void)
{
    getrlimit(RLIMIT_DATA, &usual);
    setrlimit(RLIMIT_DATA, &(struct rlimit){1, usual.rlim_max});
    for (size_t size = LARGE; size >= sizeof *hoard; size -= size > KIB ? size / 16 : 8) {
        for (void **block; (block = malloc(size)); hoard = block)
            *block = hoard;
    }
}

static void restore_the_heap(void)
{
    setrlimit(RLIMIT_DATA, &usual);
    for (void **next; hoard; hoard = next) {
        next = *hoard;
        free(hoard);
    }
}

static void blocks_keep_their_contents_on_the_way_into_the_reserve_and_out(void **state UNUSED)
{
#ifndef WITH_MIMALLOC
    skip(); /* a sanitizer gives up when it cannot map memory */
#endif
    char *text = strdup("kept");
    exhaust_the_heap();
    void *refused = reserve_malloc(LARGE);
    text = reserve_insist(reserve_realloc(text, 300), LARGE);
    text[LARGE - 1] = 'x';
    /* Many times what the reserve holds. */
    bool are_zeroed = true;
    for (unsigned i = 0; i < 200000; i++) {
        char *block = reserve_calloc(2, 200);
        are_zeroed &= block && block[399] == 0;
        if (block)
            block[399] = 1;
        reserve_free(block);
    }
    restore_the_heap();

    text = reserve_realloc(text, 2 * (size_t)LARGE);
    assert_null(refused);
    assert_true(are_zeroed);
    assert_string_equal(text, "kept");
    assert_int_equal(text[LARGE - 1], 'x');
    reserve_insist(text, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(blocks_keep_their_contents_on_the_way_into_the_reserve_and_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
