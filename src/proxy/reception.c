#include "base/descriptors.h"
#include "config/access.h"
#include "proxy/connect.h"
#include "proxy/exchange.h"
#include "proxy/via.h"

void reception_begin(struct exchange *exchange)
{
    static const struct fault stranger = {OUTCOME_DENIED,
                                          "this client's address is not in access.clients"};
    static const struct fault loop = {
        OUTCOME_LOOP, "the request has been through this proxy before; check upstream.proxy"};
    const struct config *config = exchange->session->proxy->config;
    const struct address *client = &exchange->session->caller.client.address;
    struct request_fields fields;
    request_get_fields(exchange->request, &fields);
    exchange->has_target = request_head(exchange->request)->target.form != TARGET_LOCAL;

    if (!access_admits_client(config, client))
        exchange_fail(exchange, &stranger);
    else if (via_shows_loop(&fields.list))
        exchange_fail(exchange, &loop);
    else if (access_needs_password(config))
        password_check(exchange, &fields.list);
    else
        reception_route(exchange);
}

/* What can be refused by name is refused before it waits. Addresses are judged when dialled. */
static bool may_go(const struct exchange *exchange, struct fault *fault)
{
    const struct session *session = exchange->session;
    const struct access_question question = {
        .client_is_local = address_is_loopback(&session->caller.client.address),
        .is_tunnel = request_head(exchange->request)->target.form == TARGET_AUTHORITY,
        .target = exchange_target(exchange),
    };
    const char *refusal = access_early_refusal(session->proxy->config, &question);
    return !refusal || fault_set(fault, OUTCOME_DENIED, "%s", refusal);
}

void reception_route(struct exchange *exchange)
{
    const struct request_head *head = request_head(exchange->request);
    struct fault fault;
    if (!exchange->has_target)
        local_serve_page(exchange);
    else if (!may_go(exchange, &fault))
        exchange_fail(exchange, &fault);
    else if (head->is_last_hop)
        local_answer_last_hop(exchange);
    else if ((head->target.form == TARGET_AUTHORITY || head->is_websocket) &&
             descriptors_are_short())
        exchange_fail(exchange, &fault_no_descriptors);
    else if (head->target.form == TARGET_AUTHORITY)
        request_take_socket(exchange->request);
    else
        forward_begin(exchange);
}

void reception_connect(struct exchange *exchange, struct stream *client, struct buffer *early)
{
    struct session *session = exchange->session;
    exchange->is_reported = false;
    struct request_fields fields;
    request_get_fields(exchange->request, &fields);
    struct buffer hops = {0};
    const char *via = via_chain(&fields.list, request_head(exchange->request)->is_http_1_0, &hops);
    tunnels_connect(session->proxy->tunnels, &session->caller, exchange_target(exchange), via,
                    client, early);
    buffer_free(&hops);
}
