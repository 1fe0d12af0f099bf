#include "tunnel/records.h"

#include <string.h>

enum {
    LONGEST_RECORD = 16384 + 2048, /* RFC 5246, section 6.2.3 */
    MAJOR_VERSION = 3,
    HIGHEST_MINOR_VERSION = 4,
};

static unsigned length_in(const uint8_t *header)
{
    return (unsigned)header[3] << 8 | header[4];
}

/* Whether a header can begin with these bytes. */
static bool is_plausible(const uint8_t *header, size_t size, bool is_first)
{
    bool type_fits = is_first ? header[0] == RECORD_HANDSHAKE
                              : header[0] >= RECORD_CIPHER_CHANGE && header[0] <= RECORD_DATA;
    return type_fits && (size < 2 || header[1] == MAJOR_VERSION) &&
           (size < 3 || header[2] <= HIGHEST_MINOR_VERSION) &&
           (size < RECORD_HEADER_SIZE || length_in(header) <= LONGEST_RECORD);
}

static struct piece lose_place(struct record_reader *reader, size_t size)
{
    *reader = (struct record_reader){.is_tls = reader->is_tls, .is_lost = true};
    return (struct piece){.kind = PIECE_RAW, .size = size, .length = size};
}

static struct piece read_body(struct record_reader *reader, enum piece_kind kind,
                              size_t header_bytes, size_t size)
{
    uint16_t body_bytes = (uint16_t)MIN(size - header_bytes, reader->left);
    reader->left -= body_bytes;
    return (struct piece){.kind = kind,
                          .size = header_bytes + body_bytes,
                          .type = reader->header[0],
                          .length = length_in(reader->header)};
}

static struct piece read_piece(struct record_reader *reader, const uint8_t *data, size_t size)
{
    if (!data || (reader->is_lost && (!reader->is_tls || size < RECORD_HEADER_SIZE)))
        return lose_place(reader, size);
    if (reader->left > 0)
        return read_body(reader, PIECE_REST, 0, size);

    size_t taken = MIN(size, (size_t)RECORD_HEADER_SIZE - reader->header_size);
    memcpy(reader->header + reader->header_size, data, taken);
    reader->header_size += (uint8_t)taken;
    if (!is_plausible(reader->header, reader->header_size, !reader->is_tls))
        return lose_place(reader, size);
    if (reader->header_size < RECORD_HEADER_SIZE)
        return (struct piece){.kind = PIECE_HEADER, .size = taken};

    reader->header_size = 0;
    reader->left = (uint16_t)length_in(reader->header);
    reader->is_tls = true;
    reader->is_lost = false;
    return read_body(reader, PIECE_FIRST, taken, size);
}

struct piece record_read(struct record_reader *reader, const uint8_t *data, size_t size)
{
    struct piece piece = read_piece(reader, data, size);
    piece.data = data;
    piece.following = size - piece.size;
    return piece;
}
