#include "unit.h"

#include "base/spool.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#define PATIENCE (20 * SECOND)

enum {
    LINE_LENGTH = sizeof "00000000\n" - 1,
    FLOOD = 50000, /* lines; more than a pipe and a small spool hold */
};

static bool write_number(struct spool *spool, unsigned number)
{
    char line[16];
    snprintf(line, sizeof line, "%08u\n", number);
    return spool_write(spool, line, LINE_LENGTH);
}

/* Returns a descriptor through which to read what the spool writes. */
static int redirect_to_file(struct spool *spool)
{
    int file = memfd_create("spool", 0);
    spool_redirect(spool, dup(file));
    return file;
}

static void assert_holds(int file, const char *expected)
{
    char text[64] = "";
    assert_int_equal(pread(file, text, sizeof text - 1, 0), strlen(expected));
    assert_string_equal(text, expected);
    close(file);
}

static void lines_arrive_in_order_and_the_thread_ends(void **state UNUSED)
{
    static struct spool spool = SPOOL_INITIALIZER(-1, 4 * KIB);
    int file = redirect_to_file(&spool);
    for (unsigned i = 0; i < 3; i++)
        assert_true(write_number(&spool, i));
    spool_flush(&spool, PATIENCE);
    assert_false(spool.has_thread);
    assert_int_equal(spool.dropped, 0);
    assert_holds(file, "00000000\n00000001\n00000002\n");
}

static void a_stalled_reader_costs_whole_lines_and_each_is_counted(void **state UNUSED)
{
    static struct spool spool = SPOOL_INITIALIZER(-1, 4 * KIB);
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    spool_redirect(&spool, ends[1]);
    unsigned accepted = 0;
    for (unsigned i = 0; i < FLOOD; i++)
        accepted += write_number(&spool, i);
    assert_in_range(accepted, 1, FLOOD - 1);
    assert_int_equal(spool.dropped, FLOOD - accepted);

    FILE *reader = fdopen(ends[0], "r");
    char previous[16] = "";
    for (char line[16]; accepted > 0; accepted--) {
        assert_int_equal(strlen(fgets(line, sizeof line, reader)), LINE_LENGTH);
        assert_true(strcmp(previous, line) < 0);
        memcpy(previous, line, sizeof line);
    }
    spool_flush(&spool, PATIENCE);
    spool_redirect(&spool, -1);
    assert_int_equal(fgetc(reader), EOF);
    fclose(reader);
}

static void a_redirection_gets_past_a_stalled_reader(void **state UNUSED)
{
    static struct spool spool = SPOOL_INITIALIZER(-1, 4 * KIB);
    int ends[2];
    assert_int_equal(pipe2(ends, O_NONBLOCK), 0);
    while (write(ends[1], "full", 4) > 0)
        continue;
    spool_redirect(&spool, ends[1]);
    write_number(&spool, 1);
    spool_flush(&spool, 50 * MILLISECOND);

    int file = redirect_to_file(&spool);
    write_number(&spool, 2);
    spool_flush(&spool, PATIENCE);
    /* The first line went to the file instead if the thread was slow to start. */
    assert_holds(file, spool.dropped == 1 ? "00000002\n" : "00000001\n00000002\n");
    assert_int_equal(fcntl(ends[1], F_GETFD), -1);
    close(ends[0]);
}

static void a_line_torn_by_a_full_disk_does_not_spoil_the_next(void **state UNUSED)
{
    static struct spool spool = SPOOL_INITIALIZER(-1, 4 * KIB);
    int file = redirect_to_file(&spool);
    struct rlimit limit;
    getrlimit(RLIMIT_FSIZE, &limit);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){LINE_LENGTH + 3, limit.rlim_max});
    for (unsigned i = 0; i < 3; i++)
        write_number(&spool, i);
    spool_flush(&spool, PATIENCE);
    setrlimit(RLIMIT_FSIZE, &limit);

    write_number(&spool, 3);
    spool_flush(&spool, PATIENCE);
    assert_int_equal(spool.dropped, 2);
    assert_holds(file, "00000000\n000\n00000003\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lines_arrive_in_order_and_the_thread_ends),
        cmocka_unit_test(a_stalled_reader_costs_whole_lines_and_each_is_counted),
        cmocka_unit_test(a_redirection_gets_past_a_stalled_reader),
        cmocka_unit_test(a_line_torn_by_a_full_disk_does_not_spoil_the_next),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
