#include "tunnel/handshake.h"

enum {
    LONGEST_TLS12_FINISHED = 96, /* with CBC and SHA-384; any ClientHello for TLS 1.3 is longer */
    TLS13_FINISHED_SHA256 = 53,
    TLS13_FINISHED_SHA384 = 69,
    LONGEST_FLIGHT = 4, /* EndOfEarlyData, Certificate, CertificateVerify, Finished */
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
static uint8_t flight_size(const struct piece *first, const uint8_t *ahead, size_t size)
{
    if (is_tls13_finished(first))
        return 1;
    struct record_reader reader = {.is_tls = true};
    for (uint8_t count = 2; count <= LONGEST_FLIGHT && size > 0; count++) {
        struct piece piece = record_read(&reader, ahead, size);
        if (is_tls13_finished(&piece))
            return count;
        ahead += piece.size;
        size -= piece.size;
    }
    return 1;
}

bool handshake_client_sent(struct handshake *handshake, const struct piece *piece,
                           const uint8_t *ahead, size_t ahead_size, nanos now)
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
            handshake->stage = HANDSHAKE_OVER;
    } else if (piece->type == RECORD_DATA && handshake->stage == HANDSHAKE_HELLO_ANSWERED) {
        if (handshake->records_left == 0)
            handshake->records_left = flight_size(piece, ahead, ahead_size);
        if (--handshake->records_left == 0) {
            handshake->stage = HANDSHAKE_OVER;
            handshake->is_tls13 = true;
        }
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
    }
}
