/* Gathers the bytes of response heads, within the limits, and parses each when it is whole. */
#pragma once

#include "http/response.h"

struct head_reader {
    struct buffer text;
    bool answers_head; /* the request's method is HEAD */
};

bool head_reader_add(struct head_reader *reader, const char *data, size_t size,
                     struct fault *fault);

/* Takes out the first head if it is whole; else *response is NULL. False on a fault. */
bool head_reader_next(struct head_reader *reader, struct response **response, struct fault *fault);

/* Sets the fault for more than LARGEST_HEAD, and returns false. */
bool head_reader_refuse_size(struct fault *fault);
