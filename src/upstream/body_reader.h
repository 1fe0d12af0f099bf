/* Finds a response's body, and its end, in the bytes that follow its head. */
#pragma once

#include "http/response.h"

struct body_reader {
    enum {
        BODY_SIZED,
        BODY_UNTIL_CLOSE,
        BODY_CHUNK_SIZE,
        BODY_CHUNK_DATA,
        BODY_CHUNK_END,
        BODY_TRAILER,
        BODY_ENDED,
    } state;
    uint64_t left; /* of the body, or of its present chunk */
};

void body_reader_init(struct body_reader *reader, const struct response *response);

/*
 * Drops framing from the start of `text`, and sets how many of the bytes there are now content.
 * When the body has ended, `text` is its trailer. False on a fault.
 */
bool body_reader_find(struct body_reader *reader, struct buffer *text, size_t *size,
                      struct fault *fault);
/* Drops so much of that content. */
void body_reader_take(struct body_reader *reader, struct buffer *text, size_t size);
