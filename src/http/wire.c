#include "http/wire.h"

#include <string.h>

size_t head_length(const char *text, size_t size)
{
    for (const char *c = text; size > 0 && (c = memchr(c, '\n', size - (size_t)(c - text))); c++) {
        size_t i = (size_t)(c - text);
        if (i >= 1 && (c[-1] == '\n' || (i >= 2 && c[-1] == '\r' && c[-2] == '\n')))
            return i + 1;
    }
    return 0;
}

char *lines_next(struct lines *lines, size_t *length)
{
    char *line = lines->next;
    char *end = memchr(line, '\n', (size_t)(lines->end - line));
    if (!end)
        return NULL;
    lines->next = end + 1;
    if (end > line && end[-1] == '\r')
        end--;
    *end = '\0';
    *length = (size_t)(end - line);
    return line;
}

bool field_split(const char *line, size_t length, struct field *field)
{
    const char *colon = memchr(line, ':', length);
    if (!colon)
        return false;
    size_t name_length = (size_t)(colon - line);
    *field = (struct field){line, colon + 1, name_length, length - name_length - 1};
    field_trim(field);
    return true;
}

bool fields_write(const struct fields *fields, struct buffer *out)
{
    for (size_t i = 0; i < fields->count; i++) {
        const struct field *field = &fields->at[i];
        if (!buffer_append(out, field->name, field->name_length) || !buffer_append(out, ": ", 2) ||
            !buffer_append(out, field->value, field->value_length) ||
            !buffer_append(out, "\r\n", 2))
            return false;
    }
    return true;
}

bool head_write_end(bool is_chunked, struct buffer *out)
{
    return buffer_append_text(out, is_chunked ? "Transfer-Encoding: chunked\r\n\r\n" : "\r\n");
}

bool chunks_write_end(const struct fields *trailers, struct buffer *out)
{
    return buffer_append_text(out, "0\r\n") && (!trailers || fields_write(trailers, out)) &&
           buffer_append_text(out, "\r\n");
}
