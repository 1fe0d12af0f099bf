#include "tunnel/held.h"

/* Origins of HTTP/2 close a connection after 10 s. */
#define URGENT_PATIENCE (8 * SECOND)
/* Two bytes that follow a request more closely are its body. */
#define GOODBYE_GAP (200 * MILLISECOND)

void held_survey(struct held *held, const uint8_t *data, size_t size, struct record_reader reader,
                 const struct classifier *classifier, bool origin_needs_ack, nanos now)
{
    const struct held before = *held;
    *held = (struct held){.size = size, .grew_at = size > before.size ? now : before.grew_at};
    origin_needs_ack |= classifier->http2.origin_times_ack;
    struct piece piece = {0};
    for (size_t at = 0; at < size; at += piece.size) {
        piece = record_read(&reader, data + at, size - at);
        if (piece.kind != PIECE_FIRST || classifier->protocol != PROTOCOL_HTTP2)
            continue;
        size_t content = classifier_plaintext_size(classifier, piece.length);
        bool is_ack = http2_is_first_ack(&classifier->http2, content);
        held->has_ack |= is_ack;
        bool has_preface = at == 0 && !http2_has_begun(&classifier->http2);
        if (has_preface || content == HTTP2_PING || (is_ack && origin_needs_ack))
            held->urgent_size = at + piece.size;
    }
    if (held->urgent_size > 0)
        held->urgent_since = before.urgent_size > 0 ? before.urgent_since : now;
    held->has_goodbye = record_may_be_alert(&piece) && before.size > 0 &&
                        held->grew_at - before.grew_at >= GOODBYE_GAP;
}

nanos held_deadline(const struct held *held)
{
    return held->urgent_size > 0 ? held->urgent_since + URGENT_PATIENCE : NEVER;
}

bool held_ack_is_overdue(const struct held *held, nanos now)
{
    return held->has_ack && now - held->grew_at >= URGENT_PATIENCE;
}
