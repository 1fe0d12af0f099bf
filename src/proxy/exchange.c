#include "proxy/exchange.h"

#include "http/own_response.h"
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

void exchange_stop(struct exchange *exchange, enum outcome outcome)
{
    if (exchange->transfer)
        transfer_cancel(exchange->transfer);
    if (exchange->switched) {
        stream_close(&exchange->switched->origin);
        buffer_free(&exchange->switched->pending);
        free(exchange->switched);
    }
    if (exchange->body)
        kept_body_free(exchange->body);
    silence_stop(&exchange->silence);
    exchange->body = NULL;
    exchange->transfer = NULL;
    exchange->switched = NULL;
    ticket_finish(&exchange->ticket, outcome);
}

void exchange_fail(struct exchange *exchange, const struct fault *fault)
{
    char host[AUTHORITY_TEXT_SIZE];
    exchange_stop(exchange, fault->outcome);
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

void exchange_report(const struct exchange *exchange)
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

static void end_errand(struct task *task)
{
    struct errand *errand = CONTAINER_OF(task, struct errand, chore.done);
    if (errand->exchange)
        errand->exchange->errand = NULL;
    errand->finish(errand);
    proxy_release(errand->proxy);
    free(errand);
}

bool errand_start(struct errand *errand, struct exchange *exchange, struct chore_queue *queue,
                  void (*work)(struct chore *), void (*finish)(struct errand *))
{
    struct proxy *proxy = exchange->session->proxy;
    *errand = (struct errand){
        .chore = {.work = work, .done.run = end_errand, .loop = proxy->loop},
        .proxy = proxy,
        .exchange = exchange,
        .finish = finish,
    };
    if (!chore_submit(queue, &errand->chore))
        return false;
    exchange->errand = errand;
    proxy_hold(proxy);
    return true;
}

void errand_abandon(struct errand *errand)
{
    errand->exchange = NULL;
    errand->chore.is_cancelled = true;
}
