#include "upstream/transfer_private.h"

#include <stdlib.h>
#include <string.h>
#include <utlist.h>

enum {
    MOST_SPARE = 64
};

static void destroy(struct transfer *transfer)
{
    attempt_destroy(&transfer->attempt);
    buffer_free(&transfer->heads.text);
    buffer_free(&transfer->target);
    field_list_free(&transfer->fields);
    free(transfer);
}

/* Setting up a handle costs as much as a request, so finished ones are kept. */
void transfer_cancel(struct transfer *transfer)
{
    struct upstream *upstream = transfer->attempt.upstream;
    if (transfer->prev)
        DL_DELETE(upstream->orphans, transfer);
    transfer->now.owner = NULL;
    attempt_stop(&transfer->attempt);
    loop_cancel(upstream->loop, &transfer->unpause);
    ev_timer_stop(upstream->loop->ev, &transfer->idle_timer);
    buffer_free(&transfer->now.upload);
    curl_slist_free_all(transfer->now.trailers);

    if (transfer->now.is_spent || transfer->attempt.generation != upstream->generation ||
        upstream->spare_count == MOST_SPARE) {
        destroy(transfer);
        return;
    }
    DL_PREPEND(upstream->spare, transfer);
    upstream->spare_count++;
}

void transfer_release(struct transfer *transfer)
{
    if (transfer->now.is_private || !transfer->now.upload_ended) {
        transfer_cancel(transfer);
        return;
    }
    transfer->now.owner = NULL;
    DL_APPEND(transfer->attempt.upstream->orphans, transfer);
    transfer_resume(transfer);
}

static struct transfer *take_spare(struct upstream *upstream)
{
    struct transfer *transfer = upstream->spare;
    DL_DELETE(upstream->spare, transfer);
    transfer->prev = NULL;
    upstream->spare_count--;
    return transfer;
}

void transfers_free_spare(struct upstream *upstream)
{
    while (upstream->spare)
        destroy(take_spare(upstream));
}

void transfers_free_orphans(struct upstream *upstream)
{
    struct transfer *transfer = NULL;
    struct transfer *next = NULL;
    DL_FOREACH_SAFE (upstream->orphans, transfer, next)
        transfer_cancel(transfer);
}

void transfer_end(struct transfer *transfer, const struct fault *fault, struct response *trailers)
{
    const struct outgoing_events *events = transfer->now.events;
    void *owner = transfer->now.owner;
    transfer_cancel(transfer);
    if (owner)
        events->on_end(owner, fault, trailers ? &trailers->fields : NULL);
    free(trailers);
}

static bool redial(struct transfer *transfer)
{
    transfer->now.needs_redial = false;
    transfer->now.was_redialled = transfer->now.is_spent = true;
    attempt_stop(&transfer->attempt);
    curl_easy_setopt(transfer->attempt.easy, CURLOPT_FRESH_CONNECT, 1L);
    return attempt_start(&transfer->attempt);
}

static void on_attempt_end(struct attempt *attempt, const struct fault *fault)
{
    /* To libcurl, a head that is cut short is a success. */
    static const struct fault cut_short = {OUTCOME_RESPONSE_INCOMPLETE,
                                           "the origin closed before its response's head ended"};
    struct transfer *transfer = CONTAINER_OF(attempt, struct transfer, attempt);
    const struct buffer *rest = &transfer->heads.text;

    if (transfer->now.is_put_off) {
        attempt_stop(attempt);
        ev_timer_stop(attempt->upstream->loop->ev, &transfer->idle_timer);
    } else if (transfer->now.needs_redial) {
        if (transfer->now.was_redialled || !redial(transfer))
            transfer_end(transfer, &fault_no_memory, NULL);
    } else if (fault && fault->outcome == OUTCOME_NO_MEMORY && transfer->now.was_sent &&
               !transfer->now.has_final_head) {
        /* That is what libcurl 7.88 calls a line of more than 100 KiB. */
        struct fault too_large;
        head_reader_refuse_size(&too_large);
        transfer_end(transfer, &too_large, NULL);
    } else if (fault || !transfer->now.has_final_head) {
        transfer_end(transfer, fault ? fault : &cut_short, NULL);
    } else if (buffer_size(rest) > 0) {
        struct fault bad;
        struct response *trailers =
            response_parse_trailers(buffer_data(rest), buffer_size(rest), &bad);
        transfer_end(transfer, trailers ? NULL : &bad, trailers);
    } else {
        transfer_end(transfer, NULL, NULL);
    }
}

