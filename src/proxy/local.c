#include "http/own_response.h"
#include "proxy/exchange.h"
#include "report/page.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char page_fields[] =
    "Content-Security-Policy: default-src 'none'; script-src 'unsafe-inline'; "
    "style-src 'unsafe-inline'; connect-src 'self'; img-src data:\r\n";

struct page_errand {
    struct errand errand;
    const struct page *page;
    struct buffer body;
    bool is_rendered;
};

static struct chore_queue rendering = CHORE_QUEUE_INITIALIZER;

static void answer(struct exchange *exchange, unsigned status, const char *fields,
                   const char *content_type, struct buffer *body)
{
    const char *method = request_head(exchange->request)->method;
    exchange_answer(exchange, own_response(method, status, fields, content_type, buffer_size(body)),
                    body);
}

static void answer_text(struct exchange *exchange, unsigned status, const char *fields,
                        const char *text)
{
    struct buffer body = {0};
    buffer_append_text(&body, text);
    answer(exchange, status, fields, PLAIN_TEXT, &body);
}

static void render(struct chore *chore)
{
    struct page_errand *job = CONTAINER_OF(chore, struct page_errand, errand.chore);
    job->is_rendered = page_render(job->page, job->errand.proxy->admission, &job->body);
}

static void send_page(struct errand *errand)
{
    struct page_errand *job = CONTAINER_OF(errand, struct page_errand, errand);
    if (errand->exchange && job->is_rendered)
        answer(errand->exchange, 200, page_fields, job->page->content_type, &job->body);
    else if (errand->exchange)
        exchange_fail(errand->exchange, &fault_no_memory);
    buffer_free(&job->body);
}

/* Under any other name, the asker may be a web page whose DNS has been pointed at this machine. */
static bool names_this_machine(const struct request *request)
{
    struct request_fields fields;
    request_get_fields(request, &fields);
    const struct field *field = fields_find(&fields.list, "Host");
    struct authority host;
    if (!field)
        return true;
    if (authority_parse(field->value, field->value_length, &host))
        return false;
    char own_name[HOST_NAME_MAX + 1] = {0};
    gethostname(own_name, HOST_NAME_MAX);
    return host.is_address || authority_is_loopback(&host) || strcasecmp(host.name, own_name) == 0;
}

static void start_rendering(struct exchange *exchange, const struct page *page)
{
    struct page_errand *job = calloc(1, sizeof *job);
    if (job)
        job->page = page;
    if (job && errand_start(&job->errand, exchange, &rendering, render, send_page))
        return;
    free(job);
    exchange_fail(exchange, &fault_no_memory);
}

void local_serve_page(struct exchange *exchange)
{
    static const struct fault foreign = {
        OUTCOME_DENIED, "this is a proxy: send it whole URLs, or ask for its own pages by its "
                        "address, as localhost or by this machine's name"};
    const struct request_head *head = request_head(exchange->request);
    if (!names_this_machine(exchange->request)) {
        exchange_fail(exchange, &foreign);
        return;
    }

    exchange->is_reported = false;
    const struct page *page = page_find(head->target.path, strcspn(head->target.path, "?"));
    if (strcmp(head->target.path, "*") == 0)
        answer_text(exchange, 200, "", "");
    else if (!page)
        answer_text(exchange, 404, "", "headgate: the pages are /, /status and /metrics\n");
    else if (strcmp(head->method, "GET") != 0 && strcmp(head->method, "HEAD") != 0)
        answer_text(exchange, 405, "Allow: GET, HEAD\r\n", "headgate: the pages are read-only\n");
    else
        start_rendering(exchange, page);
}

/* Max-Forwards has made the proxy the final recipient (RFC 9110, 7.6.2 and 9.3.8). */
void local_answer_last_hop(struct exchange *exchange)
{
    const struct request_head *head = request_head(exchange->request);
    if (strcmp(head->method, "TRACE") != 0) {
        answer_text(exchange, 200, "", "");
        return;
    }

    struct request_fields fields;
    request_get_fields(exchange->request, &fields);
    fields_drop(&fields.list, "Authorization");
    fields_drop(&fields.list, "Proxy-Authorization");
    fields_drop(&fields.list, "Cookie");
    SCOPED(buffer_free) struct buffer echo = {0};
    if (buffer_append_text(&echo, "TRACE ") &&
        request_write_target(head, !head->target.secure, &echo) &&
        buffer_printf(&echo, " HTTP/1.%d\r\n", !head->is_http_1_0) &&
        fields_write(&fields.list, &echo) && buffer_append_text(&echo, "\r\n"))
        answer(exchange, 200, "", "message/http", &echo);
    else
        exchange_fail(exchange, &fault_no_memory);
}
