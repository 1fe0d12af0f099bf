/* HTTP/1.1 as text: the lines of a head, and what ends a chunked body. */
#pragma once

#include "http/fields.h"

/* The length of the head at the start of `text`, or 0 if its empty line has not come yet. */
size_t head_length(const char *text, size_t size);

struct lines {
    char *next, *end;
};

/* Terminates the next line in place. NULL at the end of the text. */
char *lines_next(struct lines *lines, size_t *length);
/* The name is whatever comes before the first colon. False if there is none. */
bool field_split(const char *line, size_t length, struct field *field);

/* These append, and fail only for lack of memory. `trailers` may be NULL. */
bool fields_write(const struct fields *fields, struct buffer *out);
bool head_write_end(bool is_chunked, struct buffer *out);
bool chunks_write_end(const struct fields *trailers, struct buffer *out);
