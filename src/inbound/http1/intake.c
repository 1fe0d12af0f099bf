#include "inbound/http1/steps.h"

#include <stdlib.h>
#include <string.h>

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
static bool collect(const struct http1_request *request, enum MHD_ValueKind kind,
                    struct request_fields *fields)
{
    fields->list = (struct fields){fields->storage, 0};
    return MHD_get_connection_values_n(request->http1->member.connection, kind, add_field,
                                       &fields->list) <= MOST_FIELDS;
}

/* What the owner asks for. */

static void get_fields(const struct request *base, struct request_fields *fields)
{
    const struct http1_request *request = http1_request_of(base);
    if (request->http1->member.shard)
        collect(request, MHD_HEADER_KIND, fields);
    else
        fields_unpack(&request->fields, &fields->list);
    microhttpd_show_expectation(fields);
}

static void read_body(struct request *base)
{
    struct http1_request *request = http1_request_of(base);
    if (request->intake == INTAKE_BODY_HELD || request->intake == INTAKE_BODY)
        member_resume(&request->http1->member);
}

static void drop(struct request *base)
{
    stream_reset(&base->client->stream);
    http1_close_soon(http1_request_of(base)->http1);
}

static void take_socket(struct request *base)
{
    http1_request_of(base)->outlet = OUTLET_SOCKET;
    reply_send_more(base);
}

static void flush(struct task *task)
{
    struct http1_request *request = CONTAINER_OF(task, struct http1_request, flush);
    if (request->http1->stage != HTTP1_BUSY)
        return;
    if (request->outlet == OUTLET_SOCKET && !request->http1->member.shard)
        takeover_directly(request);
    else
        direct_flush(request);
}

struct http1_request *intake_begin(struct http1 *http1)
{
    static const struct request_methods methods = {get_fields,      read_body, reply_send_head,
                                                   reply_send_more, drop,      take_socket};
    struct http1_request *request = malloc(sizeof *request);
    if (!request)
        return NULL;
    *request = (struct http1_request){
        .base = {.methods = &methods, .client = &http1->client},
        .http1 = http1,
        .flush.run = flush,
        .stand_in_peer = -1,
    };
    http1->request = request;
    if (http1->stage != HTTP1_AWAITS_HEAD)
        http1_enter(http1, HTTP1_AWAITS_HEAD);
    return request;
}

/* What libmicrohttpd reports. */

/* The only place where it shows the target as it was sent. */
void *intake_on_target(void *unused UNUSED, const char *target, struct MHD_Connection *connection)
{
    struct member *member = member_of(connection);
    member_note_progress(member);
    struct http1_request *request = intake_begin(CONTAINER_OF(member, struct http1, member));
    if (request && target && buffer_append(&request->target, target, strlen(target) + 1))
        microhttpd_hide_query(target);
    return request;
}

static size_t block_used(const struct http1_request *request, const struct fields *fields)
{
    const struct field *cookie = fields_find(fields, "Cookie");
    struct MHD_Connection *connection = request->http1->member.connection;
    int cookies = cookie ? MHD_get_connection_values_n(connection, MHD_COOKIE_KIND, NULL, NULL) : 0;
    return request->base.head.size + (cookie ? cookie->value_length : 0) +
           (fields->count + (size_t)cookies) * BLOCK_BYTES_PER_VALUE;
}

static bool read_head(struct http1_request *request, const char *url, const char *method,
                      const char *version, struct fault *fault)
{
    struct http1 *http1 = request->http1;
    struct MHD_Connection *connection = http1->member.connection;
    struct request_head *head = &request->base.head;
    const char *target = buffer_data(&request->target) ?: "";
    head->method = method;
    head->is_http_1_0 = strcmp(version, MHD_HTTP_VERSION_1_0) == 0;
    head->size =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_REQUEST_HEADER_SIZE)->header_size;

    struct request_fields fields;
    bool is_whole = collect(request, MHD_HEADER_KIND, &fields);
    if (is_whole &&
        !microhttpd_read_whole_head(method, head->size, url ? url + strlen(target) : NULL, version,
                                    &fields.list))
        return fault_set(fault, OUTCOME_BAD_REQUEST,
                         "the request's head has a folded line, a nameless field or a NUL");
    if (!request_read_head(&request->base, target, &fields.list, is_whole, fault))
        return false;
    if (head->framing == FRAMING_CHUNKED && !microhttpd_will_decode_chunks(connection))
        return fault_set(fault, OUTCOME_BAD_REQUEST, "Transfer-Encoding ends in white space");

    microhttpd_hide_expectation(&fields.list);
    request->block_used = block_used(request, &fields.list);
    if (head->framing == FRAMING_CHUNKED ||
        (http1->bytes_parsed >= 0 &&
         __builtin_add_overflow(http1->bytes_parsed, head->size + head->length,
                                &http1->bytes_parsed)))
        http1->bytes_parsed = -1;
    return true;
}

