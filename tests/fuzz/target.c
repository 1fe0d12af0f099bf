/* Targets, authorities and patterns: whatever is accepted has one spelling, which reads back. */
#include "http/target.h"
#include "config/pattern.h"
#include "fuzz.h"

static void check_authority(const struct authority *authority)
{
    const char *name = authority->name;
    assert(*name && !name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789._-:")]);

    char text[AUTHORITY_TEXT_SIZE];
    struct authority again;
    authority_host(authority, text);
    assert(!authority_parse(text, strlen(text), &again));
    assert(strcmp(again.name, name) == 0 && again.is_address == authority->is_address);
    assert(!again.is_address || address_equal(&again.address, &authority->address));
}

static void check_target(const char *method, const char *text)
{
    struct target target;
    struct fault fault;
    if (!target_parse(method, text, &target, &fault))
        return;
    assert(!strpbrk(text, " \r\n"));
    if (target.form == TARGET_LOCAL)
        return;
    check_authority(&target.authority);
    char host[AUTHORITY_TEXT_SIZE];
    authority_format(&target.authority, host);
    assert(target.authority.port != 0 && target_matches_host(&target, host, strlen(host)));
}

static void check_pattern(const char *text)
{
    struct pattern pattern;
    if (pattern_parse(text, &pattern))
        return;
    char canonical[PATTERN_TEXT_SIZE];
    struct pattern again;
    assert(!pattern_parse(pattern_format(&pattern, canonical), &again));
    assert(memcmp(&pattern, &again, pattern_size(&pattern)) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct authority authority;
    if (!authority_parse((const char *)data, size, &authority))
        check_authority(&authority);

    char *text = fuzz_string(data, size);
    check_target("GET", text);
    check_target("OPTIONS", text);
    check_target("CONNECT", text);
    check_pattern(text);
    free(text);
    return 0;
}
