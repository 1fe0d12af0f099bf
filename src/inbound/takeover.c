#include "inbound/private.h"

#include <unistd.h>

void request_take_socket(struct request *request)
{
    request->wants_socket = true;
    client_resume(request->client);
}

/* The request is over for its owner, however long libmicrohttpd holds on to it. */
static void hand_over(struct request *request, struct stream stream, const char *early,
                      size_t early_size)
{
    const struct inbound_events *events = request->client->inbound->events;
    struct buffer bytes = {0};
    bool is_ready = stream.fd >= 0 && buffer_append(&bytes, early, early_size);
    if (is_ready)
        events->on_takeover(request->owner, &stream, &bytes);
    else
        stream_close(&stream);
    events->on_end(request->owner, is_ready);
    request->owner = NULL;
}

static void on_upgraded(void *context, struct MHD_Connection *connection UNUSED,
                        void *request_context UNUSED, const char *early, size_t early_size,
                        MHD_socket fd UNUSED, struct MHD_UpgradeResponseHandle *upgrade)
{
    struct request *request = context;
    hand_over(request, client_give_up_socket(request->client), early, early_size);
    MHD_upgrade_action(upgrade, MHD_UPGRADE_ACTION_CLOSE);
    shard_run_soon(request->client->shard);
}

/*
 * libmicrohttpd's own relay for an upgrade under TLS passes on no close, and stalls under load. So
 * the connection stays suspended for good, and lends its session.
 */
void takeover_tls(struct request *request)
{
    client_suspend(request->client);
    hand_over(request, client_give_up_socket(request->client), NULL, 0);
}

enum MHD_Result takeover_switch(struct request *request)
{
    struct MHD_Response *reply = MHD_create_response_for_upgrade(on_upgraded, request);
    if (reply && !request->response)
        MHD_add_response_header(reply, MHD_HTTP_HEADER_UPGRADE, "tunnel");
    return reply_submit(request, MHD_HTTP_SWITCHING_PROTOCOLS, reply);
}

static enum MHD_Result refuse(struct request *request, const struct fault *fault)
{
    request->wants_socket = false;
    request->is_valid = false;
    request->client->inbound->events->on_fault(request->owner, fault);
    client_suspend(request->client);
    return MHD_YES;
}

/*
 * libmicrohttpd may have read tunnel bytes along with the head, and gives those up only after a
 * 101. So the socket is swapped for a stand-in, into which that 101 goes.
 */
static enum MHD_Result recover_early_bytes(struct request *request)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) != 0)
        return refuse(request, &fault_no_descriptors);
    request->stand_in_peer = pair[1];
    bool is_detached = client_detach(request->client, pair[0]);
    close(pair[0]);
    return is_detached ? MHD_YES : refuse(request, &fault_no_descriptors);
}

enum MHD_Result takeover_connect(struct request *request)
{
    static const struct fault too_early = {
        OUTCOME_BAD_REQUEST,
        "an HTTP/1.0 CONNECT must wait for its answer before it sends data; HTTP/1.1 need not"};
    struct client *client = request->client;
    if (client->owns_socket)
        return takeover_switch(request);

    if (client_bytes_ahead(client) != 0)
        return request->head.is_http_1_0 ? refuse(request, &too_early)
                                         : recover_early_bytes(request);
    if (!client_detach(client, client->inbound->dead_socket))
        return refuse(request, &fault_no_descriptors);
    hand_over(request, client_give_up_socket(client), NULL, 0);
    return MHD_YES;
}
