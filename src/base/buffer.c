#include "base/buffer.h"

#include <assert.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

enum {
    SMALLEST_CAPACITY = 512
};

bool buffer_reserve(struct buffer *buffer, size_t room)
{
    if (buffer->memory && room <= buffer->capacity - buffer->end)
        return true;

    size_t size = buffer_size(buffer);
    if (buffer->memory && buffer->start > 0) {
        memmove(buffer->memory, buffer->memory + buffer->start, size);
        buffer->start = 0;
        buffer->end = size;
        if (room <= buffer->capacity - size)
            return true;
    }

    size_t capacity = MAX(size + room, MAX(2 * buffer->capacity, (size_t)SMALLEST_CAPACITY));
    char *memory = realloc(buffer->memory, capacity);
    if (!memory)
        return false;
    buffer->memory = memory;
    buffer->capacity = capacity;
    return true;
}

bool buffer_append(struct buffer *buffer, const void *data, size_t size)
{
    if (size == 0)
        return true;
    if (!buffer_reserve(buffer, size))
        return false;
    memcpy(buffer->memory + buffer->end, data, size);
    buffer->end += size;
    return true;
}

bool buffer_append_text(struct buffer *buffer, const char *text)
{
    return buffer_append(buffer, text, strlen(text));
}

bool buffer_printf(struct buffer *buffer, const char *format, ...)
{
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length < 0)
        return false;
    bool appended = buffer_append(buffer, text, (size_t)length);
    free(text);
    return appended;
}

ssize_t buffer_receive(struct buffer *buffer, int fd, size_t most)
{
    if (!buffer_reserve(buffer, most))
        return -1;
    ssize_t size = recv(fd, buffer->memory + buffer->end, most, 0);
    buffer->end += (size_t)MAX(size, 0);
    return size;
}

void buffer_drop(struct buffer *buffer, size_t size)
{
    assert(size <= buffer_size(buffer));
    buffer->start += size;
    if (buffer->start == buffer->end)
        buffer->start = buffer->end = 0;
}

size_t buffer_take(struct buffer *buffer, void *into, size_t size)
{
    size = MIN(size, buffer_size(buffer));
    if (size > 0)
        memcpy(into, buffer->memory + buffer->start, size);
    buffer_drop(buffer, size);
    return size;
}

void buffer_free(struct buffer *buffer)
{
    free(buffer->memory);
    *buffer = (struct buffer){0};
}
