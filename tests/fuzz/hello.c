/* A tunnel's first bytes: there is a verdict in time, and later bytes never change it. */
#include "inspect/hello.h"
#include "fuzz.h"

static enum hello_state judge(const uint8_t *data, size_t size)
{
    struct hello hello;
    enum hello_state state = hello_read(data, size, &hello);
    assert(state != HELLO_WHOLE || memchr(hello.server_name, '\0', sizeof hello.server_name));
    return state;
}

static void check(const uint8_t *data, size_t size)
{
    enum hello_state verdict = judge(data, size);
    assert(size < LARGEST_HELLO || verdict != HELLO_INCOMPLETE);
    for (size_t part = 0; part < size; part += 1 + size / 16) {
        enum hello_state earlier = judge(data, part);
        assert(earlier == HELLO_INCOMPLETE || earlier == verdict);
    }
}

static uint8_t *put_length(uint8_t *at, size_t length)
{
    *at++ = (uint8_t)(length >> 8);
    *at++ = (uint8_t)length;
    return at;
}

/* Chance would seldom get all the lengths right that lead to the extensions. */
static void check_as_extensions(const uint8_t *data, size_t size)
{
    static const uint8_t fixed[] = {3, 3, [34] = 0, 0, 2, 0x13, 1, 1, 0};
    uint8_t hello[LARGEST_HELLO];
    size = MIN(size, sizeof hello / 4);
    size_t length = sizeof fixed + 2 + size;
    uint8_t *at = put_length(mempcpy(hello, "\26\3\1", 3), 4 + length);
    at = put_length(mempcpy(at, "\1\0", 2), length);
    at = put_length(mempcpy(at, fixed, sizeof fixed), size);
    at = mempcpy(at, data, size);
    assert(judge(hello, (size_t)(at - hello)) != HELLO_INCOMPLETE);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    check(data, size);
    check_as_extensions(data, size);
    return 0;
}