static enum MHD_Result suspend(struct http1_request *request)
{
    if (!request->base.owner || request->http1->stage == HTTP1_CLOSES)
        return MHD_NO;
    member_suspend(&request->http1->member);
    return MHD_YES;
}

/* Returning unsuspended from here lets libmicrohttpd read the body. */
static enum MHD_Result before_body(struct http1_request *request)
{
    if (request->intake == INTAKE_REFUSED || request->base.demand != BODY_WANTED ||
        reply_has_ended(&request->base))
        return suspend(request);
    request->intake = INTAKE_BODY;
    return MHD_YES;
}

/* Chunks that are already in its buffer still come after a suspension, so all are taken. */
static enum MHD_Result during_body(struct http1_request *request, const char *data, size_t *size)
{
    request_pass_upload(&request->base, data, *size);
    *size = 0;
    return request->base.demand == BODY_WANTED ? MHD_YES : suspend(request);
}

static void end_upload(struct http1_request *request)
{
    struct request_fields trailers;
    bool is_whole = collect(request, MHD_FOOTER_KIND, &trailers);
    /* An error that the owner sends meanwhile closes the connection. */
    request->intake = INTAKE_REFUSED;
    if (request_end_upload(&request->base, &trailers.list, is_whole))
        request->intake = INTAKE_DONE;
}

static enum MHD_Result after_body(struct http1_request *request)
{
    if (request->intake == INTAKE_BODILESS) {
        request->intake = INTAKE_DONE;
        request_announce(&request->base, NULL);
    } else if (request->intake == INTAKE_BODY) {
        end_upload(request);
    }
    if (!request->base.owner)
        return MHD_NO;
    if (buffer_size(&request->heads) == 0 && request->outlet == OUTLET_SOCKET)
        return takeover_from_library(request);
    if (buffer_size(&request->heads) == 0 && request->outlet == OUTLET_LIBRARY)
        return reply_queue(request);
    member_suspend_soon(&request->http1->member);
    return MHD_YES;
}

/*
 * libmicrohttpd calls once after the head, once for each piece of the body and once after it. The
 * first and the last are repeated whenever the connection is resumed.
 */
enum MHD_Result intake_on_step(void *unused UNUSED, struct MHD_Connection *connection UNUSED,
                               const char *url, const char *method, const char *version,
                               const char *upload, size_t *upload_size, void **slot)
{
    struct http1_request *request = *slot;
    if (!request)
        return MHD_NO;
    struct http1 *http1 = request->http1;
    if (http1->stage >= HTTP1_PARKED)
        return http1->member.state == MEMBER_SUSPENDED ? MHD_YES : MHD_NO;
    member_note_progress(&http1->member);

    if (request->intake == INTAKE_HEAD) {
        struct fault fault;
        bool is_valid = read_head(request, url, method, version, &fault);
        /* Whoever sends a CONNECT with its data may well have stopped sending. */
        if (http1->has_hung_up && request->base.head.target.form != TARGET_AUTHORITY)
            return MHD_NO;
        http1_enter(http1, HTTP1_BUSY);
        /* A response queued before the last call would close the connection. */
        if (is_valid && request->base.head.framing == FRAMING_NONE) {
            request->intake = INTAKE_BODILESS;
            return MHD_YES;
        }
        request->intake = is_valid ? INTAKE_BODY_HELD : INTAKE_REFUSED;
        request_announce(&request->base, is_valid ? NULL : &fault);
    }

    if (request->intake == INTAKE_BODY_HELD || request->intake == INTAKE_REFUSED)
        return before_body(request);
    return *upload_size > 0 ? during_body(request, upload, upload_size) : after_body(request);
}

void intake_on_completed(void *unused UNUSED, struct MHD_Connection *connection UNUSED, void **slot,
                         enum MHD_RequestTerminationCode code)
{
    struct http1_request *request = *slot;
    if (!request)
        return;
    struct http1 *http1 = request->http1;
    bool is_whole = code == MHD_REQUEST_TERMINATED_COMPLETED_OK && request->queued;
    if (is_whole && request->stays_open)
        member_suspend_soon(&http1->member);
    http1_end_request(http1, is_whole);
    *slot = NULL;
    if (http1->stage != HTTP1_PARKED)
        http1_enter(http1, HTTP1_RESTS);
}
