/* Response heads. What is sloppy is put right; what clients could read in two ways is refused. */
#pragma once

#include "base/clock.h"
#include "http/request.h"
#include "http/wire.h"

/* One allocation, to be released with free(). Its fields' values are terminated. */
struct response {
    unsigned status;
    const char *reason;
    bool is_http_1_0;
    enum framing framing;
    bool has_length; /* also where no body follows, as after HEAD */
    uint64_t length;
    size_t size;          /* of the head on the wire */
    struct fields fields; /* without Content-Length */
};

/* Parses a whole head that answers a request with this method. NULL on a fault. */
struct response *response_parse(const char *text, size_t size, const char *method,
                                struct fault *fault);

/* Parses trailer lines into a response that has only fields. NULL on a fault. */
struct response *response_parse_trailers(const char *text, size_t size, struct fault *fault);

/* Turns the received fields into those to send. `via` must outlive the response, or be NULL. */
void response_forward(struct response *response, const char *via);

enum {
    DATE_SIZE = sizeof "Sun, 06 Nov 1994 08:49:37 GMT"
};

/* A final response that is passed on without a date is given this one (RFC 9110, 6.6.1). */
bool response_needs_date(const struct response *response, char date[DATE_SIZE]);

/* Appends the head as it goes on the wire. */
bool response_write(const struct response *response, bool is_chunked, bool closes,
                    struct buffer *out);
