#include "unit.h"

#include "report/cell.h"
#include "report/counters.h"
#include "report/summary.h"

#define MINUTE (60 * SECOND)

static nanos fake_now = SECOND;

/* The linker puts this in place of clock_gettime. */
int read_fake_clock(clockid_t clock, struct timespec *time);
int read_fake_clock(clockid_t clock UNUSED, struct timespec *time)
{
    *time = (struct timespec){.tv_sec = fake_now / SECOND};
    return 0;
}

static void call(const char *host)
{
    report_call(&(struct call_record){.host = host, .bytes_down = KIB});
}

static void idle_hosts_give_up_their_names_but_not_their_calls(UNUSED void **state)
{
    call("steady");
    size_t steady = counters_host_slot("steady");
    for (int i = 1; i < NAMED_HOSTS; i++) {
        char host[32];
        snprintf(host, sizeof host, "passing%d", i);
        call(host);
    }
    call("late");
    fake_now += 9 * MINUTE;
    call("steady");
    assert_int_equal(counters_host_slot("late"), OTHER_HOSTS);

    fake_now += 2 * MINUTE;
    call("late");
    struct counters counters;
    counters_copy(&counters);
    assert_string_equal(counters.hosts[counters_host_slot("late")].name, "late");
    assert_int_equal(counters.hosts[counters_host_slot("late")].counts.calls, 1);
    assert_int_equal(counters_host_slot("steady"), steady);
    assert_int_equal(counters.hosts[steady].counts.calls, 2);

    char summary[1024];
    FILE *out = fmemopen(summary, sizeof summary, "w");
    summary_print(out, 11 * MINUTE);
    fclose(out);
    assert_string_equal(summary, "headgate: 103 calls in 11m00s\n"
                                 "  HOST      CALLS  ERRORS      SENT  RECEIVED  LONGEST WAIT\n"
                                 "  steady        2       0        0B    2.0KiB           0ms\n"
                                 "  late          1       0        0B    1.0KiB           0ms\n"
                                 "  (other)     100       0        0B  100.0KiB           0ms\n");
}

static void quantities_take_the_unit_that_fits(UNUSED void **state)
{
    assert_string_equal(cell_duration(999 * MILLISECOND).text, "999ms");
    assert_string_equal(cell_duration(2500 * MILLISECOND).text, "2.5s");
    assert_string_equal(cell_duration(3 * MINUTE + 5 * SECOND).text, "3m05s");
    assert_string_equal(cell_duration(1510 * MINUTE).text, "25h10m");
    assert_string_equal(cell_size(1023).text, "1023B");
    assert_string_equal(cell_size(1536 * KIB).text, "1.5MiB");
    assert_string_equal(cell_size(UINT64_MAX).text, "16.0EiB");
    assert_string_equal(cell_rate(SECOND / 3).text, "3/s");
    assert_string_equal(cell_rate(SECOND / 2000).text, "2000/s");
    assert_string_equal(cell_rate(2 * SECOND).text, "30/min");
    assert_string_equal(cell_rate(5 * MINUTE).text, "12/h");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(idle_hosts_give_up_their_names_but_not_their_calls),
        cmocka_unit_test(quantities_take_the_unit_that_fits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
