/* What a request head means, and what of it goes on to the origin. */
#pragma once

#include "http/fields.h"
#include "http/target.h"

enum framing {
    FRAMING_NONE,
    FRAMING_SIZED,
    FRAMING_CHUNKED,
    FRAMING_UNTIL_CLOSE, /* responses only */
};

struct request_head {
    const char *method;
    struct target target;
    /* Separate facts that the head states, and that never change. */
    bool is_http_1_0;
    bool is_persistent; /* the client would keep the connection */
    bool expects_continue;
    bool asks_to_switch;  /* to a protocol that the proxy can relay */
    bool wants_http2;     /* it came over HTTP/2 and accepts trailers, as a gRPC call does */
    bool is_last_hop;     /* Max-Forwards has run out */
    enum framing framing; /* FRAMING_NONE also for a length of 0 */
    uint64_t length;
    size_t size; /* of the head on the wire */
};

/* Room for a request's fields and for those that forwarding adds. */
struct request_fields {
    struct fields list;
    struct field storage[MOST_FIELDS + 4];
    char expectation[sizeof "100-continue"];
    char max_forwards[sizeof "18446744073709551615"];
};

/* Fills in the rest of a head whose method, version and size are set, or says why it is refused. */
bool request_head_read(struct request_head *head, const char *target, const struct fields *fields,
                       struct fault *fault);

/* Turns the received fields into those to send. `via` is this hop's entry, or NULL for none. */
void request_fields_forward(struct request_fields *fields, const struct request_head *head,
                            const char *via);

/* Appends the target for the request line: a URL if `absolute`, else the path and query. */
bool request_write_target(const struct request_head *head, bool absolute, struct buffer *out);

bool method_is_idempotent(const char *method);
