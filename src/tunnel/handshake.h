/* Follows a TLS handshake from outside, to tell its encrypted records from requests. */
#pragma once

#include "base/clock.h"
#include "tunnel/records.h"
#include "tunnel/side.h"

enum handshake_stage {
    HANDSHAKE_UNBEGUN,
    HANDSHAKE_HELLO_SENT,
    HANDSHAKE_HELLO_ANSWERED,
    HANDSHAKE_OVER, /* or the tunnel does not carry TLS */
};

/* A zeroed one has seen nothing. */
struct handshake {
    enum handshake_stage stage;
    bool is_tls13;                /* known once it is over */
    uint8_t last_type;            /* of the client's last record */
    uint8_t records_left;         /* of the client's last flight */
    uint8_t hash_size;            /* of the cipher suite, if it is one of TLS 1.3 */
    uint8_t overhead[SIDE_COUNT]; /* by which a record is longer than its content */
    nanos hello_at, round_trip;
};

/*
 * Notes the first piece of a client's record, or raw bytes, and says whether they belong to the
 * handshake.
 */
bool handshake_client_sent(struct handshake *handshake, const struct piece *piece, nanos now);

void handshake_origin_sent(struct handshake *handshake, const struct piece *piece, nanos now);
