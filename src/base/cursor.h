/* Takes big-endian binary data apart, and never reads past its end. */
#pragma once

#include "base/common.h"

/* Once a read has passed the end, `at` is NULL and all further ones are empty. */
struct cursor {
    const uint8_t *at;
    size_t left;
};

static inline struct cursor cursor_take(struct cursor *from, size_t size)
{
    if (!from->at || size > from->left)
        return *from = (struct cursor){0};
    struct cursor part = {from->at, size};
    from->at += size;
    from->left -= size;
    return part;
}

static inline size_t cursor_number(struct cursor *from, size_t width)
{
    struct cursor digits = cursor_take(from, width);
    size_t number = 0;
    for (size_t i = 0; i < digits.left; i++)
        number = number << 8 | digits.at[i];
    return number;
}

/* A vector follows its length, which has this many bytes. */
static inline struct cursor cursor_vector(struct cursor *from, size_t width)
{
    size_t size = cursor_number(from, width);
    return cursor_take(from, size);
}
