#include "upstream/body_reader.h"

#include "upstream/head_reader.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

void body_reader_init(struct body_reader *reader, const struct response *response)
{
    if (response->framing == FRAMING_CHUNKED)
        *reader = (struct body_reader){BODY_CHUNK_SIZE, 0};
    else if (response->framing == FRAMING_UNTIL_CLOSE)
        *reader = (struct body_reader){BODY_UNTIL_CLOSE, UINT64_MAX};
    else
        *reader = (struct body_reader){BODY_SIZED,
                                       response->framing == FRAMING_SIZED ? response->length : 0};
}

/* A chunk's size, or the empty line after its data. */
static bool read_line(struct body_reader *reader, const char *line, const char *end)
{
    if (reader->state == BODY_CHUNK_END) {
        reader->state = BODY_CHUNK_SIZE;
        return line == end || (line + 1 == end && *line == '\r');
    }
    char *rest = NULL;
    if (!isxdigit((unsigned char)*line) || tolower((unsigned char)line[1]) == 'x')
        return false;
    reader->left = strtoull(line, &rest, 16);
    reader->state = reader->left > 0 ? BODY_CHUNK_DATA : BODY_TRAILER;
    return reader->left <= INT64_MAX && *rest && strchr("; \t\r\n", *rest);
}

/* The trailer ends as a head does, but may have no line before the empty one. */
static void find_trailer(struct body_reader *reader, struct buffer *text)
{
    const char *data = buffer_data(text);
    size_t size = buffer_size(text);
    bool is_empty = (size > 0 && data[0] == '\n') || (size > 1 && memcmp(data, "\r\n", 2) == 0);
    size_t length = is_empty ? 0 : head_length(data, size);
    if (is_empty || length > 0) {
        text->end = text->start + length;
        reader->state = BODY_ENDED;
    }
}

bool body_reader_find(struct body_reader *reader, struct buffer *text, size_t *size,
                      struct fault *fault)
{
    while (reader->state == BODY_CHUNK_SIZE || reader->state == BODY_CHUNK_END) {
        const char *line = buffer_data(text);
        const char *end = line ? memchr(line, '\n', buffer_size(text)) : NULL;
        if (!end)
            break;
        if (!read_line(reader, line, end))
            return fault_set(fault, OUTCOME_BAD_RESPONSE,
                             "the origin's response has a malformed chunk");
        buffer_drop(text, (size_t)(end - line) + 1);
    }
    if (reader->state == BODY_TRAILER)
        find_trailer(reader, text);
    if (reader->state == BODY_SIZED && reader->left == 0) {
        buffer_drop(text, buffer_size(text));
        reader->state = BODY_ENDED;
    }
    *size = MIN(reader->left, buffer_size(text));
    return *size > 0 || buffer_size(text) <= LARGEST_HEAD || head_reader_refuse_size(fault);
}

void body_reader_take(struct body_reader *reader, struct buffer *text, size_t size)
{
    buffer_drop(text, size);
    reader->left -= size;
    if (reader->state == BODY_CHUNK_DATA && reader->left == 0)
        reader->state = BODY_CHUNK_END;
}
