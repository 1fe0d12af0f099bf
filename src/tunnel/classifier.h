/* Works out which protocol a tunnel carries, and what each record in it means. */
#pragma once

#include "tunnel/handshake.h"
#include "tunnel/http2.h"

enum protocol {
    PROTOCOL_HTTP1, /* until something shows otherwise */
    PROTOCOL_HTTP2,
    PROTOCOL_OTHER,
};

/* What the client's hello offered. */
enum offer {
    OFFER_NOTHING,
    OFFER_HTTP1,
    OFFER_HTTP2, /* or it could not be read */
};

enum classifier_stage {
    BEFORE_FIRST_REQUEST,
    BEFORE_FIRST_ANSWER,
    AFTER_FIRST_ANSWER,
};

/* A zeroed one has seen nothing. It may be copied, to ask about a record that may have to wait. */
struct classifier {
    struct handshake handshake;
    struct http2_meter http2;
    enum protocol protocol;
    enum offer offer;
    enum classifier_stage stage;
    bool expects_pong;        /* the client's last short record may draw a short reply */
    uint8_t records_heard;    /* from the origin since the handshake; stops at a few */
    uint16_t greeting_length; /* of the last record that came unasked */
};

/* Each takes the first piece of a record, or raw bytes. */
enum meaning classify_client(struct classifier *classifier, const struct piece *piece, nanos now);
/* `ticket_length` is that of the host's session tickets, or 0. */
enum meaning classify_origin(struct classifier *classifier, const struct piece *piece,
                             unsigned ticket_length, nanos now);

/* Of a client's record of this length. */
size_t classifier_plaintext_size(const struct classifier *classifier, size_t length);
