#include "config/pattern_set.h"
#include "unit.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct pattern pattern_of(const char *text)
{
    struct pattern pattern;
    const char *problem = pattern_parse(text, &pattern);
    if (problem)
        fail_msg("%s: %s", text, problem);
    return pattern;
}

static void spellings_have_one_form(UNUSED void **state)
{
    static const char *const cases[][2] = {
        {"*", "*"},
        {"*:25", "*:25"},
        {"Example.COM.", "example.com"},
        {"*.Example.com.:8443", "*.example.com:8443"},
        {".BÜCHER.example", ".xn--bcher-kva.example"},
        {"192.0.2.7", "192.0.2.7"},
        {"192.0.2.7/32", "192.0.2.7"},
        {"10.1.2.3/8", "10.0.0.0/8"},
        {"10.0.0.0/8:22", "10.0.0.0/8:22"},
        {"0.0.0.0/0", "0.0.0.0/0"},
        {"::ffff:10.0.0.0/104", "10.0.0.0/8"},
        {"2001:DB8:0::7", "2001:db8::7"},
        {"[::1]", "::1"},
        {"[::1]:80", "[::1]:80"},
        {"fdff::1/7", "fc00::/7"},
        {"[fd00::]/8:443", "[fd00::]/8:443"},
    };
    char text[PATTERN_TEXT_SIZE];
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct pattern pattern = pattern_of(cases[i][0]);
        assert_string_equal(pattern_format(&pattern, text), cases[i][1]);
    }
}

static void mistakes_are_named(UNUSED void **state)
{
    static const char *const cases[][2] = {
        {"", "empty"},
        {".", "empty"},
        {"https://example.com", "URL"},
        {"example.com/", "URL"},
        {"example.com/24", "URL"},
        {"8080", "port"},
        {":8080", "port"},
        {"example.com:http", "port"},
        {"*:0", "port"},
        {"*:65536", "port"},
        {"10/8", "four numbers"},
        {"192.168/16", "four numbers"},
        {"010.0.0.1", "four numbers"},
        {"10.0.0.256", "four numbers"},
        {"10.0.0.0/", "prefix length"},
        {"10.0.0.0/33", "prefix length"},
        {"10.0.0.0/-1", "prefix length"},
        {"10.0.0.0/255.0.0.0", "prefix length"},
        {"::/129", "prefix length"},
        {"192.168.1.*", "range is written"},
        {"*example.com", "*.example.com"},
        {"a.*.example", "*.example.com"},
        {".10.0.0.1", "no subdomains"},
        {"a.example,b.example", "quotes of its own"},
        {"a example", "character"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct pattern pattern;
        const char *problem = pattern_parse(cases[i][0], &pattern);
        if (!problem || !strstr(problem, cases[i][1]))
            fail_msg("%s: %s", cases[i][0], problem ? problem : "accepted");
    }
}

static bool append_value(const struct pattern_match *match, void *list)
{
    char *end = strchr(list, '\0');
    sprintf(end, "%s%s", end == list ? "" : " ", (const char *)match->value);
    return true;
}

static void matches_come_most_specific_first(UNUSED void **state)
{
    static char patterns[][PATTERN_TEXT_SIZE] = {
        "*",    ".example",   "a.example", "*.a.example", ".a.example",  "a.example:80", "*:80",
        "::/0", "10.0.0.0/8", "10.1.2.3",  "0.0.0.0/0",   "10.1.0.0/17", "fd00::/8:80",  "fd00::1",
    };
    static const char *const cases[][2] = {
        {"a.example:80", "a.example:80 a.example .a.example .example *:80 *"},
        {"a.example:81", "a.example .a.example .example *"},
        {"x.y.a.example", "*.a.example .a.example .example *"},
        {"xa.example", ".example *"},
        {"a.example.org", "*"},
        {".a.example", ".a.example .example *"},
        {"*.a.example", "*.a.example .a.example .example *"},
        {"10.1.2.3", "10.1.2.3 10.1.0.0/17 10.0.0.0/8 0.0.0.0/0 *"},
        {"10.1.128.0", "10.0.0.0/8 0.0.0.0/0 *"},
        {"10.1.0.0/16", "10.0.0.0/8 0.0.0.0/0 *"},
        {"::ffff:11.0.0.0", "0.0.0.0/0 *"},
        {"[fd00::1]:80", "fd00::1 fd00::/8:80 ::/0 *:80 *"},
    };
    struct arena *arena = NULL;
    struct pattern_set *set = NULL;
    for (size_t i = 0; i < COUNT_OF(patterns); i++) {
        struct pattern pattern = pattern_of(patterns[i]);
        *pattern_set_add(&set, &pattern, &arena) = patterns[i];
    }
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char seen[COUNT_OF(patterns) * PATTERN_TEXT_SIZE] = "";
        struct pattern subject = pattern_of(cases[i][0]);
        pattern_set_match(set, &subject, append_value, seen);
        assert_string_equal(seen, cases[i][1]);
    }
    arena_free(arena);
}

static uint32_t draw(unsigned short seed[3])
{
    return 10U << 24 | ((uint32_t)nrand48(seed) & 0xffff);
}

static struct pattern range_of(uint32_t address, unsigned bits)
{
    char text[PATTERN_TEXT_SIZE];
    sprintf(text, "10.0.%u.%u/%u", address >> 8 & 0xff, address & 0xff, bits);
    return pattern_of(text);
}

static void the_best_range_is_the_one_that_a_scan_finds(UNUSED void **state)
{
    unsigned short seed[3] = {1, 2, 3};
    struct {
        uint32_t address;
        unsigned bits;
    } ranges[500];
    struct arena *arena = NULL;
    struct pattern_set *set = NULL;
    for (size_t i = 0; i < COUNT_OF(ranges); i++) {
        ranges[i].address = draw(seed);
        ranges[i].bits = 22 + draw(seed) % 11;
        struct pattern range = range_of(ranges[i].address, ranges[i].bits);
        assert_non_null(pattern_set_add(&set, &range, &arena));
    }
    for (int round = 0; round < 5000; round++) {
        uint32_t address = draw(seed);
        unsigned expected = 0;
        for (size_t i = 0; i < COUNT_OF(ranges); i++)
            if ((address ^ ranges[i].address) >> (32 - ranges[i].bits) == 0)
                expected = MAX(expected, IPV4_PREFIX_BITS + ranges[i].bits);
        struct pattern subject = range_of(address, 32);
        assert_int_equal(pattern_set_best(set, &subject).length, expected);
    }
    arena_free(arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(spellings_have_one_form),
        cmocka_unit_test(mistakes_are_named),
        cmocka_unit_test(matches_come_most_specific_first),
        cmocka_unit_test(the_best_range_is_the_one_that_a_scan_finds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
