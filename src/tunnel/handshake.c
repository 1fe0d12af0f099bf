#include "tunnel/handshake.h"

enum {
    LONGEST_TLS12_FINISHED = 96, /* with CBC and SHA-384; any ClientHello for TLS 1.3 is longer */
    TLS13_FINISHED_SHA256 = 53,
    TLS13_FINISHED_SHA384 = 69,
    LONGEST_FLIGHT = 4, /* EndOfEarlyData, Certificate, CertificateVerify, Finished */
    MESSAGE_HEADER = 4,
    TLS12_VERIFY_DATA = 12,
    JAVA_PADDING = 16,
    SESSION_ID_AT = RECORD_HEADER_SIZE + MESSAGE_HEADER + 2 + 32, /* in a ServerHello */
    AES_256_GCM_SHA384 = 0x1302,
};

static bool is_tls13_finished(const struct piece *piece)
{
    return piece->kind == PIECE_FIRST &&
           (piece->length == TLS13_FINISHED_SHA256 || piece->length == TLS13_FINISHED_SHA384);
}

/*
 * How many records the last flight of a TLS 1.3 client has. A certificate comes before Finished,
 * in the same write. Libraries that pad, or that put the whole flight in one record, send nothing
 * of Finished's size.
 */
static uint8_t flight_size(const struct piece *first)
{
    if (is_tls13_finished(first))
        return 1;
    struct record_reader reader = {.is_tls = true};
    struct piece piece = *first;
    for (uint8_t count = 2; count <= LONGEST_FLIGHT && piece.following > 0; count++) {
        piece = record_read(&reader, piece.data + piece.size, piece.following);
        if (is_tls13_finished(&piece))
            return count;
    }
    return 1;
}

/* The content of the client's Finished has a known size, so its length tells the overhead. */
static void finish(struct handshake *handshake, const struct piece *finished)
{
    handshake->stage = HANDSHAKE_OVER;
    handshake->is_tls13 = finished->type == RECORD_DATA;
    size_t content =
        MESSAGE_HEADER + (handshake->is_tls13 ? handshake->hash_size : TLS12_VERIFY_DATA);
    size_t overhead = finished->length - MIN(content, finished->length);
    if (handshake->is_tls13 && overhead != TLS13_OVERHEAD + JAVA_PADDING)
        overhead = TLS13_OVERHEAD;
    handshake->overhead[SIDE_CLIENT] = (uint8_t)overhead;
    handshake->overhead[SIDE_ORIGIN] = handshake->is_tls13 ? TLS13_OVERHEAD : (uint8_t)overhead;
}

/* If the suite cannot be read, the longer hash is the one that suspects no padding. */
static uint8_t hash_size_in(const struct piece *hello)
{
    size_t at = hello->size > SESSION_ID_AT ? SESSION_ID_AT + 1U + hello->data[SESSION_ID_AT] : 0;
    bool is_readable = at > 0 && at + 2 <= hello->size;
    return is_readable && (hello->data[at] << 8 | hello->data[at + 1]) != AES_256_GCM_SHA384 ? 32
                                                                                             : 48;
}

bool handshake_client_sent(struct handshake *handshake, const struct piece *piece, nanos now)
{
    if (piece->kind == PIECE_RAW)
        handshake->stage = HANDSHAKE_OVER;
    if (handshake->stage == HANDSHAKE_OVER)
        return false;

    if (handshake->stage == HANDSHAKE_UNBEGUN) {
        handshake->stage = HANDSHAKE_HELLO_SENT;
        handshake->hello_at = now;
    } else if (piece->type == RECORD_HANDSHAKE) {
        if (handshake->last_type == RECORD_CIPHER_CHANGE && piece->length <= LONGEST_TLS12_FINISHED)
            finish(handshake, piece);
    } else if (piece->type == RECORD_DATA && handshake->stage == HANDSHAKE_HELLO_ANSWERED) {
        if (handshake->records_left == 0)
            handshake->records_left = flight_size(piece);
        if (--handshake->records_left == 0)
            finish(handshake, piece);
    }
    handshake->last_type = piece->type;
    return true;
}

void handshake_origin_sent(struct handshake *handshake, const struct piece *piece, nanos now)
{
    if (piece->kind == PIECE_RAW) {
        handshake->stage = HANDSHAKE_OVER;
    } else if (handshake->stage == HANDSHAKE_HELLO_SENT) {
        handshake->stage = HANDSHAKE_HELLO_ANSWERED;
        handshake->round_trip = now - handshake->hello_at;
        handshake->hash_size = hash_size_in(piece);
    }
}
