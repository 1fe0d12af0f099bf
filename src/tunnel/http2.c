#include "tunnel/http2.h"

#define BULK_LINGERS SECOND

enum {
    /* RFC 9113, sections 3.4 and 6. */
    MAGIC = 24,
    EMPTY_FRAME = 9, /* such as the acknowledgement of settings */
    SETTING = 6,
    WINDOW_UPDATE = 13, /* or RST_STREAM */
    PRIORITY = 14,

    LONGEST_SURE_PREFACE = 70, /* curl's shortest requests of HTTP/1.1 are just longer */
    LONGEST_SETTINGS = 55,
    CONTINUE_100 = 25,
    BYTES_PER_UPDATE = 16 * KIB,
    SHORTEST_BODY = 512,
    BULK_RECORD = 4 * KIB,
    BULK_BODY = 48 * KIB,
};

bool http2_is_preface(size_t size)
{
    const size_t shortest = MAGIC + EMPTY_FRAME + WINDOW_UPDATE;
    return size == MAGIC ||
           (size >= shortest && size <= LONGEST_SURE_PREFACE && (size - shortest) % SETTING == 0);
}

/* Alone, or with an acknowledgement, a window update or both. */
bool http2_is_settings(size_t size)
{
    bool has_update = size >= EMPTY_FRAME + WINDOW_UPDATE && size % 3 == 1 && size != CONTINUE_100;
    return size >= EMPTY_FRAME && size <= LONGEST_SETTINGS && (size % 3 == 0 || has_update);
}

/* Few servers mind a late acknowledgement. Those of nghttp2 do, and send one to three settings. */
void http2_hear_settings(struct http2_meter *http2, size_t size)
{
    http2->origin_times_ack |= size % SETTING == EMPTY_FRAME % SETTING && size > EMPTY_FRAME &&
                               size <= EMPTY_FRAME + 3 * SETTING;
}

/* An empty frame, and up to two window updates. */
static bool is_acknowledgement(size_t size)
{
    return size % WINDOW_UPDATE == EMPTY_FRAME && size <= EMPTY_FRAME + 2 * WINDOW_UPDATE;
}

bool http2_is_first_ack(const struct http2_meter *http2, size_t size)
{
    return !http2->has_acknowledged && is_acknowledgement(size);
}

static void add(uint32_t *sum, size_t more)
{
    *sum = (uint32_t)MIN(*sum + more, UINT32_MAX);
}

/* A compressed request can be as short as 15 bytes, so each longer excuse is used up. */
static bool take_as_upkeep(struct http2_meter *http2, size_t size)
{
    size_t preface_size = http2->preface_size + size;
    http2->preface_size = (uint8_t)MIN(preface_size, HTTP2_LONGEST_PREFACE);
    if (http2_is_first_ack(http2, size))
        return http2->has_acknowledged = true;
    if (preface_size <= HTTP2_LONGEST_PREFACE || size <= PRIORITY || size == HTTP2_PING)
        return true;
    size_t cost = size / WINDOW_UPDATE * BYTES_PER_UPDATE;
    if (size % WINDOW_UPDATE != 0 || cost > http2->updates_allowed)
        return false;
    http2->updates_allowed -= (uint32_t)cost;
    return true;
}

bool http2_is_in_bulk(const struct http2_meter *http2, nanos now)
{
    return http2->body_size > BULK_BODY && now < http2->bulk_until;
}

enum meaning http2_client_sent(struct http2_meter *http2, size_t size, nanos now)
{
    if (size < SHORTEST_BODY && take_as_upkeep(http2, size))
        return MEANS_NOTHING;
    bool is_body = http2_is_in_bulk(http2, now) || (http2->expects_body && size >= SHORTEST_BODY);
    http2->preface_size = HTTP2_LONGEST_PREFACE;
    http2->last_size = (uint16_t)MIN(size, UINT16_MAX);
    if (size >= BULK_RECORD)
        http2->bulk_until = now + BULK_LINGERS;
    if (is_body) {
        add(&http2->body_size, size);
        return MEANS_BODY;
    }
    /* One of middling size has its body with it. */
    http2->expects_body = size < SHORTEST_BODY || size >= HTTP2_FULL_RECORD;
    http2->body_size = 0;
    /* A new stream's window may be widened twice. */
    http2->updates_allowed = MAX(http2->updates_allowed, 2 * BYTES_PER_UPDATE);
    return MEANS_STREAM;
}

enum meaning http2_origin_sent(struct http2_meter *http2, size_t size)
{
    add(&http2->updates_allowed, size);
    if (size <= EMPTY_FRAME || size == HTTP2_PING)
        return MEANS_NOTHING;
    if (is_acknowledgement(size) || size == WINDOW_UPDATE || size == 2 * (size_t)WINDOW_UPDATE)
        return MEANS_DOUBT;
    /* An upload hides the requests in it, so each answer that comes meanwhile counts for one. */
    bool may_be_head = size < BULK_RECORD && size % WINDOW_UPDATE != 0;
    if (http2->last_size < HTTP2_FULL_RECORD || may_be_head) {
        http2->expects_body = false;
        http2->body_size = 0;
    }
    return MEANS_ANSWER;
}
