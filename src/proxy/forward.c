#include "proxy/connect.h"
#include "proxy/exchange.h"
#include "proxy/identity.h"
#include "proxy/kept_body.h"
#include "proxy/limit_fields.h"
#include "proxy/via.h"
#include "upstream/transfer.h"

#include <stdlib.h>
#include <string.h>

enum {
    LONGEST_SKIPPED_BODY = 64 * 1024
};

bool forward_upload(void *owner, const char *data, size_t size)
{
    struct exchange *exchange = owner;
    if (!exchange->transfer && !exchange->body)
        return true;
    exchange->bytes_up += size;
    return exchange->body ? kept_body_add(exchange->body, data, size)
                          : transfer_send(exchange->transfer, data, size);
}

void forward_upload_end(void *owner, const struct fields *trailers)
{
    struct exchange *exchange = owner;
    if (exchange->body)
        kept_body_end(exchange->body, trailers);
    else if (exchange->transfer)
        transfer_end_upload(exchange->transfer, trailers);
}

void forward_resume(void *owner)
{
    struct exchange *exchange = owner;
    if (exchange->transfer)
        transfer_resume(exchange->transfer);
}

/* Inside a tunnel, both ends believe that they speak to each other. */
static const char *own_hop(const struct exchange *exchange, bool is_http_1_0)
{
    return exchange->session->is_inspected ? NULL : via_entry(is_http_1_0);
}

static bool may_send(void *owner)
{
    struct exchange *exchange = owner;
    bool is_confirmed = ticket_confirm(&exchange->ticket);
    ticket_sent(&exchange->ticket);
    return is_confirmed;
}

static bool may_retry(const struct exchange *exchange)
{
    return exchange->retries < exchange->ticket.call.retries &&
           (exchange->body ? kept_body_is_whole(exchange->body)
                           : request_head(exchange->request)->framing == FRAMING_NONE);
}

/* Reading a refusal to its end keeps its connection, but is worth no wait without a limit. */
static bool skip_refusal(const struct exchange *exchange, struct response *response,
                         struct fault *fault)
{
    bool is_short = response->framing == FRAMING_NONE ||
                    (response->has_length && response->length <= LONGEST_SKIPPED_BODY);
    free(response);
    bool is_sent = !exchange->body || kept_body_is_sent(exchange->body);
    /* From now on, or more of it could come and push out what the retry needs. */
    if (exchange->body)
        kept_body_send(exchange->body, NULL);
    return (is_short && is_sent) ||
           fault_set(fault, OUTCOME_CANCELLED, "the request will be sent again");
}

/* A client could not do so itself: its connection closes, or it has had the proxy's 100. */
static bool may_repeat_without_expectation(const struct exchange *exchange)
{
    const struct request_head *head = request_head(exchange->request);
    return head->expects_continue && exchange->expectation == EXPECTATION_PASSED_ON &&
           (exchange->body ? kept_body_is_whole(exchange->body)
                           : head->framing != FRAMING_CHUNKED && exchange->bytes_up == 0);
}

static bool on_head(void *owner, struct response *response, struct fault *fault)
{
    struct exchange *exchange = owner;
    if (response->status == 417 && may_repeat_without_expectation(exchange)) {
        exchange->expectation = EXPECTATION_FAILED;
        free(response);
        return fault_set(fault, OUTCOME_CANCELLED, "the request will be sent again");
    }
    if (response->status >= 200 || response->status == 101) {
        struct answer answer;
        limit_fields_read(response, 0, &answer);
        exchange->will_retry = ticket_answered(&exchange->ticket, &answer) && may_retry(exchange);
        if (exchange->will_retry)
            return skip_refusal(exchange, response, fault);
        if (request_head(exchange->request)->size + response->size > LARGEST_HEAD_PAIR) {
            free(response);
            return fault_set(fault, OUTCOME_RESPONSE_TOO_LARGE,
                             "the heads of the request and the response are larger than %d KiB "
                             "together",
                             LARGEST_HEAD_PAIR / 1024);
        }
        exchange->status = response->status;
        silence_watch(&exchange->silence, &exchange->ticket, response);
    }
    response_forward(response, own_hop(exchange, response->is_http_1_0));
    request_respond(exchange->request, response);
    return true;
}

static bool on_body(void *owner, const char *data, size_t size)
{
    struct exchange *exchange = owner;
    if (exchange->will_retry)
        return true;
    bool had_room = request_write(exchange->request, data, size);
    silence_break(&exchange->silence, had_room);
    exchange->bytes_down += had_room ? size : 0;
    return had_room;
}

static void on_room(void *owner)
{
    struct exchange *exchange = owner;
    if (exchange->body)
        kept_body_resume(exchange->body);
    else
        request_read_body(exchange->request);
}

static void send_request(void *owner, const struct fault *fault);

static void on_end(void *owner, const struct fault *fault, const struct fields *trailers)
{
    struct exchange *exchange = owner;
    exchange->transfer = NULL;
    if (exchange->expectation == EXPECTATION_FAILED) {
        exchange->expectation = EXPECTATION_LEFT_OUT;
        send_request(exchange, NULL);
    } else if (exchange->will_retry) {
        exchange->will_retry = false;
        ticket_retry(&exchange->ticket, ++exchange->retries);
    } else if (fault) {
        exchange_fail(exchange, fault);
    } else {
        exchange_stop(exchange, OUTCOME_OK);
        request_finish(exchange->request, trailers);
    }
}

