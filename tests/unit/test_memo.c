#include "base/memo.h"
#include "unit.h"

static struct memo memo = MEMO_INITIALIZER(long, 3);

static long value_of(const char *name)
{
    long value = -1;
    bool is_known = memo_read(&memo, name, &value);
    assert_int_equal(is_known, value != -1);
    return value;
}

static bool note(const char *name, long value)
{
    return memo_write(&memo, name, &value);
}

static void a_name_has_its_last_value_until_all_are_cleared(void **state UNUSED)
{
    char name[] = "a";
    assert_true(note(name, 1));
    name[0] = 'b';
    assert_true(note(name, 2));
    assert_false(note("a", 3));
    assert_int_equal(value_of("a"), 3);
    assert_int_equal(value_of("b"), 2);
    assert_int_equal(value_of("ab"), -1);
    memo_clear(&memo);
    assert_int_equal(value_of("a"), -1);
}

static void the_name_unused_for_longest_makes_way(void **state UNUSED)
{
    note("read", 1);
    note("written", 2);
    note("unused", 3);
    value_of("read");
    note("written", 4);
    assert_true(note("new", 5));
    assert_int_equal(value_of("unused"), -1);
    assert_int_equal(value_of("read"), 1);
    assert_int_equal(value_of("written"), 4);
    assert_int_equal(value_of("new"), 5);
    memo_clear(&memo);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_name_has_its_last_value_until_all_are_cleared),
        cmocka_unit_test(the_name_unused_for_longest_makes_way),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
