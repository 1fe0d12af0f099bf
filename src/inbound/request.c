#include "inbound/private.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    POOL_BYTES_PER_VALUE = 64
};

void request_set_owner(struct request *request, void *owner)
{
    request->owner = owner;
}

const struct request_head *request_head(const struct request *request)
{
    return &request->head;
}

static enum MHD_Result add_field(void *context, enum MHD_ValueKind kind UNUSED, const char *name,
                                 size_t name_length, const char *value, size_t value_length)
{
    struct fields *fields = context;
    if (fields->count == MOST_FIELDS)
        return MHD_NO;
    struct field *field = &fields->at[fields->count++];
    *field = (struct field){name, value ? value : "", name_length, value_length};
    field_trim(field);
    return MHD_YES;
}

/* False if there are too many. */
static bool collect(const struct request *request, enum MHD_ValueKind kind,
                    struct request_fields *fields)
{
    fields->list = (struct fields){fields->storage, 0};
    return MHD_get_connection_values_n(request->client->connection, kind, add_field,
                                       &fields->list) <= MOST_FIELDS;
}

void request_get_fields(const struct request *request, struct request_fields *fields)
{
    collect(request, MHD_HEADER_KIND, fields);
}

/* The only place where libmicrohttpd shows the target as it was sent. */
void *request_on_target(void *context UNUSED, const char *target, struct MHD_Connection *connection)
{
    struct client *client =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    size_t size = target ? strlen(target) + 1 : 1;
    struct request *request = calloc(1, sizeof *request + size);
    if (!request)
        return NULL;
    request->client = client;
    request->flush.run = direct_flush;
    request->stand_in_peer = -1;
    client->request = request;
    shard_rouse(client);
    if (client->tls && !client->has_asked)
        tls_note_use(client->tls);
    client->has_asked = true;
    if (client->stage != CLIENT_AWAITS_HEAD)
        client_enter(client, CLIENT_AWAITS_HEAD);
    if (!target)
        return request;
    memcpy(request->target, target, size);

    /* It is about to index each argument of the query in its pool, and hangs when that is full.
     * The text is in that same pool, so the query can be cut off. */
    char *query = strchr(target, '?');
    if (query && query[1])
        query[1] = '\0';
    return request;
}

static bool is_filler(const char *from, const char *to, const char *head_end)
{
    if (from > to || to > head_end)
        return false;
    for (; from < to; from++)
        if (*from != '\0' && !is_blank(*from))
            return false;
    return true;
}

/*
 * Before 1.0, libmicrohttpd joins a folded line to the field's name, cuts a value or a target at a
 * NUL, and ends the head at a line that starts with one. It parses in place, so all of these show
 * as bytes of the head that are in none of the parts that it reports.
 */
static bool parts_cover_head(const struct request *request, const char *url, const char *version,
                             const struct fields *fields)
{
    if (MHD_get_version()[0] != '0')
        return true;
    const char *end = request->head.method + request->head.size;
    if (!url || !is_filler(url + strlen(request->target), version, end))
        return false;
    const char *covered = version + strlen(version);
    for (size_t i = 0; i < fields->count; i++) {
        const struct field *field = &fields->at[i];
        if (!is_filler(covered, field->name, end) ||
            !is_filler(field->name + field->name_length, field->value, end))
            return false;
        covered = field->value + field->value_length;
    }
    return is_filler(covered, end, end);
}

static size_t pool_used(const struct request *request, const struct fields *fields)
{
    const struct field *cookie = fields_find(fields, "Cookie");
    int cookies = 0;
    if (cookie)
        cookies =
            MHD_get_connection_values_n(request->client->connection, MHD_COOKIE_KIND, NULL, NULL);
    return request->head.size + (cookie ? cookie->value_length : 0) +
           (fields->count + (size_t)cookies) * POOL_BYTES_PER_VALUE;
}

/* 0.9.75 keeps white space after a value. It then takes chunks for a body that never ends. */
static bool will_decode_chunks(struct MHD_Connection *connection)
{
    const char *coding =
        MHD_lookup_connection_value(connection, MHD_HEADER_KIND, MHD_HTTP_HEADER_TRANSFER_ENCODING);
    return coding && strcasecmp(coding, "chunked") == 0;
}

/* libmicrohttpd's 100 Continue could come after an early response, so reply_continue sends it.
 * The field is in its pool, has been noted in the head and is not forwarded. */
static void hide_expectation(const struct fields *fields)
{
    const struct field *expect = fields_find(fields, "Expect");
    if (expect && text_is(expect->value, expect->value_length, "100-continue"))
        *(char *)expect->value = '-';
}

static bool read_head(struct request *request, const char *url, const char *method,
                      const char *version, struct fault *fault)
{
    struct client *client = request->client;
    struct request_head *head = &request->head;
    head->method = method;
    head->is_http_1_0 = strcmp(version, MHD_HTTP_VERSION_1_0) == 0;
    head->size =
        MHD_get_connection_info(client->connection, MHD_CONNECTION_INFO_REQUEST_HEADER_SIZE)
            ->header_size;

    struct request_fields fields;
    if (!collect(request, MHD_HEADER_KIND, &fields))
        return fault_set(fault, OUTCOME_HEAD_TOO_LARGE, "the request has more than %d fields",
                         MOST_FIELDS);
    if (!parts_cover_head(request, url, version, &fields.list))
        return fault_set(fault, OUTCOME_BAD_REQUEST,
                         "the request's head has a folded line, a nameless field or a NUL");
    if (!request_head_read(head, request->target, &fields.list, fault))
        return false;
    if (head->framing == FRAMING_CHUNKED && !will_decode_chunks(client->connection))
        return fault_set(fault, OUTCOME_BAD_REQUEST, "Transfer-Encoding ends in white space");

    hide_expectation(&fields.list);
    request->pool_used = pool_used(request, &fields.list);
    client->bytes_parsed += head->size + head->length;
    client->is_uncounted |= head->framing == FRAMING_CHUNKED;
    return true;
}

