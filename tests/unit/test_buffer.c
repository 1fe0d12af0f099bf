#include "base/buffer.h"
#include "unit.h"

#include <stdlib.h>

static void an_empty_buffer_owns_no_memory(void **state)
{
    (void)state;
    struct buffer buffer = {0};
    char byte = 0;
    assert_true(buffer_append(&buffer, "", 0));
    assert_int_equal(buffer_take(&buffer, &byte, 1), 0);
    assert_null(buffer_data(&buffer));
}

static void bytes_leave_in_the_order_they_came(void **state)
{
    (void)state;
    struct buffer buffer = {0};
    unsigned seed = 1;
    size_t written = 0;
    size_t taken = 0;
    for (int round = 0; round < 2000; round++) {
        uint8_t piece[3000];
        size_t size = (size_t)rand_r(&seed) % sizeof piece;
        for (size_t i = 0; i < size; i++)
            piece[i] = (uint8_t)(written++ % 251);
        assert_true(buffer_append(&buffer, piece, size));

        size = buffer_take(&buffer, piece, (size_t)rand_r(&seed) % sizeof piece);
        for (size_t i = 0; i < size; i++)
            assert_int_equal(piece[i], taken++ % 251);
        assert_int_equal(buffer_size(&buffer), written - taken);
    }
    buffer_free(&buffer);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_empty_buffer_owns_no_memory),
        cmocka_unit_test(bytes_leave_in_the_order_they_came),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
