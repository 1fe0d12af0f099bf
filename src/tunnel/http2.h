/*
 * Tells the requests of HTTP/2 from its other frames by the size of the TLS records that carry
 * them. Nearly every client writes a request as a record of its own. Sizes are of the plaintext.
 */
#pragma once

#include "base/clock.h"
#include "tunnel/meaning.h"

enum {
    HTTP2_PING = 17,            /* or GOAWAY */
    HTTP2_LONGEST_PREFACE = 90, /* with its settings and a window update */
    HTTP2_FULL_RECORD = 8 * KIB,
};

/* A zeroed one has seen nothing. */
struct http2_meter {
    uint8_t preface_size;  /* of the client's bytes so far, while they may be its preface */
    bool has_acknowledged; /* the origin's settings */
    bool origin_times_ack; /* to judge by its settings */
    bool expects_body;
    uint16_t last_size;       /* of the client's last request or body record */
    uint32_t updates_allowed; /* window updates that requests and answers account for, in bytes */
    uint32_t body_size;
    nanos bulk_until;
};

/* Whether a connection that offered HTTP/2 and begins with such a record must be speaking it. */
bool http2_is_preface(size_t size);
bool http2_is_settings(size_t size);

/* Notes the origin's settings. */
void http2_hear_settings(struct http2_meter *http2, size_t size);

enum meaning http2_client_sent(struct http2_meter *http2, size_t size, nanos now);
enum meaning http2_origin_sent(struct http2_meter *http2, size_t size);

/* Whether an upload is so far along that nothing in it is taken for a request. */
bool http2_is_in_bulk(const struct http2_meter *http2, nanos now);

/* Of a client's record. */
bool http2_is_first_ack(const struct http2_meter *http2, size_t size);

static inline bool http2_has_begun(const struct http2_meter *http2)
{
    return http2->preface_size > 0;
}
