/* The responses that the proxy makes itself. Both give NULL for lack of memory. */
#pragma once

#include "http/response.h"

#define PLAIN_TEXT "text/plain; charset=utf-8"

/* `fields` are lines that end in CRLF. */
struct response *own_response(const char *method, unsigned status, const char *fields,
                              const char *content_type, size_t length);

/* One of the proxy's errors. Its text is appended to `body`. */
struct response *own_error(const char *method, const struct fault *fault, struct buffer *body);
