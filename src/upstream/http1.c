#include "upstream/http1_private.h"

#include <stdlib.h>
#include <string.h>

enum {
    MOST_SPARE = 64,
    /* libcurl allocates one for each upload. The larger takes a whole backlog in one write. */
    SMALL_SEND_SIZE = 64 * KIB,
    LARGE_SEND_SIZE = 2 * UPLOAD_BACKLOG,
};

static void destroy(struct http1_carriage *http1)
{
    attempt_destroy(&http1->attempt);
    buffer_free(&http1->heads.text);
    buffer_free(&http1->target);
    field_list_free(&http1->fields);
    free(http1);
}

/* Setting up a handle costs as much as a request, so finished ones are kept. */
static void stop(void *carriage)
{
    struct http1_carriage *http1 = carriage;
    struct upstream *upstream = http1->attempt.upstream;
    attempt_stop(&http1->attempt);
    loop_cancel(upstream->loop, &http1->unpause);
    http1->now.is_spent |= http1->fold_guard.caught.prev != NULL;
    loop_cancel(upstream->loop, &http1->fold_guard.caught);

    /* In libcurl 8.18 a pause would last into the handle's next request. */
    if (http1->now.is_spent || http1->now.paused ||
        http1->attempt.generation != upstream->config->generation ||
        upstream->spare_count == MOST_SPARE) {
        destroy(http1);
        return;
    }
    http1->next_spare = upstream->spare;
    upstream->spare = http1;
    upstream->spare_count++;
}

static struct http1_carriage *take_spare(struct upstream *upstream)
{
    struct http1_carriage *http1 = upstream->spare;
    upstream->spare = http1->next_spare;
    upstream->spare_count--;
    return http1;
}

void http1_free_spare(struct upstream *upstream)
{
    while (upstream->spare)
        destroy(take_spare(upstream));
}

static bool restart(void *carriage)
{
    struct http1_carriage *http1 = carriage;
    http1->now.holdback = HOLDBACK_NONE;
    return attempt_start(&http1->attempt);
}

static bool redial(struct http1_carriage *http1)
{
    http1->now.was_redialled = http1->now.is_spent = true;
    attempt_stop(&http1->attempt);
    curl_easy_setopt(http1->attempt.easy, CURLOPT_FRESH_CONNECT, 1L);
    return restart(http1);
}

static void on_attempt_end(struct attempt *attempt, const struct fault *fault)
{
    /* To libcurl, a head that is cut short is a success. */
    static const struct fault cut_short = {OUTCOME_RESPONSE_INCOMPLETE,
                                           "the origin closed before its response's head ended"};
    struct http1_carriage *http1 = CONTAINER_OF(attempt, struct http1_carriage, attempt);
    const struct http1_state *now = &http1->now;

    if (now->holdback == HOLDBACK_BY_OWNER) {
        attempt_stop(attempt);
    } else if (now->holdback == HOLDBACK_UNFIT_CONNECTION) {
        if (now->was_redialled || !redial(http1))
            transfer_end(now->transfer, &fault_no_memory, NULL);
    } else if (fault && fault->outcome == OUTCOME_NO_MEMORY && now->stage == HTTP1_SENT) {
        /* That is what libcurl before 8.6 calls a line of more than 100 KiB. */
        struct fault too_large;
        head_reader_refuse_size(&too_large);
        transfer_end(now->transfer, &too_large, NULL);
    } else if (!fault && now->stage < HTTP1_ANSWERED) {
        transfer_end(now->transfer, &cut_short, NULL);
    } else {
        transfer_end(now->transfer, fault, &http1->heads.text);
    }
}

/* Runs each time that libcurl has a connection and is about to send the request on it. */
static int before_sending(void *context, char *peer_address, char *local_address UNUSED,
                          int peer_port, int local_port)
{
    struct http1_carriage *http1 = context;
    struct http1_state *now = &http1->now;
    struct attempt *attempt = &http1->attempt;
    struct ends ends = {.peer.port = (uint16_t)peer_port, .local_port = (uint16_t)local_port};
    bool is_repeat = now->stage != HTTP1_UNSENT;
    attempt->fault.outcome = OUTCOME_OK;
    /* libcurl allows a handle five repeats in its life, not for each request. */
    now->is_spent |= is_repeat;

    if (!address_parse(peer_address, &ends.peer.address))
        return CURL_PREREQFUNC_ABORT;
    bool is_fit = sockets_vet(&attempt->sockets, attempt->easy, &ends);
    /* When a reused connection dies unanswered, libcurl would repeat any request. */
    if (is_repeat && !now->is_repeatable) {
        fault_set(&attempt->fault, OUTCOME_CONNECTION_LOST,
                  "the origin closed the connection without answering");
        return CURL_PREREQFUNC_ABORT;
    }
    if (!attempt_may_use(attempt, &ends.peer))
        return CURL_PREREQFUNC_ABORT;
    if (!is_fit || !transfer_may_send(now->transfer)) {
        now->holdback = is_fit ? HOLDBACK_BY_OWNER : HOLDBACK_UNFIT_CONNECTION;
        return CURL_PREREQFUNC_ABORT;
    }
    /* libcurl writes the head alone, and drops the body if a closing answer comes in between. */
    if (buffer_size(&now->transfer->upload) > 0)
        socket_cork(&attempt->sockets);
    now->stage = HTTP1_SENT;
    return CURL_PREREQFUNC_OK;
}

static bool is_passed_on(struct attempt *attempt, const struct response *response)
{
    if (response->status == 101) {
        attempt->fault = fault_unasked_switch;
        return false;
    }
    if (response->status != 407 || !attempt_asks_parent(attempt))
        return true;
    attempt_parent_refused(attempt, response->status);
    return false;
}

