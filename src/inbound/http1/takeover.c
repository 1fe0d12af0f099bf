#include "inbound/http1/steps.h"

#include <unistd.h>

/* The request is over for its owner, however long libmicrohttpd holds on to it. */
static void hand_over(struct http1_request *request, const char *early, size_t early_size)
{
    struct request *base = &request->base;
    struct stream stream = http1_give_up_stream(request->http1);
    struct buffer bytes = {0};
    bool is_ready = stream.fd >= 0 && buffer_append(&bytes, early, early_size);
    if (is_ready)
        base->client->inbound->events->on_takeover(base->owner, &stream, &bytes);
    else
        stream_close(&stream);
    request_end(base, is_ready);
}

void takeover_directly(struct http1_request *request)
{
    hand_over(request, buffer_data(&request->received), buffer_size(&request->received));
    http1_destroy(request->http1);
}

static void on_upgraded(void *context, struct MHD_Connection *connection UNUSED,
                        void *request_context UNUSED, const char *early, size_t early_size,
                        MHD_socket fd UNUSED, struct MHD_UpgradeResponseHandle *upgrade)
{
    struct http1_request *request = context;
    hand_over(request, early, early_size);
    MHD_upgrade_action(upgrade, MHD_UPGRADE_ACTION_CLOSE);
    member_run_soon(&request->http1->member);
}

static enum MHD_Result switch_protocols(struct http1_request *request)
{
    struct MHD_Response *reply = MHD_create_response_for_upgrade(on_upgraded, request);
    if (reply && !request->base.response)
        MHD_add_response_header(reply, MHD_HTTP_HEADER_UPGRADE, "tunnel");
    return reply_submit(request, MHD_HTTP_SWITCHING_PROTOCOLS, reply);
}

static enum MHD_Result refuse(struct http1_request *request, const struct fault *fault)
{
    request->outlet = OUTLET_NONE;
    request->intake = INTAKE_REFUSED;
    request->base.client->inbound->events->on_fault(request->base.owner, fault);
    member_suspend(&request->http1->member);
    return MHD_YES;
}

/*
 * libmicrohttpd may have read tunnel bytes along with the head, and gives those up only after a
 * 101. So the socket is swapped for a stand-in, into which that 101 goes.
 */
static enum MHD_Result recover_early_bytes(struct http1_request *request)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) != 0)
        return refuse(request, &fault_no_descriptors);
    request->stand_in_peer = pair[1];
    bool is_detached = http1_detach(request->http1, pair[0]);
    close(pair[0]);
    return is_detached ? MHD_YES : refuse(request, &fault_no_descriptors);
}

/* libmicrohttpd sees a CONNECT only if that follows hard on another request. */
enum MHD_Result takeover_from_library(struct http1_request *request)
{
    static const struct fault too_early = {
        OUTCOME_BAD_REQUEST,
        "a pipelined HTTP/1.0 CONNECT must wait for its answer before it sends data"};
    struct http1 *http1 = request->http1;
    if (request->base.response || !http1->lends_socket)
        return switch_protocols(request);

    if (http1_bytes_ahead(http1) != 0)
        return request->base.head.is_http_1_0 ? refuse(request, &too_early)
                                              : recover_early_bytes(request);
    if (!http1_detach(http1, http1->client.inbound->http1->dead_socket))
        return refuse(request, &fault_no_descriptors);
    hand_over(request, NULL, 0);
    return MHD_YES;
}
