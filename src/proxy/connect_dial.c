/* The opening of a tunnel: leave to dial, the dial, and the 200. */
#include "proxy/connect_private.h"

#include <stdlib.h>
#include <string.h>

static void on_dialled(void *owner, struct stream *stream, const struct fault *fault)
{
    struct tunnel *tunnel = owner;
    tunnel->opening->dial = NULL;
    if (!stream) {
        tunnel_end(tunnel, fault);
        return;
    }
    tunnel_attach_origin(tunnel, stream, NULL);
    if (!tunnel->was_answered &&
        !relay_announce(&tunnel->relay, TUNNEL_ESTABLISHED, strlen(TUNNEL_ESTABLISHED))) {
        tunnel_end(tunnel, &fault_no_memory);
        return;
    }
    tunnel->is_open = true;
    counting_open(tunnel);
}

void opening_dial(struct tunnel *tunnel)
{
    struct opening *opening = tunnel->opening;
    if (opening->origin.fd >= 0) {
        on_dialled(tunnel, &opening->origin, NULL);
        return;
    }
    opening->dial = dial_start(tunnel->tunnels->proxy->upstream, &opening->route,
                               opening->via[0] ? opening->via : NULL, on_dialled, tunnel);
    if (!opening->dial)
        tunnel_end(tunnel, &fault_no_memory);
}

static void on_permit_start(struct ticket *permit)
{
    opening_dial(CONTAINER_OF(permit, struct opening, permit)->tunnel);
}

/* The tunnel's first turn may be waiting too, and an abort may finish no ticket but its own. */
static void on_permit_abort(struct ticket *permit, const struct fault *fault)
{
    struct tunnel *tunnel = CONTAINER_OF(permit, struct opening, permit)->tunnel;
    if (ticket_is_live(&tunnel->ticket))
        ticket_finish(permit, OUTCOME_OK);
    else
        tunnel_end(tunnel, fault);
}

static const struct ticket_events permit_events = {on_permit_start, on_permit_abort};

void opening_begin(struct tunnel *tunnel, const struct authority *target, const char *via,
                   struct stream *origin)
{
    size_t via_size = via ? strlen(via) + 1 : 1;
    struct opening *opening = malloc(sizeof *opening + via_size);
    if (!opening) {
        if (origin)
            stream_close(origin);
        tunnel_end(tunnel, &fault_no_memory);
        return;
    }
    *opening = (struct opening){
        .tunnel = tunnel,
        .origin.fd = -1,
        .route = caller_route(&tunnel->caller, target, true),
    };
    if (origin)
        opening->origin = stream_move(origin);
    memcpy(opening->via, via ? via : "", via_size);
    ticket_init(&opening->permit, tunnel->tunnels->proxy, &tunnel->caller, "CONNECT",
                &permit_events);
    tunnel->opening = opening;

    struct fault fault;
    enum ticket_state answer =
        tunnel->counting == COUNTING_LIFE
            ? ticket_submit(&tunnel->ticket, CALL_CONNECTION, tunnel->host, &fault)
            : ticket_submit(&opening->permit, CALL_DIAL, tunnel->host, &fault);
    if (answer == TICKET_RUNS)
        opening_dial(tunnel);
    else if (answer == TICKET_REFUSED)
        tunnel_end(tunnel, &fault);
}

void opening_free(struct tunnel *tunnel)
{
    struct opening *opening = tunnel->opening;
    if (!opening)
        return;
    if (opening->dial)
        dial_cancel(opening->dial);
    stream_close(&opening->origin);
    ticket_finish(&opening->permit, OUTCOME_OK); /* a failure is counted by counting_end */
    free(opening);
    tunnel->opening = NULL;
}
