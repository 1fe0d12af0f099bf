/* Finds the TLS records in one direction of a tunnel. Only their headers are ever read. */
#pragma once

#include "base/common.h"

enum {
    RECORD_HEADER_SIZE = 5,

    RECORD_CIPHER_CHANGE = 20,
    RECORD_ALERT = 21,
    RECORD_HANDSHAKE = 22,
    RECORD_DATA = 23, /* in TLS 1.3, everything that is encrypted */

    TLS13_OVERHEAD = 17, /* the inner type and the tag */
};

/* A zeroed one expects the first record of a TLS handshake. */
struct record_reader {
    uint8_t header[RECORD_HEADER_SIZE];
    uint8_t header_size;
    uint16_t left; /* of the current record's body */
    bool is_tls;   /* a first header has been seen */
    bool is_lost;  /* the bytes are not TLS, or some went by unread */
};

enum piece_kind {
    PIECE_HEADER, /* part of a header, too little to tell */
    PIECE_FIRST,  /* what completes a header, and as much of the body as is there */
    PIECE_REST,   /* more of the body */
    PIECE_RAW,    /* bytes outside any known record */
};

struct piece {
    enum piece_kind kind;
    const uint8_t *data; /* NULL if it went by unread */
    size_t size;
    size_t following; /* bytes that have arrived behind it */
    uint8_t type;     /* of the record, for PIECE_FIRST and PIECE_REST */
    size_t length;    /* of the record without its header; for PIECE_RAW, the size */
};

/*
 * Takes the next piece off `size` bytes, which must be at least one. With `data` NULL they went by
 * unread; the reader then finds its place again when later bytes begin with a header.
 */
struct piece record_read(struct record_reader *reader, const uint8_t *data, size_t size);

/* In TLS 1.3 an alert, such as the one that closes a connection, looks like two bytes of data. */
static inline bool record_may_be_alert(const struct piece *piece)
{
    return piece->kind == PIECE_FIRST &&
           (piece->type == RECORD_ALERT || piece->length == TLS13_OVERHEAD + 2);
}

static inline bool record_is_unfinished(const struct record_reader *reader)
{
    return reader->header_size > 0 || reader->left > 0;
}