/* Runs each time that libcurl has a connection and is about to send the request on it. */
static int before_sending(void *context, char *peer_address, char *local_address UNUSED,
                          int peer_port, int local_port)
{
    struct transfer *transfer = context;
    struct attempt *attempt = &transfer->attempt;
    struct endpoint peer = {.port = (uint16_t)peer_port};
    attempt->fault.outcome = OUTCOME_OK;
    /* libcurl allows a handle five repeats in its life, not for each request. */
    transfer->now.is_spent |= transfer->now.was_sent;

    if (!address_parse(peer_address, &peer.address))
        return CURL_PREREQFUNC_ABORT;
    struct socket *socket = sockets_vet(attempt->upstream, attempt->easy, &attempt->opened, &peer,
                                        (uint16_t)local_port, !transfer->now.is_private);
    /* When a reused connection dies unanswered, libcurl would repeat any request. */
    if (transfer->now.was_sent && (!transfer->now.is_idempotent || transfer->now.upload_began)) {
        fault_set(&attempt->fault, OUTCOME_CONNECTION_LOST,
                  "the origin closed the connection without answering");
        return CURL_PREREQFUNC_ABORT;
    }
    if (!attempt_may_use(attempt, &peer))
        return CURL_PREREQFUNC_ABORT;
    transfer->now.needs_redial = !socket;
    transfer->now.is_put_off = socket && !transfer->now.events->may_send(transfer->now.owner);
    if (transfer->now.needs_redial || transfer->now.is_put_off)
        return CURL_PREREQFUNC_ABORT;
    /* libcurl writes the head alone, and drops the body if a closing answer comes in between. */
    transfer->now.corked = buffer_size(&transfer->now.upload) > 0 ? socket : NULL;
    if (transfer->now.corked)
        socket_cork(socket);
    transfer->now.was_sent = true;
    return CURL_PREREQFUNC_OK;
}

static bool is_passed_on(struct attempt *attempt, const struct response *response)
{
    if (response->status == 101)
        return fault_set(&attempt->fault, OUTCOME_BAD_RESPONSE,
                         "the origin switched protocols without being asked to");
    if (response->status != 407 || !attempt->has_http_parent || attempt->route.secure)
        return true;
    attempt_parent_refused(attempt, response->status);
    return false;
}

static bool read_header_line(struct transfer *transfer, const char *line, size_t size)
{
    struct transfer_state *now = &transfer->now;
    struct fault *fault = &transfer->attempt.fault;
    if (!head_reader_add(&transfer->heads, line, size, fault))
        return false;
    if (buffer_size(&transfer->heads.text) > LARGEST_HEAD)
        return head_reader_refuse_size(fault);
    if (size > strlen("\r\n") || now->has_final_head)
        return true;

    struct response *response = NULL;
    if (!head_reader_next(&transfer->heads, &response, fault) || !response)
        return fault->outcome == OUTCOME_OK;
    if (!is_passed_on(&transfer->attempt, response)) {
        free(response);
        return false;
    }
    now->last_moved = loop_now(transfer->attempt.upstream->loop);
    now->has_final_head = response->status >= 200;
    return now->events->on_head(now->owner, response, fault);
}

static size_t on_header_line(char *line, size_t one UNUSED, size_t size, void *context)
{
    return read_header_line(context, line, size) ? size : CURL_WRITEFUNC_ERROR;
}

/* libcurl's own low-speed limits do not cover a paused transfer. */
static void on_idle_timer(struct ev_loop *ev UNUSED, ev_timer *timer, int events UNUSED)
{
    struct transfer *transfer = CONTAINER_OF(timer, struct transfer, idle_timer);
    struct upstream *upstream = transfer->attempt.upstream;
    nanos limit = upstream->config->timeouts.idle;
    nanos left = transfer->now.last_moved + limit - clock_now();
    if (left > 0) {
        loop_set_timer(upstream->loop, timer, left);
        return;
    }
    struct fault fault;
    fault_set_idle(&fault, limit);
    transfer_end(transfer, &fault, NULL);
}

