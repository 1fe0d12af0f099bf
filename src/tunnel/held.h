/* Looks through a client's bytes that may not pass, for what should not wait behind a request. */
#pragma once

#include "tunnel/classifier.h"

/* A zeroed one holds nothing. */
struct held {
    size_t size;
    size_t urgent_size; /* up to the end of the last record that cannot wait for ever */
    bool has_ack;       /* of an HTTP/2 origin's settings */
    bool has_goodbye;   /* what came last seems to be the alert with which TLS is closed */
    nanos grew_at, urgent_since;
};

/* `data` is all that is held now, and `reader` and `classifier` have seen all that went before. */
void held_survey(struct held *held, const uint8_t *data, size_t size, struct record_reader reader,
                 const struct classifier *classifier, bool origin_needs_ack, nanos now);

/* When the first `urgent_size` bytes must pass, with a slot or without. */
nanos held_deadline(const struct held *held);

/* Whether an origin that closes now may have tired of waiting for its acknowledgement. */
bool held_ack_is_overdue(const struct held *held, nanos now);
