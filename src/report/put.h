/* Text and numbers for where printf costs too much. Each writes at `at`, without a terminator, and
 * returns the end of what it wrote. */
#pragma once

#include <stdint.h>
#include <string.h>

static inline char *put(char *at, const char *text)
{
    return mempcpy(at, text, strlen(text));
}

static inline char *put_digits(char *at, uint64_t number, int count)
{
    for (int i = count - 1; i >= 0; i--, number /= 10)
        at[i] = (char)('0' + number % 10);
    return at + count;
}

static inline char *put_number(char *at, uint64_t number)
{
    int count = 1;
    for (uint64_t rest = number; rest >= 10; rest /= 10)
        count++;
    return put_digits(at, number, count);
}