static struct transfer *create(struct upstream *upstream)
{
    struct transfer *transfer = calloc(1, sizeof *transfer);
    if (!transfer || !attempt_init(&transfer->attempt, upstream, true, on_attempt_end)) {
        free(transfer);
        return NULL;
    }
    transfer_set_up_flow(transfer);
    ev_timer_init(&transfer->idle_timer, on_idle_timer, 0, 0);

    CURL *easy = transfer->attempt.easy;
    curl_easy_setopt(easy, CURLOPT_PREREQFUNCTION, before_sending);
    curl_easy_setopt(easy, CURLOPT_PREREQDATA, transfer);
    curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, on_header_line);
    curl_easy_setopt(easy, CURLOPT_HEADERDATA, transfer);
    return transfer;
}

static bool set_request(struct transfer *transfer, const struct outgoing *outgoing)
{
    const struct request_head *head = outgoing->head;
    CURL *easy = transfer->attempt.easy;

    sockets_apply_pool_limit(transfer->attempt.upstream, easy, !outgoing->pool);
    curl_easy_setopt(easy, CURLOPT_HTTPGET, 1L);
    if (transfer->heads.answers_head) {
        curl_easy_setopt(easy, CURLOPT_NOBODY, 1L);
    } else if (head->framing != FRAMING_NONE) {
        curl_easy_setopt(easy, CURLOPT_UPLOAD, 1L);
        curl_easy_setopt(easy, CURLOPT_INFILESIZE_LARGE,
                         head->framing == FRAMING_SIZED ? (curl_off_t)head->length : -1);
    }

    /* Given as part of the URL, the path would be normalised. */
    struct buffer *target = &transfer->target;
    bool absolute = transfer->attempt.has_http_parent && !outgoing->route->secure;
    buffer_drop(target, buffer_size(target));
    struct curl_slist *fields = field_list_fill(&transfer->fields, outgoing->fields);
    return fields && request_write_target(head, absolute, target) && buffer_append(target, "", 1) &&
           curl_easy_setopt(easy, CURLOPT_REQUEST_TARGET, buffer_data(target)) == CURLE_OK &&
           curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, head->method) == CURLE_OK &&
           curl_easy_setopt(easy, CURLOPT_HTTPHEADER, fields) == CURLE_OK &&
           (!outgoing->pool ||
            curl_easy_setopt(easy, CURLOPT_SHARE, (CURLSH *)outgoing->pool) == CURLE_OK);
}

bool transfer_restart(struct transfer *transfer)
{
    struct upstream *upstream = transfer->attempt.upstream;
    transfer->now.is_put_off = false;
    transfer->now.last_moved = loop_now(upstream->loop);
    if (!attempt_start(&transfer->attempt))
        return false;
    loop_set_timer(upstream->loop, &transfer->idle_timer, upstream->config->timeouts.idle);
    return true;
}

struct transfer *transfer_start(struct upstream *upstream, const struct outgoing *outgoing)
{
    struct transfer *transfer = upstream->spare ? take_spare(upstream) : create(upstream);
    if (!transfer)
        return NULL;
    transfer->now = (struct transfer_state){
        .events = outgoing->events,
        .owner = outgoing->owner,
        .is_idempotent = method_is_idempotent(outgoing->head->method),
        .is_private = outgoing->pool != NULL,
        /* After a chunked upload, a handle of libcurl 7.88 would write outside its buffer. */
        .is_spent = outgoing->pool || outgoing->head->framing == FRAMING_CHUNKED,
        .upload_ended = outgoing->head->framing == FRAMING_NONE,
    };
    transfer->heads.answers_head = strcmp(outgoing->head->method, "HEAD") == 0;
    buffer_drop(&transfer->heads.text, buffer_size(&transfer->heads.text));

    if (!attempt_aim(&transfer->attempt, outgoing->route, outgoing->via) ||
        !set_request(transfer, outgoing) || !transfer_restart(transfer)) {
        destroy(transfer);
        return NULL;
    }
    return transfer;
}

struct private_pool *private_pool_new(void)
{
    CURLSH *share = curl_share_init();
    if (share && curl_share_setopt(share, CURLSHOPT_SHARE, CURL_LOCK_DATA_CONNECT) != CURLSHE_OK) {
        curl_share_cleanup(share);
        return NULL;
    }
    return share;
}

void private_pool_free(struct private_pool *pool)
{
    curl_share_cleanup(pool);
}
