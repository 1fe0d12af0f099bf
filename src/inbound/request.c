/* A request and its reply, as far as they are the same in every version of HTTP. */
#include "inbound/front.h"

#include <stdlib.h>

enum {
    /* Bytes of a reply that may wait for a slow client. */
    REPLY_BACKLOG = 256 * KIB,
    /* Past this for a whole connection, each of its replies may have only one write waiting. */
    CLIENT_BACKLOG = 16 * KIB * KIB,
    SMALL_WRITE = 4 * KIB,
};

/* How long the origin has to invite a body or refuse it, before the proxy invites it. */
static const nanos ORIGINS_SAY = 250 * MILLISECOND;

static const struct inbound_events *events_of(const struct request *request)
{
    return request->client->inbound->events;
}

/* The request. */

bool request_read_head(struct request *request, const char *target, const struct fields *fields,
                       bool is_whole, struct fault *fault)
{
    if (!is_whole)
        return fault_set(fault, OUTCOME_HEAD_TOO_LARGE, "the request has more than %d fields",
                         MOST_FIELDS);
    return request_head_read(&request->head, target, fields, fault);
}

void request_announce(struct request *request, const struct fault *fault)
{
    events_of(request)->on_request(request->client->caller, request, fault);
}

void request_set_owner(struct request *request, void *owner)
{
    request->owner = owner;
}

const struct request_head *request_head(const struct request *request)
{
    return &request->head;
}

void request_get_fields(const struct request *request, struct request_fields *fields)
{
    fields->list = (struct fields){fields->storage, 0};
    request->methods->get_fields(request, fields);
}

static bool awaits_invitation(const struct request *request)
{
    const struct request_head *head = &request->head;
    return head->expects_continue && !head->is_http_1_0 && head->framing != FRAMING_NONE &&
           !request->was_invited && !request->response;
}

void request_invite_body(struct request *request)
{
    static const struct response go_on = {.status = 100, .reason = "Continue"};
    if (awaits_invitation(request))
        request->methods->send_head(request, &go_on);
    request->was_invited = true;
}

static void on_invitation_due(struct ev_loop *ev UNUSED, ev_timer *timer, int events UNUSED)
{
    struct request *request = CONTAINER_OF(timer, struct request, invitation);
    if (request->owner)
        request_invite_body(request);
}

void request_read_body(struct request *request)
{
    if (request->demand == BODY_UNASKED && awaits_invitation(request)) {
        ev_init(&request->invitation, on_invitation_due);
        loop_set_timer(request->client->inbound->loop, &request->invitation, ORIGINS_SAY);
    }
    request->demand = BODY_WANTED;
    if (!reply_has_ended(request))
        request->methods->read_body(request);
}

void request_pass_upload(struct request *request, const char *data, size_t size)
{
    bool wants_more = events_of(request)->on_upload(request->owner, data, size);
    request->demand = wants_more ? BODY_WANTED : BODY_PAUSED;
}

bool request_end_upload(struct request *request, struct fields *trailers, bool is_whole)
{
    static const struct fault bad_trailer = {OUTCOME_BAD_REQUEST,
                                             "the request's trailer is malformed or too long"};
    bool is_valid = is_whole;
    for (size_t i = 0; i < trailers->count; i++)
        is_valid &= field_is_valid(&trailers->at[i]);
    fields_drop_from_trailer(trailers);
    if (is_valid)
        events_of(request)->on_upload_end(request->owner, trailers);
    else
        events_of(request)->on_fault(request->owner, &bad_trailer);
    return is_valid;
}

/* The reply. */

void request_respond(struct request *request, struct response *response)
{
    const struct request_head *head = &request->head;
    if (request->demand != BODY_UNASKED && (response->status == 100 || response->status / 100 == 2))
        request_invite_body(request);
    if (response->status >= 200 || response->status == 101) {
        request->response = response;
        request->methods->send_head(request, response);
        return;
    }
    if (!head->is_http_1_0 && !(response->status == 100 && head->expects_continue))
        request->methods->send_head(request, response);
    free(response);
}

static size_t most_backlog(const struct request *request)
{
    return request->client->backlog < CLIENT_BACKLOG ? REPLY_BACKLOG : 1;
}

bool request_write(struct request *request, const char *data, size_t size)
{
    const struct response *response = request->response;
    struct buffer *body = &request->body;
    if (response->framing == FRAMING_NONE)
        return true;
    if (buffer_size(body) >= most_backlog(request)) {
        request->reply = REPLY_WAITS_FOR_ROOM;
        return false;
    }
    /* libcurl gives what it has read in small pieces; growing with each would copy them again. */
    if (!body->memory && size >= SMALL_WRITE)
        buffer_reserve(
            body, MIN(response->has_length ? response->length : UINT64_MAX, most_backlog(request)));
    if (!buffer_append(body, data, size)) {
        request_drop(request);
        return true;
    }
    request->client->backlog += size;
    request->methods->send_more(request);
    return true;
}

void reply_sent(struct request *request, size_t size)
{
    buffer_drop(&request->body, size);
    request->client->backlog -= size;
    if (request->reply == REPLY_WAITS_FOR_ROOM &&
        buffer_size(&request->body) <= most_backlog(request) / 2) {
        request->reply = REPLY_GOES_ON;
        events_of(request)->on_room(request->owner);
    }
}

void request_finish(struct request *request, const struct fields *trailers)
{
    request->reply = fields_keep(trailers, &request->trailers) ? REPLY_FINISHED : REPLY_CUT_SHORT;
    request->methods->send_more(request);
}

void request_cut_short(struct request *request)
{
    request->reply = REPLY_CUT_SHORT;
    request->methods->send_more(request);
}

/* The end. */

void request_drop(struct request *request)
{
    request->methods->drop(request);
}

void request_take_socket(struct request *request)
{
    request->methods->take_socket(request);
}

void request_end(struct request *request, bool delivered)
{
    if (request->owner)
        events_of(request)->on_end(request->owner, delivered);
    request->owner = NULL;
}

void request_destroy(struct request *request)
{
    ev_timer_stop(request->client->inbound->loop->ev, &request->invitation);
    request->client->backlog -= buffer_size(&request->body);
    buffer_free(&request->body);
    free(request->trailers);
    free(request->response);
}
