#include "proxy/exchange.h"

#include "http/own_response.h"
#include "proxy/errand.h"
#include "proxy/kept_body.h"

#include <stdlib.h>
#include <string.h>

static const char *host_of(const struct exchange *exchange, char host[AUTHORITY_TEXT_SIZE])
{
    return exchange->has_target ? authority_host(exchange_target(exchange), host) : NULL;
}

const struct authority *exchange_target(const struct exchange *exchange)
{
    const struct session *session = exchange->session;
    return session->is_inspected ? &session->inspected->route.target
                                 : &request_head(exchange->request)->target.authority;
}

void exchange_answer(struct exchange *exchange, struct response *response, struct buffer *body)
{
    if (response) {
        exchange->status = response->status;
        request_respond(exchange->request, response);
        request_write(exchange->request, buffer_data(body), buffer_size(body));
        request_finish(exchange->request, NULL);
    } else {
        request_drop(exchange->request);
    }
    buffer_free(body);
}

void exchange_fail(struct exchange *exchange, const struct fault *fault)
{
    char host[AUTHORITY_TEXT_SIZE];
    forward_stop(exchange, fault->outcome);
    if (exchange->outcome != OUTCOME_OK)
        return;
    exchange->outcome = fault->outcome;
    /* Most clients try without credentials first. */
    if (fault->outcome != OUTCOME_UNAUTHORIZED && fault->outcome != OUTCOME_PAGE_UNAUTHORIZED)
        log_fault(host_of(exchange, host), fault);

    if (exchange->status != 0) {
        request_cut_short(exchange->request);
        return;
    }
    struct buffer body = {0};
    exchange_answer(exchange, own_error(request_head(exchange->request)->method, fault, &body),
                    &body);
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
        reception_begin(exchange);
}

static void on_takeover(void *owner, struct stream *client, struct buffer *early)
{
    struct exchange *exchange = owner;
    if (exchange->switched)
        forward_join(exchange, client, early);
    else
        reception_connect(exchange, client, early);
}

static void on_fault(void *owner, const struct fault *fault)
{
    exchange_fail(owner, fault);
}

static void report(const struct exchange *exchange)
{
    char host[AUTHORITY_TEXT_SIZE];
    const struct target *target = &request_head(exchange->request)->target;
    struct call_record record = ticket_record(&exchange->ticket);
    record.host = host_of(exchange, host);
    if (exchange->has_target && target->form != TARGET_AUTHORITY) {
        record.path = target->path;
        record.path_length = strcspn(target->path, "?#");
    }
    record.status = exchange->status;
    record.outcome = exchange->outcome;
    record.bytes_up = exchange->bytes_up;
    record.bytes_down = exchange->bytes_down;
    report_call(&record);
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
    forward_stop(exchange, exchange->outcome);
    if (exchange->is_reported)
        report(exchange);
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
