#include "base/descriptors.h"
#include "config/access.h"
#include "proxy/credentials.h"
#include "proxy/exchange.h"
#include "proxy/opening.h"
#include "proxy/via.h"

#include <string.h>

/* Its CONNECT has had the password checked, and has fixed where it goes. */
static void receive_inspected(struct exchange *exchange)
{
    static const struct fault nested = {
        OUTCOME_UNSUPPORTED, "a CONNECT cannot be inspected; set inspect = false for the host"};
    static const struct fault elsewhere = {OUTCOME_DENIED,
                                           "the target is not the host that the CONNECT named"};
    const struct target *target = &request_head(exchange->request)->target;
    const struct authority *named = exchange_target(exchange);
    if (target->form == TARGET_AUTHORITY)
        exchange_fail(exchange, &nested);
    else if (target->form == TARGET_ABSOLUTE && !authority_equal(&target->authority, named))
        exchange_fail(exchange, &elsewhere);
    else
        reception_route(exchange);
}

static void receive_plain(struct exchange *exchange)
{
    static const struct fault loop = {
        OUTCOME_LOOP, "the request has been through this proxy before; check upstream.proxy"};
    struct request_fields fields;
    request_get_fields(exchange->request, &fields);
    if (via_shows_loop(&fields.list))
        exchange_fail(exchange, &loop);
    else if (access_needs_password(exchange->session->proxy->config))
        password_check(exchange, &fields.list);
    else
        reception_route(exchange);
}

void reception_begin(struct exchange *exchange)
{
    static const struct fault stranger = {OUTCOME_DENIED,
                                          "this client's address is not in access.clients"};
    const struct session *session = exchange->session;
    exchange->has_target =
        session->is_inspected || request_head(exchange->request)->target.form != TARGET_LOCAL;

    if (!access_admits_client(session->proxy->config, &session->caller.client.address))
        exchange_fail(exchange, &stranger);
    else if (session->is_inspected)
        receive_inspected(exchange);
    else
        receive_plain(exchange);
}

/* What can be refused by name is refused before it waits. Addresses are judged when dialled. */
static bool may_go(const struct exchange *exchange, struct fault *fault)
{
    const struct session *session = exchange->session;
    const struct access_question question = {
        .client_is_local = address_is_loopback(&session->caller.client.address),
        .is_tunnel = session->is_inspected ||
                     request_head(exchange->request)->target.form == TARGET_AUTHORITY,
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
    else if ((head->target.form == TARGET_AUTHORITY || head->asks_to_switch) &&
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
    struct credentials credentials;
    credentials_read(fields_find(&fields.list, "Proxy-Authorization"), &credentials);
    const struct connect_request request = {
        .caller = &session->caller,
        .target = exchange_target(exchange),
        .via = via_chain(&fields.list, request_head(exchange->request)->is_http_1_0, &hops),
        .mark = credentials.mark,
        .user_agent = fields_find(&fields.list, "User-Agent"),
    };
    opening_begin(session->proxy, &request, client, early);
    credentials_wipe(&credentials);
    buffer_free(&hops);
}