static bool read_header_line(struct http1_carriage *http1, const char *line, size_t size)
{
    struct fault *fault = &http1->attempt.fault;
    if (buffer_size(&http1->heads.text) == 0 && http1->now.stage < HTTP1_ANSWERED)
        fold_guard_arm(http1->attempt.easy);
    if (!head_reader_add(&http1->heads, line, size, fault))
        return false;
    if (buffer_size(&http1->heads.text) > LARGEST_HEAD)
        return head_reader_refuse_size(fault);
    if (size > strlen("\r\n") || http1->now.stage >= HTTP1_ANSWERED)
        return true;

    struct response *response = NULL;
    if (!head_reader_next(&http1->heads, &response, fault) || !response)
        return fault->outcome == OUTCOME_OK;
    if (!is_passed_on(&http1->attempt, response)) {
        free(response);
        return false;
    }
    if (response->status >= 200)
        http1->now.stage = HTTP1_ANSWERED;
    /* libcurl is about to give the upload up, and 8.5 would leave it paused for good. */
    if (response->status >= 300)
        http1_on_upload(http1);
    return transfer_pass_head(http1->now.transfer, response, fault);
}

static size_t on_header_line(char *line, size_t one UNUSED, size_t size, void *context)
{
    return read_header_line(context, line, size) ? size : CURL_WRITEFUNC_ERROR;
}

static void on_stray_fold(struct task *task)
{
    static const struct fault fault = {OUTCOME_BAD_RESPONSE,
                                       "the origin's response has a line that is not a field"};
    struct http1_carriage *http1 = CONTAINER_OF(task, struct http1_carriage, fold_guard.caught);
    http1->now.is_spent = true;
    transfer_end(http1->now.transfer, &fault, NULL);
}

static struct http1_carriage *create(struct upstream *upstream)
{
    struct http1_carriage *http1 = calloc(1, sizeof *http1);
    if (!http1 || !attempt_init(&http1->attempt, upstream, ATTEMPT_REQUEST, on_attempt_end)) {
        free(http1);
        return NULL;
    }
    http1_set_up_flow(http1);

    CURL *easy = http1->attempt.easy;
    http1->fold_guard = (struct fold_guard){upstream->loop, {.run = on_stray_fold}};
    fold_guard_set_up(&http1->fold_guard, easy);
    curl_easy_setopt(easy, CURLOPT_PREREQFUNCTION, before_sending);
    curl_easy_setopt(easy, CURLOPT_PREREQDATA, http1);
    curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, on_header_line);
    curl_easy_setopt(easy, CURLOPT_HEADERDATA, http1);
    return http1;
}

static bool set_request(struct http1_carriage *http1, const struct outgoing *outgoing)
{
    const struct request_head *head = outgoing->head;
    CURL *easy = http1->attempt.easy;

    curl_easy_setopt(easy, CURLOPT_HTTPGET, 1L);
    if (http1->heads.answers_head) {
        curl_easy_setopt(easy, CURLOPT_NOBODY, 1L);
    } else if (head->framing != FRAMING_NONE) {
        bool is_small = head->framing == FRAMING_SIZED && head->length <= SMALL_SEND_SIZE;
        curl_easy_setopt(easy, CURLOPT_UPLOAD_BUFFERSIZE,
                         (long)(is_small ? SMALL_SEND_SIZE : LARGE_SEND_SIZE));
        curl_easy_setopt(easy, CURLOPT_UPLOAD, 1L);
        curl_easy_setopt(easy, CURLOPT_INFILESIZE_LARGE,
                         head->framing == FRAMING_SIZED ? (curl_off_t)head->length : -1);
    }

    /* Given as part of the URL, the path would be normalised. */
    struct buffer *target = &http1->target;
    buffer_drop(target, buffer_size(target));
    struct curl_slist *fields = field_list_fill(&http1->fields, outgoing->fields);
    return fields && request_write_target(head, attempt_asks_parent(&http1->attempt), target) &&
           buffer_append(target, "", 1) &&
           curl_easy_setopt(easy, CURLOPT_REQUEST_TARGET, buffer_data(target)) == CURLE_OK &&
           curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, head->method) == CURLE_OK &&
           curl_easy_setopt(easy, CURLOPT_HTTPHEADER, fields) == CURLE_OK &&
           sockets_choose_pool(&http1->attempt.sockets, easy, outgoing->pool);
}

bool http1_carry(struct transfer *transfer, const struct outgoing *outgoing)
{
    static const struct carrier carrier = {restart, http1_on_upload, http1_resume, stop};
    struct upstream *upstream = transfer->upstream;
    struct http1_carriage *http1 = upstream->spare ? take_spare(upstream) : create(upstream);
    if (!http1)
        return false;
    http1->now = (struct http1_state){
        .transfer = transfer,
        .is_repeatable = method_is_idempotent(outgoing->head->method),
        /* After a chunked upload, a handle of libcurl 7.88 would write outside its buffer. */
        .is_spent = outgoing->pool || outgoing->head->framing == FRAMING_CHUNKED,
    };
    http1->heads.answers_head = strcmp(outgoing->head->method, "HEAD") == 0;
    buffer_drop(&http1->heads.text, buffer_size(&http1->heads.text));

    if (!attempt_aim(&http1->attempt, outgoing->route, outgoing->via) ||
        !set_request(http1, outgoing) || !restart(http1)) {
        destroy(http1);
        return false;
    }
    transfer->carrier = &carrier;
    transfer->carriage = http1;
    return true;
}
