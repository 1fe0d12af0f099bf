#include "tunnel/classifier.h"

#include "inspect/hello.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum {
    /* Outside HTTP/2, a record up to this length begins neither a request nor an answer: it is an
     * alert, "100 Continue" or a websocket's ping. */
    LONGEST_SHORT_RECORD = 50,
    MOST_TICKETS = 2,
    TICKETS_DIFFER_BY = 32,
};

static bool is_short(const struct piece *piece)
{
    return piece->kind != PIECE_RAW && piece->length <= LONGEST_SHORT_RECORD;
}

static bool is_content(const struct piece *piece)
{
    return piece->kind == PIECE_RAW || piece->type == RECORD_DATA;
}

static size_t less(size_t length, size_t overhead)
{
    return length - MIN(length, overhead);
}

size_t classifier_plaintext_size(const struct classifier *classifier, size_t length)
{
    return less(length, classifier->handshake.overhead[SIDE_CLIENT]);
}

/* The client. */

/* A line that has not ended yet is given the benefit of the doubt. */
static bool is_request_line(const uint8_t *data, size_t size)
{
    size_t length = 0;
    while (length < size && !iscntrl(data[length]))
        length++;
    return isupper(data[0]) && (length == size || memmem(data, length, " HTTP/", 6));
}

static void read_first_bytes(struct classifier *classifier, const struct piece *piece)
{
    struct hello hello;
    if (piece->kind == PIECE_RAW) {
        if (!is_request_line(piece->data, piece->size))
            classifier->protocol = PROTOCOL_OTHER;
    } else if (hello_read(piece->data, piece->size + piece->following, &hello) != HELLO_WHOLE ||
               hello.offers_h2) {
        classifier->offer = OFFER_HTTP2;
    } else if (hello.offers_http_1) {
        classifier->offer = OFFER_HTTP1;
    } else if (hello.names_protocols) {
        classifier->protocol = PROTOCOL_OTHER;
    }
}

static enum meaning classify_content(struct classifier *classifier, const struct piece *piece,
                                     nanos now)
{
    if (classifier->offer == OFFER_HTTP2) {
        size_t size = classifier_plaintext_size(classifier, piece->length);
        if (!http2_has_begun(&classifier->http2) && http2_is_preface(size))
            classifier->protocol = PROTOCOL_HTTP2;
        /* It follows along even before the origin's settings have decided the matter. */
        enum meaning meaning = http2_client_sent(&classifier->http2, size, now);
        if (classifier->protocol == PROTOCOL_HTTP2)
            return meaning;
    }
    return is_short(piece) && classifier->protocol == PROTOCOL_HTTP1 ? MEANS_NOTHING
                                                                     : MEANS_REQUEST;
}

enum meaning classify_client(struct classifier *classifier, const struct piece *piece, nanos now)
{
    if (classifier->handshake.stage == HANDSHAKE_UNBEGUN && piece->data)
        read_first_bytes(classifier, piece);
    if (handshake_client_sent(&classifier->handshake, piece, now))
        return classifier->handshake.stage == HANDSHAKE_OVER ? MEANS_HANDSHAKE_END : MEANS_NOTHING;

    bool is_message = is_content(piece) && !record_may_be_alert(piece);
    enum meaning meaning = is_message ? classify_content(classifier, piece, now) : MEANS_NOTHING;
    if (meaning == MEANS_NOTHING)
        classifier->expects_pong = true;
    else
        classifier->stage = MAX(classifier->stage, BEFORE_FIRST_ANSWER);
    return meaning;
}

/* The origin. */

/* An origin of HTTP/1 says nothing unasked, but for the session tickets of TLS 1.3. */
static enum meaning classify_unasked(struct classifier *classifier, const struct piece *piece)
{
    int difference = abs((int)piece->length - classifier->greeting_length);
    bool is_ticket = classifier->handshake.is_tls13 && piece->kind == PIECE_FIRST &&
                     !is_short(piece) &&
                     (classifier->greeting_length == 0 || difference <= TICKETS_DIFFER_BY);
    if (is_ticket)
        classifier->greeting_length = (uint16_t)piece->length;
    else if (classifier->offer == OFFER_NOTHING)
        classifier->protocol = PROTOCOL_OTHER;
    return is_ticket ? MEANS_GREETING : MEANS_NOTHING;
}

static enum meaning classify_reply(struct classifier *classifier, const struct piece *piece,
                                   size_t size)
{
    if (classifier->protocol == PROTOCOL_HTTP2)
        return http2_origin_sent(&classifier->http2, size);
    if (is_short(piece) && classifier->protocol == PROTOCOL_HTTP1)
        return classifier->expects_pong ? MEANS_NOTHING : MEANS_ANSWER_TAIL;
    classifier->expects_pong = false;
    return MEANS_ANSWER;
}

enum meaning classify_origin(struct classifier *classifier, const struct piece *piece,
                             unsigned ticket_length, nanos now)
{
    handshake_origin_sent(&classifier->handshake, piece, now);
    if (classifier->handshake.stage != HANDSHAKE_OVER || !is_content(piece))
        return MEANS_NOTHING;

    size_t size = less(piece->length, classifier->handshake.overhead[SIDE_ORIGIN]);
    if (classifier->stage != AFTER_FIRST_ANSWER && classifier->records_heard <= MOST_TICKETS) {
        classifier->records_heard++;
        if (classifier->offer == OFFER_HTTP2 && http2_is_settings(size)) {
            bool is_news = classifier->protocol != PROTOCOL_HTTP2;
            classifier->protocol = PROTOCOL_HTTP2;
            http2_hear_settings(&classifier->http2, size);
            return is_news ? MEANS_HTTP2 : MEANS_GREETING;
        }
        /* Tickets that come behind the first request give themselves away by their length. */
        if (classifier->stage == BEFORE_FIRST_ANSWER && classifier->records_heard <= MOST_TICKETS &&
            classifier->handshake.is_tls13 && piece->length == ticket_length)
            return MEANS_DOUBT;
    }
    if (classifier->stage == BEFORE_FIRST_REQUEST)
        return classify_unasked(classifier, piece);

    enum meaning meaning = classify_reply(classifier, piece, size);
    if (meaning == MEANS_ANSWER)
        classifier->stage = AFTER_FIRST_ANSWER;
    return meaning;
}
