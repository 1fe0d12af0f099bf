#include "base/descriptors.h"
#include "config/access.h"
#include "proxy/credentials.h"
#include "proxy/exchange.h"
#include "proxy/kept_body.h"
#include "proxy/opening.h"
#include "proxy/via.h"

#include <stdlib.h>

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

static void route_request(struct exchange *exchange)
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
        route_request(exchange);
}

static void receive_plain(struct exchange *exchange)
{
    static const struct fault loop = {
        OUTCOME_LOOP, "the request has been through this proxy before; check upstream.proxy"};
    struct request_fields fields;
    request_get_fields(exchange->request, &fields);
    if (via_shows_loop(&fields.list))
        exchange_fail(exchange, &loop);
    else if (exchange->session->proxy->config->access.password_file)
        password_check(exchange, &fields.list, route_request);
    else
        route_request(exchange);
}

static void receive(struct exchange *exchange)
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

static void open_tunnel(struct exchange *exchange, struct stream *client, struct buffer *early)
{
    struct session *session = exchange->session;
    exchange->is_reported = false;
    struct request_fields fields;
    request_get_fields(exchange->request, &fields);
    SCOPED(buffer_free) struct buffer hops = {0};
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
}

static void on_request(void *caller, struct request *request, const struct fault *fault)
{
    struct session *session = caller;
    struct proxy *proxy = session->proxy;
    struct exchange *exchange = malloc(sizeof *exchange);
    if (!exchange)
        return;

    session_refresh(session);
    *exchange = (struct exchange){.session = session, .request = request, .is_reported = true};
    ticket_init(&exchange->ticket, proxy, &session->caller, request_head(request)->method,
                &forward_ticket_events);
    request_set_owner(request, exchange);
    if (fault)
        exchange_fail(exchange, fault);
    else
        receive(exchange);
}

static void on_takeover(void *owner, struct stream *client, struct buffer *early)
{
    struct exchange *exchange = owner;
    if (exchange->switched)
        forward_join(exchange, client, early);
    else
        open_tunnel(exchange, client, early);
}

static void on_fault(void *owner, const struct fault *fault)
{
    exchange_fail(owner, fault);
}

static void on_end(void *owner, bool delivered)
{
    struct exchange *exchange = owner;
    if (exchange->errand)
        errand_abandon(exchange->errand);
    /* An origin may answer before it has read the whole body, and still want it. */
    if (delivered && exchange->transfer) {
        if (exchange->body)
            kept_body_flush(exchange->body);
        transfer_release(exchange->transfer);
        exchange->transfer = NULL;
    }
    if (!delivered && exchange->outcome == OUTCOME_OK)
        exchange->outcome = OUTCOME_CLIENT_LEFT;
    exchange_stop(exchange, exchange->outcome);
    if (exchange->is_reported)
        exchange_report(exchange);
    free(exchange);
}

static void on_close(void *caller)
{
    session_close(caller);
}

const struct inbound_events exchange_events = {
    .on_request = on_request,
    .on_upload = forward_upload,
    .on_upload_end = forward_upload_end,
    .on_room = forward_resume,
    .on_takeover = on_takeover,
    .on_fault = on_fault,
    .on_end = on_end,
    .on_close = on_close,
};
