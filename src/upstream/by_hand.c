#include "upstream/by_hand.h"

#include "upstream/body_reader.h"
#include "upstream/dial.h"
#include "upstream/head_reader.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum {
    READ_SIZE = 64 * KIB
};

struct by_hand {
    struct transfer *transfer;
    struct dial *dial;
    struct stream origin;
    ev_io watcher;
    struct task step;
    bool may_switch;

    enum {
        SENDING_NOT_YET,
        SENDING_SIZED,
        SENDING_CHUNKS,
        SENDING_OVER, /* nothing more will be added to `request` */
    } sending;
    enum framing framing;
    struct buffer request;

    unsigned status;             /* of the final response; 0 until then */
    struct response *switching;  /* a 101, until the whole request has been sent */
    struct head_reader received; /* heads, then what follows the last */
    struct body_reader body;

    struct route route;
    char via[];
};

/* What a step leaves to be done. */
enum next {
    GO_ON,
    WAIT_TO_READ,
    WAIT, /* for room at the client, or for the request to be sent */
    GONE,
};

static struct loop *loop_of(const struct by_hand *hand)
{
    return hand->transfer->upstream->loop;
}

static void stop(void *carriage)
{
    struct by_hand *hand = carriage;
    if (hand->dial)
        dial_cancel(hand->dial);
    loop_watch(loop_of(hand), &hand->watcher, 0);
    loop_cancel(loop_of(hand), &hand->step);
    stream_close(&hand->origin);
    buffer_free(&hand->request);
    buffer_free(&hand->received.text);
    free(hand->switching);
    free(hand);
}

static enum next end(struct by_hand *hand, const struct fault *fault)
{
    transfer_end(hand->transfer, fault, &hand->received.text);
    return GONE;
}

/* The request. */

/* False for lack of memory. */
static bool add_upload(struct by_hand *hand)
{
    struct transfer *transfer = hand->transfer;
    struct buffer *request = &hand->request;
    bool is_chunked = hand->sending == SENDING_CHUNKS;
    size_t size = buffer_size(&transfer->upload);
    if (size > 0) {
        if ((is_chunked && !buffer_printf(request, "%zx\r\n", size)) ||
            !buffer_reserve(request, size))
            return false;
        request->end += transfer_take_upload(transfer, request->memory + request->end, size);
        if (is_chunked && !buffer_append_text(request, "\r\n"))
            return false;
    }
    if (transfer->upload_state != UPLOAD_ENDED || buffer_size(&transfer->upload) > 0)
        return true;
    hand->sending = SENDING_OVER;
    return !is_chunked || chunks_write_end(transfer->trailers, request);
}

/* False for lack of memory. An origin that takes no more may still have answered. */
static bool send_request(struct by_hand *hand)
{
    struct buffer *request = &hand->request;
    for (;;) {
        if (hand->sending != SENDING_OVER && buffer_size(request) < UPLOAD_BACKLOG &&
            !add_upload(hand))
            return false;
        if (buffer_size(request) == 0)
            return true;
        ssize_t sent = stream_send(&hand->origin, buffer_data(request), buffer_size(request));
        if (sent < 0 && errno == EAGAIN)
            return true;
        if (sent < 0)
            hand->sending = SENDING_OVER;
        buffer_drop(request, sent < 0 ? buffer_size(request) : (size_t)sent);
    }
}

static bool is_sent(const struct by_hand *hand)
{
    return hand->sending == SENDING_OVER && buffer_size(&hand->request) == 0;
}

/* The response. */

static enum next receive(struct by_hand *hand)
{
    static const struct fault lost = {OUTCOME_CONNECTION_LOST,
                                      "the origin closed the connection without answering"};
    static const struct fault cut_short = {OUTCOME_RESPONSE_INCOMPLETE,
                                           "the origin closed before its response ended"};
    struct buffer *text = &hand->received.text;
    if (!buffer_reserve(text, READ_SIZE))
        return end(hand, &fault_no_memory);
    ssize_t size = stream_receive(&hand->origin, text->memory + text->end, READ_SIZE);
    if (size < 0 && errno == EAGAIN)
        return WAIT_TO_READ;
    if (size == 0 && hand->body.state == BODY_UNTIL_CLOSE)
        return end(hand, NULL);
    if (size <= 0)
        return end(hand, hand->status || buffer_size(text) > 0 ? &cut_short : &lost);
    text->end += (size_t)size;
    return GO_ON;
}

static enum next switch_protocols(struct by_hand *hand)
{
    struct transfer *transfer = hand->transfer;
    struct response *head = hand->switching;
    struct fault fault;
    hand->switching = NULL;
    if (!transfer_pass_head(transfer, head, &fault))
        return end(hand, &fault);

    const struct outgoing_events *events = transfer->events;
    void *owner = transfer->owner;
    struct stream origin = stream_move(&hand->origin);
    struct buffer pending = hand->received.text;
    hand->received.text = (struct buffer){0};
    transfer_free(transfer);
    events->on_switch(owner, &origin, &pending);
    return GONE;
}

