/* A queue of bytes. A zeroed one is empty and owns no memory. */
#pragma once

#include "base/common.h"

struct buffer {
    char *memory;
    size_t start, end, capacity;
};

static inline size_t buffer_size(const struct buffer *buffer)
{
    return buffer->end - buffer->start;
}

static inline char *buffer_data(const struct buffer *buffer)
{
    return buffer->memory ? buffer->memory + buffer->start : NULL;
}

/* Those that return bool fail only for lack of memory, and then change nothing. */
bool buffer_reserve(struct buffer *buffer, size_t room);
bool buffer_append(struct buffer *buffer, const void *data, size_t size);
bool buffer_append_text(struct buffer *buffer, const char *text);
bool buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2);

/* Appends what one recv() of up to `most` bytes gives, and returns as that does. */
ssize_t buffer_receive(struct buffer *buffer, int fd, size_t most);

void buffer_drop(struct buffer *buffer, size_t size);
/* Moves up to `size` bytes out and returns how many. */
size_t buffer_take(struct buffer *buffer, void *into, size_t size);
void buffer_free(struct buffer *buffer);