static void announce(struct request *request, const struct fault *fault)
{
    struct client *client = request->client;
    request->is_announced = true;
    client->inbound->events->on_request(client->caller, request, fault);
}

static void end_upload(struct request *request)
{
    static const struct fault bad_trailer = {OUTCOME_BAD_REQUEST,
                                             "the request's trailer is malformed or too long"};
    const struct inbound_events *events = request->client->inbound->events;
    struct request_fields trailers;
    bool is_valid = collect(request, MHD_FOOTER_KIND, &trailers);
    for (size_t i = 0; i < trailers.list.count; i++)
        is_valid &= field_is_valid(&trailers.list.at[i]);
    request->is_valid = is_valid;
    if (!is_valid) {
        events->on_fault(request->owner, &bad_trailer);
        return;
    }
    fields_drop_from_trailer(&trailers.list);
    events->on_upload_end(request->owner, &trailers.list);
}

static enum MHD_Result suspend(struct request *request)
{
    if (!request->owner || request->client->stage == CLIENT_CLOSES)
        return MHD_NO;
    client_suspend(request->client);
    return MHD_YES;
}

/* Returning unsuspended from here lets libmicrohttpd read the body. */
static enum MHD_Result before_body(struct request *request)
{
    if (!request->wants_body || request->end != REPLY_GOES_ON)
        return suspend(request);
    request->upload = UPLOAD_FLOWS;
    return MHD_YES;
}

/* Chunks that are already in its buffer still come after a suspension, so all are taken. */
static enum MHD_Result during_body(struct request *request, const char *data, size_t *size)
{
    request->wants_body = request->client->inbound->events->on_upload(request->owner, data, *size);
    *size = 0;
    return request->wants_body ? MHD_YES : suspend(request);
}

static enum MHD_Result after_body(struct request *request)
{
    if (request->upload != UPLOAD_DONE) {
        request->upload = UPLOAD_DONE;
        if (request->is_announced)
            end_upload(request);
        else
            announce(request, NULL);
    }
    if (request->wants_socket)
        return takeover_connect(request);
    if (!request->owner)
        return MHD_NO;
    if (!request->response || request->is_direct || buffer_size(&request->direct) > 0) {
        shard_lull(request->client);
        return MHD_YES;
    }
    return request->response->status == 101 ? takeover_switch(request) : reply_queue(request);
}

/*
 * libmicrohttpd calls once after the head, once for each piece of the body and once after it. The
 * first and the last are repeated whenever the connection is resumed.
 */
enum MHD_Result request_on_step(void *context UNUSED, struct MHD_Connection *connection UNUSED,
                                const char *url, const char *method, const char *version,
                                const char *upload, size_t *upload_size, void **slot)
{
    struct request *request = *slot;
    if (!request || request->client->stage >= CLIENT_PARKED)
        return request && request->client->is_suspended ? MHD_YES : MHD_NO;
    shard_note_progress(request->client->shard);

    if (!request->is_read) {
        struct fault fault;
        request->is_read = true;
        request->is_valid = read_head(request, url, method, version, &fault);
        /* Whoever sends a CONNECT with its data may well have stopped sending. */
        if (request->client->has_hung_up && request->head.target.form != TARGET_AUTHORITY)
            return MHD_NO;
        client_enter(request->client, CLIENT_BUSY);
        /* A response queued before the last call would close the connection. */
        if (request->is_valid && request->head.framing == FRAMING_NONE) {
            request->upload = UPLOAD_FLOWS;
            return MHD_YES;
        }
        announce(request, request->is_valid ? NULL : &fault);
    }

    if (request->upload == UPLOAD_NOT_BEGUN)
        return before_body(request);
    return *upload_size > 0 ? during_body(request, upload, upload_size) : after_body(request);
}

void request_read_body(struct request *request)
{
    if (request->upload == UPLOAD_NOT_BEGUN && !request->wants_body)
        reply_continue(request);
    request->wants_body = true;
    if (request->upload != UPLOAD_DONE && request->end == REPLY_GOES_ON)
        client_resume(request->client);
}

void request_drop(struct request *request)
{
    socket_reset(request->client->stream.fd);
    client_close(request->client);
}

void request_on_completed(void *context UNUSED, struct MHD_Connection *connection UNUSED,
                          void **slot, enum MHD_RequestTerminationCode code)
{
    struct request *request = *slot;
    if (!request)
        return;
    struct client *client = request->client;
    bool is_whole = code == MHD_REQUEST_TERMINATED_COMPLETED_OK && request->queued;
    if (client->tls)
        tls_send_freely(client->tls);
    if (!is_whole)
        reply_break_off(request);
    else if (!request->stays_open)
        tls_say_goodbye(client->tls);
    else
        shard_lull(client);
    if (request->owner)
        client->inbound->events->on_end(request->owner, is_whole || request->is_delivered);

    loop_cancel(client->inbound->loop, &request->flush);
    if (request->stand_in_peer >= 0)
        close(request->stand_in_peer);
    buffer_free(&request->body);
    buffer_free(&request->direct);
    buffer_free(&request->trailers);
    free(request->response);
    free(request);
    *slot = NULL;
    client->request = NULL;
    if (client->stage != CLIENT_PARKED)
        client_enter(client, CLIENT_RESTS);
}