static enum next read_head(struct by_hand *hand)
{
    struct response *response = NULL;
    struct fault fault;
    if (!head_reader_next(&hand->received, &response, &fault))
        return end(hand, &fault);
    if (!response)
        return receive(hand);
    if (response->status == 101) {
        hand->switching = response;
        return hand->may_switch ? GO_ON : end(hand, &fault_unasked_switch);
    }
    if (response->status >= 200) {
        hand->status = response->status;
        body_reader_init(&hand->body, response);
    }
    return transfer_pass_head(hand->transfer, response, &fault) ? GO_ON : end(hand, &fault);
}

static enum next read_body(struct by_hand *hand)
{
    struct buffer *text = &hand->received.text;
    struct fault fault;
    size_t size = 0;
    while (hand->body.state != BODY_ENDED) {
        if (!body_reader_find(&hand->body, text, &size, &fault))
            return end(hand, &fault);
        if (size == 0 && hand->body.state != BODY_ENDED)
            return receive(hand);
        if (size > 0 && !transfer_pass_body(hand->transfer, buffer_data(text), size))
            return WAIT;
        body_reader_take(&hand->body, text, size);
    }
    /* An origin that accepts a request before it has read the whole body still wants that. */
    return is_sent(hand) || hand->status >= 300 ? end(hand, NULL) : WAIT;
}

static void step(struct task *task)
{
    struct by_hand *hand = CONTAINER_OF(task, struct by_hand, step);
    if (hand->sending == SENDING_NOT_YET && !transfer_may_send(hand->transfer)) {
        stream_close(&hand->origin);
        return;
    }
    if (hand->sending == SENDING_NOT_YET)
        hand->sending = hand->framing == FRAMING_CHUNKED ? SENDING_CHUNKS : SENDING_SIZED;

    enum next next = GO_ON;
    if (!send_request(hand))
        next = end(hand, &fault_no_memory);
    else if (hand->switching)
        next = is_sent(hand) ? switch_protocols(hand) : WAIT;
    else
        next = hand->status ? read_body(hand) : read_head(hand);
    if (next == GO_ON)
        loop_defer(loop_of(hand), task);
    else if (next != GONE)
        loop_watch(loop_of(hand), &hand->watcher,
                   (next == WAIT_TO_READ ? EV_READ : 0) |
                       (buffer_size(&hand->request) > 0 ? EV_WRITE : 0));
}

/* The connection. */

static void go_on(void *carriage)
{
    struct by_hand *hand = carriage;
    if (hand->origin.fd >= 0)
        loop_defer(loop_of(hand), &hand->step);
}

static void on_ready(struct ev_loop *ev UNUSED, ev_io *watcher, int events UNUSED)
{
    go_on(CONTAINER_OF(watcher, struct by_hand, watcher));
}

static void on_dialled(void *owner, struct stream *stream, const struct fault *fault)
{
    struct by_hand *hand = owner;
    hand->dial = NULL;
    if (fault) {
        end(hand, fault);
        return;
    }
    hand->origin = stream_move(stream);
    ev_io_set(&hand->watcher, hand->origin.fd, 0);
    go_on(hand);
}

static bool dial(void *carriage)
{
    struct by_hand *hand = carriage;
    hand->dial = dial_start(hand->transfer->upstream, &hand->route, hand->via, on_dialled, hand);
    return hand->dial != NULL;
}

static bool write_head(const struct outgoing *outgoing, struct buffer *out)
{
    const struct request_head *head = outgoing->head;
    return buffer_printf(out, "%s ", head->method) && request_write_target(head, false, out) &&
           buffer_append_text(out, " HTTP/1.1\r\n") && fields_write(outgoing->fields, out) &&
           head_write_end(head->framing == FRAMING_CHUNKED, out);
}

bool by_hand_carry(struct transfer *transfer, const struct outgoing *outgoing)
{
    static const struct carrier carrier = {dial, go_on, go_on, stop};
    size_t via_size = strlen(outgoing->via) + 1;
    struct by_hand *hand = malloc(sizeof *hand + via_size);
    if (!hand)
        return false;
    *hand = (struct by_hand){
        .transfer = transfer,
        .origin.fd = -1,
        .step.run = step,
        .may_switch = outgoing->head->asks_to_switch,
        .framing = outgoing->head->framing,
        .received.answers_head = strcmp(outgoing->head->method, "HEAD") == 0,
        .route = *outgoing->route,
    };
    memcpy(hand->via, outgoing->via, via_size);
    ev_init(&hand->watcher, on_ready);
    transfer->carrier = &carrier;
    transfer->carriage = hand;
    if (!write_head(outgoing, &hand->request))
        return false;
    if (outgoing->connection->fd < 0)
        return dial(hand);
    on_dialled(hand, outgoing->connection, NULL);
    return true;
}
