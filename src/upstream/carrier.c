#include "upstream/carrier.h"

#include "base/descriptors.h"

#include <stdlib.h>
#include <utlist.h>

const struct fault fault_unasked_switch = {OUTCOME_BAD_RESPONSE,
                                           "the origin switched protocols without being asked to"};

bool transfer_may_send(struct transfer *transfer)
{
    if (!transfer->owner || transfer->events->may_send(transfer->owner))
        return true;
    ev_timer_stop(transfer->upstream->loop->ev, &transfer->timer);
    return false;
}

size_t transfer_take_upload(struct transfer *transfer, void *into, size_t room)
{
    size_t size = buffer_take(&transfer->upload, into, room);
    if (size > 0)
        transfer->last_moved = loop_now(transfer->upstream->loop);
    if (transfer->upload_state == UPLOAD_BACKED_UP &&
        buffer_size(&transfer->upload) < UPLOAD_BACKLOG) {
        transfer->upload_state = UPLOAD_OPEN;
        transfer->events->on_room(transfer->owner);
    }
    return size;
}

bool transfer_pass_head(struct transfer *transfer, struct response *response, struct fault *fault)
{
    transfer->last_moved = loop_now(transfer->upstream->loop);
    return transfer->events->on_head(transfer->owner, response, fault);
}

bool transfer_pass_body(struct transfer *transfer, const char *data, size_t size)
{
    if (transfer->owner && !transfer->events->on_body(transfer->owner, data, size))
        return false;
    transfer->last_moved = loop_now(transfer->upstream->loop);
    return true;
}

void transfer_free(struct transfer *transfer)
{
    struct upstream *upstream = transfer->upstream;
    if (transfer->prev) {
        DL_DELETE(upstream->released, transfer);
        upstream->released_count--;
        descriptors_count(-1);
    }
    if (transfer->carrier)
        transfer->carrier->stop(transfer->carriage);
    ev_timer_stop(upstream->loop->ev, &transfer->timer);
    buffer_free(&transfer->upload);
    free(transfer->trailers);
    free(transfer);
}

void transfer_end(struct transfer *transfer, const struct fault *fault,
                  const struct buffer *trailer)
{
    struct fault bad;
    struct response *trailers = NULL;
    if (!fault && buffer_size(trailer) > 0) {
        trailers = response_parse_trailers(buffer_data(trailer), buffer_size(trailer), &bad);
        fault = trailers ? NULL : &bad;
    }
    const struct outgoing_events *events = transfer->events;
    void *owner = transfer->owner;
    transfer_free(transfer);
    if (owner)
        events->on_end(owner, fault, trailers ? &trailers->fields : NULL);
    free(trailers);
}

void fault_set_idle(struct fault *fault, nanos limit)
{
    fault_set(fault, OUTCOME_IDLE_TIMEOUT, "no data moved for %g s (see timeouts.idle)",
              to_seconds(limit));
}
