#include "unit.h"

#include "base/text.h"

#include <string.h>

static void assert_escapes(const char *text, size_t room, const char *expected)
{
    char result[128];
    assert_int_equal(text_escape(result, room, text, strlen(text)), strlen(expected));
    assert_string_equal(result, expected);
}

static void ordinary_text_is_unchanged(void **state UNUSED)
{
    const char *text = "<b>\"a\\b\" \xc3\xa9 \xe6\x97\xa5 \xf0\x9f\x98\x80";
    assert_escapes(text, 128, text);
}

static void controls_are_escaped(void **state UNUSED)
{
    assert_escapes("a\r\n\x1b[\x7f", 128, "a\\x0d\\x0a\\x1b[\\x7f");
    assert_escapes("\xc2\x9b", 128, "\\xc2\\x9b");          /* the one-character CSI */
    assert_escapes("\xe2\x80\xa8", 128, "\\xe2\\x80\\xa8"); /* line separator */
    assert_escapes("\xe2\x80\x8f", 128, "\\xe2\\x80\\x8f"); /* right-to-left mark */

    char result[ESCAPED_SIZE(2)];
    assert_int_equal(text_escape(result, sizeof result, "\0\0", 2), 8);
    assert_string_equal(result, "\\x00\\x00");
}

static void invalid_utf8_is_escaped(void **state UNUSED)
{
    assert_escapes("\xff\x80z", 128, "\\xff\\x80z");
    assert_escapes("\xc0\xaf", 128, "\\xc0\\xaf");                   /* overlong */
    assert_escapes("\xed\xa0\x80", 128, "\\xed\\xa0\\x80");          /* a surrogate */
    assert_escapes("\xf4\x90\x80\x80", 128, "\\xf4\\x90\\x80\\x80"); /* beyond Unicode */
    assert_escapes("\xe6\x97", 128, "\\xe6\\x97");                   /* cut short */
}

static void only_whole_characters_are_left_off(void **state UNUSED)
{
    assert_escapes("abc", 1, "");
    assert_escapes("abc", 3, "ab");
    assert_escapes("a\xc3\xa9", 3, "a");
    assert_escapes("a\nb", 5, "a");
    assert_escapes("a\nb", 6, "a\\x0a");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ordinary_text_is_unchanged),
        cmocka_unit_test(controls_are_escaped),
        cmocka_unit_test(invalid_utf8_is_escaped),
        cmocka_unit_test(only_whole_characters_are_left_off),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
