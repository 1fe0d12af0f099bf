#include "unit.h"

#include "base/log.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Runs `write_lines` with standard error replaced by `fd`. */
static void log_to(int fd, void (*write_lines)(void))
{
    int original = dup(STDERR_FILENO);
    dup2(fd, STDERR_FILENO);
    write_lines();
    log_flush();
    dup2(original, STDERR_FILENO);
    close(original);
}

static const char *logged_by(void (*write_lines)(void))
{
    static char text[16 * KIB];
    int file = memfd_create("log", 0);
    log_to(file, write_lines);
    memset(text, 0, sizeof text);
    assert_true(pread(file, text, sizeof text - 1, 0) >= 0);
    close(file);
    return text;
}

static void write_one_of_each(void)
{
    log_line(LOG_DEBUG, "hidden");
    log_line(LOG_INFO, "plain");
    log_line(LOG_WARNING, "%s", "two\nlines");
    log_line(LOG_ERR, "%d", 7);
}

static void lines_name_their_severity(void **state UNUSED)
{
    assert_string_equal(logged_by(write_one_of_each), "headgate: plain\n"
                                                      "headgate: warning: two\\x0alines\n"
                                                      "headgate: error: 7\n");
}

static void lost_lines_are_owned_up_to(void **state UNUSED)
{
    int full = open("/dev/full", O_WRONLY | O_CLOEXEC);
    log_to(full, write_one_of_each);
    close(full);
    assert_non_null(strstr(logged_by(write_one_of_each), "3 lines of this log could not be"));
}

static void write_too_much(void)
{
    char controls[4 * KIB] = "";
    memset(controls, '\033', sizeof controls - 1);
    log_line(LOG_INFO, "%s", controls);
}

static void a_long_message_is_cut_and_stays_one_line(void **state UNUSED)
{
    const char *text = logged_by(write_too_much);
    assert_in_range(strlen(text), KIB, 2 * KIB);
    assert_string_equal(strchr(text, '\n') - strlen("\\x1b"), "\\x1b\n");
}

static void write_flood(void)
{
    static struct log_throttle throttle;
    for (unsigned i = 0; i < 1000; i++)
        log_throttled(&throttle, LOG_INFO, "flood");
    throttle.next_at = 0; /* as after a long rest */
    log_throttled(&throttle, LOG_INFO, "later");
}

static void a_flood_is_thinned_and_counted(void **state UNUSED)
{
    const char *text = logged_by(write_flood);
    unsigned lines = 0;
    for (const char *at = text; (at = strstr(at, "flood")); at++)
        lines++;
    assert_in_range(lines, 20, 100);

    char expected[64];
    snprintf(expected, sizeof expected, "later (and %u more like it)\n", 1000 - lines);
    assert_non_null(strstr(text, expected));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lines_name_their_severity),
        cmocka_unit_test(lost_lines_are_owned_up_to),
        cmocka_unit_test(a_long_message_is_cut_and_stays_one_line),
        cmocka_unit_test(a_flood_is_thinned_and_counted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
