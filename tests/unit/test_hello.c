#include "base/buffer.h"
#include "inspect/hello.h"
#include "unit.h"

#include <string.h>

#define BYTES(text) (text), sizeof(text) - 1

enum {
    SERVER_NAME = 0,
    ALPN = 16,
    PADDING = 21,
    FULL_RECORD = 16 * KIB,
};

static void put_counted(struct buffer *out, const void *data, size_t size)
{
    const uint8_t length[] = {(uint8_t)(size >> 8), (uint8_t)size};
    assert_true(buffer_append(out, length, sizeof length) && buffer_append(out, data, size));
}

/* A hello with one extension, whose content is a list, or with none if `list` is NULL. */
static struct buffer hello_with(uint8_t type, const char *list, size_t size, size_t record_size)
{
    static const uint8_t fixed[] = {3, 3, [34] = 0, 0, 2, 0x13, 1, 1, 0};
    struct buffer parts[4] = {0};
    struct buffer *content = parts, *extension = parts + 1, *body = parts + 2, *message = parts + 3;
    buffer_append(body, fixed, sizeof fixed);
    if (list) {
        put_counted(content, list, size);
        buffer_append(extension, (const uint8_t[]){0, type}, 2);
        put_counted(extension, buffer_data(content), buffer_size(content));
        put_counted(body, buffer_data(extension), buffer_size(extension));
    }
    buffer_append(message, BYTES("\1\0"));
    put_counted(message, buffer_data(body), buffer_size(body));

    struct buffer records = {0};
    while (buffer_size(message) > 0) {
        size_t piece = MIN(record_size, buffer_size(message));
        buffer_append(&records, BYTES("\26\3\1"));
        put_counted(&records, buffer_data(message), piece);
        buffer_drop(message, piece);
    }
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        buffer_free(&parts[i]);
    return records;
}

static struct hello found;

static enum hello_state judge(const char *data, size_t size)
{
    return hello_read((const uint8_t *)data, size, &found);
}

/* However it is cut into records, it is whole with the last byte. */
static void expect(struct hello expected, uint8_t type, const char *list, size_t size)
{
    static const size_t record_sizes[] = {1, 3, 40, FULL_RECORD};
    for (size_t i = 0; i < COUNT_OF(record_sizes); i++) {
        struct buffer hello = hello_with(type, list, size, record_sizes[i]);
        for (size_t part = 0; part < buffer_size(&hello); part++)
            assert_int_equal(judge(buffer_data(&hello), part), HELLO_INCOMPLETE);
        assert_int_equal(judge(buffer_data(&hello), buffer_size(&hello)), HELLO_WHOLE);
        buffer_append(&hello, BYTES("\27\3\3\0\5early"));
        assert_int_equal(judge(buffer_data(&hello), buffer_size(&hello)), HELLO_WHOLE);
        assert_memory_equal(&found, &expected, sizeof found);
        buffer_free(&hello);
    }
}

static void expect_offer(bool http_1, bool h2, const char *list, size_t size)
{
    expect((struct hello){.names_protocols = true, .offers_http_1 = http_1, .offers_h2 = h2}, ALPN,
           list, size);
}

static void a_client_may_name_no_protocol(void **state UNUSED)
{
    expect((struct hello){0}, 0, NULL, 0);
    expect((struct hello){0}, PADDING, BYTES("\2h2"));
}

static void a_protocol_may_stand_anywhere_in_the_offer(void **state UNUSED)
{
    expect_offer(true, false, BYTES("\10http/1.1"));
    expect_offer(true, false, BYTES("\10http/1.0"));
    expect_offer(false, true, BYTES("\2h2"));
    expect_offer(true, true, BYTES("\2h2\10http/1.1"));
    expect_offer(true, true, BYTES("\10http/1.1\2h2"));
}

static void look_alikes_are_no_offer(void **state UNUSED)
{
    expect_offer(false, false, BYTES(""));
    expect_offer(false, false, BYTES("\3h2c"));
    expect_offer(false, false, BYTES("\11http/1.1x"));
    expect_offer(false, false, BYTES("\12x\10http/1.1"));
    expect_offer(false, false, BYTES("\10http/1."));
}

static void the_server_name_is_read(void **state UNUSED)
{
    expect((struct hello){.server_name = "A_1.example"}, SERVER_NAME, BYTES("\0\0\13A_1.example"));
    expect((struct hello){0}, SERVER_NAME, BYTES("\0\0\14A_1.example"));
}

static void other_protocols_show_at_once(void **state UNUSED)
{
    assert_int_equal(judge(BYTES("S")), HELLO_NOT_TLS);
    assert_int_equal(judge(BYTES("\26\2")), HELLO_NOT_TLS);
    assert_int_equal(judge(BYTES("\26\3\1\0\100\2\0\0\74")), HELLO_NOT_TLS);
    assert_int_equal(judge(BYTES("\26\3\1\0\1\1\25")), HELLO_NOT_TLS);
    assert_int_equal(judge(BYTES("\26\3\1\0\6\1\0\0\2\3\3")), HELLO_NOT_TLS);
}

static void the_size_is_bounded(void **state UNUSED)
{
    static const char padding[LARGEST_HELLO];
    static const struct {
        size_t size, record_size;
        enum hello_state verdict;
    } cases[] = {
        {LARGEST_HELLO - 100, FULL_RECORD, HELLO_WHOLE},
        {LARGEST_HELLO, FULL_RECORD, HELLO_NOT_TLS},
        {LARGEST_HELLO / 4, 1, HELLO_NOT_TLS},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buffer hello = hello_with(PADDING, padding, cases[i].size, cases[i].record_size);
        assert_int_equal(judge(buffer_data(&hello), buffer_size(&hello)), cases[i].verdict);
        buffer_free(&hello);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_client_may_name_no_protocol),
        cmocka_unit_test(a_protocol_may_stand_anywhere_in_the_offer),
        cmocka_unit_test(look_alikes_are_no_offer),
        cmocka_unit_test(the_server_name_is_read),
        cmocka_unit_test(other_protocols_show_at_once),
        cmocka_unit_test(the_size_is_bounded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
