#include "config/arena.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

struct arena {
    struct arena *older;
    max_align_t memory[];
};

void *arena_alloc(struct arena **arena, size_t size)
{
    struct arena *block = calloc(1, sizeof *block + size);
    if (!block)
        return NULL;
    block->older = *arena;
    *arena = block;
    return block->memory;
}

char *arena_printf(struct arena **arena, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);

    char *text = length < 0 ? NULL : arena_alloc(arena, (size_t)length + 1);
    if (!text)
        return NULL;
    va_start(arguments, format);
    vsnprintf(text, (size_t)length + 1, format, arguments);
    va_end(arguments);
    return text;
}

void arena_free(struct arena *arena)
{
    while (arena) {
        struct arena *older = arena->older;
        free(arena);
        arena = older;
    }
}