static void on_switch(void *owner, struct stream *origin, struct buffer *pending)
{
    struct exchange *exchange = owner;
    exchange->transfer = NULL;
    ticket_finish(&exchange->ticket, OUTCOME_OK);
    exchange->switched = malloc(sizeof *exchange->switched);
    if (exchange->switched) {
        *exchange->switched = (struct switched){*origin, *pending};
        return;
    }
    stream_close(origin);
    buffer_free(pending);
    request_drop(exchange->request);
}

void forward_join(struct exchange *exchange, struct stream *client, struct buffer *early)
{
    struct switched *switched = exchange->switched;
    exchange->switched = NULL;
    tunnel_join(exchange->session->proxy, client, early, &switched->origin, &switched->pending);
    free(switched);
}

/* These schemes log in the connection, not the request: it must never serve another client. */
static bool logs_in_connection(const struct fields *fields)
{
    for (size_t i = 0; i < fields->count; i++) {
        const struct field *field = &fields->at[i];
        if (!field_is(field, "Authorization"))
            continue;
        const char *space = memchr(field->value, ' ', field->value_length);
        size_t length = space ? (size_t)(space - field->value) : field->value_length;
        if (text_is(field->value, length, "NTLM") || text_is(field->value, length, "Negotiate") ||
            text_is(field->value, length, "Kerberos"))
            return true;
    }
    return false;
}

static bool choose_pool(struct session *session, const struct fields *fields)
{
    if (session->pool || !logs_in_connection(fields))
        return true;
    session->pool = private_pool_new();
    return session->pool != NULL;
}

/* False for lack of memory. */
static bool place_order(struct exchange *exchange)
{
    static const struct outgoing_events events = {may_send, on_head, on_body,
                                                  on_room,  on_end,  on_switch};
    struct session *session = exchange->session;
    const struct request_head *head = request_head(exchange->request);

    struct request_fields fields;
    request_get_fields(exchange->request, &fields);
    SCOPED(buffer_free) struct buffer hops = {0};
    const char *via = via_chain(&fields.list, head->is_http_1_0, &hops);
    request_fields_forward(&fields, head, own_hop(exchange, head->is_http_1_0));
    if (exchange->expectation == EXPECTATION_LEFT_OUT)
        fields_drop(&fields.list, "Expect");
    if (choose_pool(session, &fields.list)) {
        struct route route = session->is_inspected
                                 ? session->inspected->route
                                 : caller_route(&session->caller, exchange_target(exchange), false);
        route.secure |= head->target.secure;
        struct stream spare = session_take_spare(session);
        const struct outgoing outgoing = {&route,        head,    &fields.list, via,
                                          session->pool, &events, exchange,     &spare};
        exchange->transfer = transfer_start(session->proxy->upstream, &outgoing);
        stream_close(&spare);
    }
    return exchange->transfer != NULL;
}

static void send_request(void *owner, const struct fault *fault)
{
    struct exchange *exchange = owner;
    /* First, so that what has come of the body can leave with the head. */
    if (!exchange->body)
        request_read_body(exchange->request);
    if (fault || !place_order(exchange))
        exchange_fail(exchange, fault ?: &fault_no_memory);
    else if (exchange->body)
        kept_body_send(exchange->body, exchange->transfer);
}

static void start_first_attempt(struct exchange *exchange, bool has_waited)
{
    const struct request_head *head = request_head(exchange->request);
    bool is_sized = head->framing == FRAMING_SIZED;
    bool has_body = head->framing != FRAMING_NONE;
    bool keeps = has_body && exchange->ticket.call.retries &&
                 (!is_sized || head->length <= LARGEST_RETRIED_BODY);
    bool gathers = has_body && has_waited && (!is_sized || head->length > LARGEST_UNBLOCKED_BODY);
    if (keeps || gathers)
        exchange->body = kept_body_new(exchange->session->proxy->loop, exchange->request, keeps,
                                       send_request, exchange);
    if (gathers && exchange->body)
        kept_body_gather(exchange->body);
    else
        send_request(exchange, (keeps || gathers) && !exchange->body ? &fault_no_memory : NULL);
}

/* A transfer may be left from before a lease lapsed, and has some of the body by then. */
static void on_start(struct ticket *ticket)
{
    struct exchange *exchange = CONTAINER_OF(ticket, struct exchange, ticket);

    if (exchange->transfer) {
        if (!transfer_restart(exchange->transfer))
            exchange_fail(exchange, &fault_no_memory);
    } else if (exchange->body) {
        send_request(exchange, NULL);
    } else {
        start_first_attempt(exchange, true);
    }
}

static void on_abort(struct ticket *ticket, const struct fault *fault)
{
    exchange_fail(CONTAINER_OF(ticket, struct exchange, ticket), fault);
}

const struct ticket_events forward_ticket_events = {on_start, on_abort};

void forward_begin(struct exchange *exchange)
{
    char host[AUTHORITY_TEXT_SIZE];
    struct fault fault;
    struct request_fields fields;
    request_get_fields(exchange->request, &fields);
    identity_read(request_head(exchange->request), &fields.list,
                  authority_host(exchange_target(exchange), host), &exchange->ticket.call.ask);
    switch (ticket_submit(&exchange->ticket, CALL_REQUEST, host, &fault)) {
    case TICKET_RUNS:
        start_first_attempt(exchange, false);
        break;
    case TICKET_REFUSED:
        exchange_fail(exchange, &fault);
        break;
    case TICKET_WAITS:
        break;
    }
}
