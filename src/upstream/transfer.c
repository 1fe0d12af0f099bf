#include "base/descriptors.h"
#include "upstream/by_hand.h"
#include "upstream/http1.h"
#include "upstream/http2.h"

#include <stdlib.h>
#include <utlist.h>

enum {
    MOST_RELEASED = 32 /* for each worker */
};

static void on_timer(struct ev_loop *ev UNUSED, ev_timer *timer, int events UNUSED)
{
    struct transfer *transfer = CONTAINER_OF(timer, struct transfer, timer);
    nanos limit = transfer->upstream->config->timeouts.idle;
    nanos left = transfer->last_moved + limit - clock_now();
    if (transfer->upload_state == UPLOAD_BROKEN) {
        transfer_end(transfer, &fault_no_memory, NULL);
    } else if (left > 0) {
        loop_set_timer(transfer->upstream->loop, timer, left);
    } else {
        struct fault fault;
        fault_set_idle(&fault, limit);
        transfer_end(transfer, &fault, NULL);
    }
}

static void start_timer(struct transfer *transfer)
{
    struct upstream *upstream = transfer->upstream;
    transfer->last_moved = loop_now(upstream->loop);
    loop_set_timer(upstream->loop, &transfer->timer, upstream->config->timeouts.idle);
}

/* A connection that is logged in must be libcurl's, and cannot be one of HTTP/2. */
static bool carry(struct transfer *transfer, const struct outgoing *outgoing)
{
    if (outgoing->head->wants_http2 && outgoing->route->secure && !outgoing->pool)
        return http2_carry(transfer, outgoing);
    if (outgoing->head->asks_to_switch || (outgoing->connection->fd >= 0 && !outgoing->pool))
        return by_hand_carry(transfer, outgoing);
    return http1_carry(transfer, outgoing);
}

struct transfer *transfer_start(struct upstream *upstream, const struct outgoing *outgoing)
{
    struct transfer *transfer = malloc(sizeof *transfer);
    if (!transfer)
        return NULL;
    *transfer = (struct transfer){
        .upstream = upstream,
        .events = outgoing->events,
        .owner = outgoing->owner,
        .pool = outgoing->pool,
        .upload_state = outgoing->head->framing == FRAMING_NONE ? UPLOAD_ENDED : UPLOAD_OPEN,
    };
    ev_init(&transfer->timer, on_timer);
    start_timer(transfer);
    if (carry(transfer, outgoing))
        return transfer;
    transfer_free(transfer);
    return NULL;
}

bool transfer_restart(struct transfer *transfer)
{
    start_timer(transfer);
    return transfer->carrier->restart(transfer->carriage);
}

static void set_upload_state(struct transfer *transfer, enum upload_state state)
{
    if (transfer->upload_state == UPLOAD_BROKEN)
        return;
    transfer->upload_state = state;
    if (state == UPLOAD_BROKEN)
        loop_set_timer(transfer->upstream->loop, &transfer->timer, 0);
    else
        transfer->carrier->on_upload(transfer->carriage);
}

bool transfer_send(struct transfer *transfer, const char *data, size_t size)
{
    if (transfer->upload_state == UPLOAD_BROKEN || !buffer_append(&transfer->upload, data, size))
        set_upload_state(transfer, UPLOAD_BROKEN);
    else if (buffer_size(&transfer->upload) >= UPLOAD_BACKLOG)
        set_upload_state(transfer, UPLOAD_BACKED_UP);
    else
        set_upload_state(transfer, UPLOAD_OPEN);
    return transfer->upload_state == UPLOAD_OPEN;
}

void transfer_end_upload(struct transfer *transfer, const struct fields *trailers)
{
    bool is_kept = fields_keep(trailers, &transfer->trailers);
    set_upload_state(transfer, is_kept ? UPLOAD_ENDED : UPLOAD_BROKEN);
}

void transfer_resume(struct transfer *transfer)
{
    transfer->carrier->resume(transfer->carriage);
}

void transfer_cancel(struct transfer *transfer)
{
    transfer_free(transfer);
}

void transfer_release(struct transfer *transfer)
{
    struct upstream *upstream = transfer->upstream;
    if (transfer->pool || transfer->upload_state != UPLOAD_ENDED) {
        transfer_free(transfer);
        return;
    }
    if (upstream->released_count == MOST_RELEASED)
        transfer_free(upstream->released);
    transfer->owner = NULL;
    DL_APPEND(upstream->released, transfer);
    upstream->released_count++;
    descriptors_count(1);
    transfer_resume(transfer);
}
