#include "http/request.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static bool refuse(struct fault *fault, const char *cause)
{
    return fault_set(fault, OUTCOME_BAD_REQUEST, "%s", cause);
}

static bool method_is(const struct request_head *head, const char *method)
{
    return strcmp(head->method, method) == 0;
}

static bool check_fields(const struct request_head *head, const struct fields *fields,
                         struct fault *fault)
{
    unsigned hosts = 0;
    unsigned framings = 0;
    for (size_t i = 0; i < fields->count; i++) {
        const struct field *field = &fields->at[i];
        if (!field_is_valid(field))
            return refuse(fault, "a field's name or value has a character that it cannot have");
        hosts += field_is(field, "Host");
        framings += field_is(field, "Content-Length") || field_is(field, "Transfer-Encoding");
    }
    if (hosts > 1 || (hosts == 0 && !head->is_http_1_0))
        return refuse(fault, "the request must have exactly one Host field");
    if (framings > 1)
        return refuse(fault, "the request has more than one Content-Length or Transfer-Encoding");
    return true;
}

static bool read_framing(struct request_head *head, const struct fields *fields,
                         struct fault *fault)
{
    const struct field *length = fields_find(fields, "Content-Length");
    if (length && !parse_decimal(length->value, length->value_length, &head->length))
        return refuse(fault, "Content-Length is not a number");
    head->framing = head->length > 0 ? FRAMING_SIZED : FRAMING_NONE;

    const struct field *coding = fields_find(fields, "Transfer-Encoding");
    if (coding) {
        if (head->is_http_1_0)
            return refuse(fault, "HTTP/1.0 has no Transfer-Encoding");
        if (!text_is(coding->value, coding->value_length, "chunked"))
            return fault_set(fault, OUTCOME_UNSUPPORTED,
                             "the only transfer coding that is supported is chunked");
        head->framing = FRAMING_CHUNKED;
    }
    if (head->framing != FRAMING_NONE && (method_is(head, "CONNECT") || method_is(head, "HEAD")))
        return refuse(fault, "a CONNECT or HEAD request cannot have a body");
    return true;
}

/* The field, if it applies to this method and holds a number. */
static const struct field *find_max_forwards(const struct request_head *head,
                                             const struct fields *fields, uint64_t *hops)
{
    if (!method_is(head, "TRACE") && !method_is(head, "OPTIONS"))
        return NULL;
    const struct field *field = fields_find(fields, "Max-Forwards");
    return field && parse_decimal(field->value, field->value_length, hops) ? field : NULL;
}

/* Clients offer HTTP/2 and TLS with ordinary requests, which would go uncounted after a switch. */
static bool offers_switch(const struct fields *fields)
{
    const struct field *upgrade = fields_find(fields, "Upgrade");
    return upgrade && upgrade->value_length > 0 && fields_list(fields, "Connection", "upgrade") &&
           !fields_list(fields, "Upgrade", "h2c") && !fields_list(fields, "Upgrade", "h2") &&
           !text_is(upgrade->value, MIN(upgrade->value_length, strlen("TLS/")), "TLS/");
}

bool request_head_read(struct request_head *head, const char *target, const struct fields *fields,
                       struct fault *fault)
{
    if (!is_token(head->method, strlen(head->method)))
        return refuse(fault, "the method has a character that it cannot have");
    if (head->size > LARGEST_HEAD)
        return fault_set(fault,
                         strlen(target) > LARGEST_HEAD / 2 ? OUTCOME_TARGET_TOO_LONG
                                                           : OUTCOME_HEAD_TOO_LARGE,
                         "the request's head is larger than %d KiB", LARGEST_HEAD / 1024);
    if (!target_parse(head->method, target, &head->target, fault) ||
        !check_fields(head, fields, fault) || !read_framing(head, fields, fault))
        return false;

    uint64_t hops = 0;
    head->is_last_hop = find_max_forwards(head, fields, &hops) && hops == 0;
    head->is_persistent = !fields_list(fields, "Connection", "close") &&
                          (!head->is_http_1_0 || fields_list(fields, "Connection", "keep-alive"));
    head->expects_continue = fields_list(fields, "Expect", "100-continue");
    head->asks_to_switch =
        !head->is_http_1_0 && !method_is(head, "CONNECT") && offers_switch(fields);
    return true;
}

/* The target decides where a request goes, so Host must say the same (RFC 9112, 3.2.2). */
static void set_host(struct fields *list, const struct target *target)
{
    const struct field *host = fields_find(list, "Host");
    if (target->form == TARGET_LOCAL ||
        (host && target_matches_host(target, host->value, host->value_length)))
        return;
    fields_drop(list, "Host");
    memmove(list->at + 1, list->at, list->count++ * sizeof *list->at);
    list->at[0] = (struct field){"Host", target->written, strlen("Host"), target->written_length};
}

void request_fields_forward(struct request_fields *fields, const struct request_head *head,
                            const char *via)
{
    struct fields *list = &fields->list;
    const struct field upgrade =
        head->asks_to_switch ? *fields_find(list, "Upgrade") : (struct field){0};
    bool accepts_trailers = !head->asks_to_switch && fields_list(list, "TE", "trailers");
    fields_drop_hop_by_hop(list);
    if (head->framing == FRAMING_CHUNKED)
        fields_drop(list, "Content-Length");
    if (accepts_trailers) {
        list->at[list->count++] = FIELD("TE", "trailers");
        list->at[list->count++] = FIELD("Connection", "TE");
    }
    set_host(list, &head->target);

    uint64_t hops = 0;
    const struct field *max_forwards = find_max_forwards(head, list, &hops);
    if (max_forwards && hops > 0) {
        snprintf(fields->max_forwards, sizeof fields->max_forwards, "%" PRIu64, hops - 1);
        list->at[max_forwards - list->at] = FIELD("Max-Forwards", fields->max_forwards);
    }
    if (head->asks_to_switch) {
        list->at[list->count++] = FIELD("Connection", "Upgrade");
        list->at[list->count++] = upgrade;
    }
    if (via)
        list->at[list->count++] = FIELD("Via", via);
}

bool request_write_target(const struct request_head *head, bool absolute, struct buffer *out)
{
    const struct target *target = &head->target;
    if (absolute && (!buffer_append_text(out, "http://") ||
                     !buffer_append(out, target->written, target->written_length)))
        return false;

    const char *prefix = target->path[0] == '/' || target->form == TARGET_LOCAL ? "" : "/";
    /* A question about the whole server (RFC 9112, 3.2.4). */
    if (!target->path[0] && method_is(head, "OPTIONS"))
        prefix = absolute ? "" : "*";
    return buffer_append_text(out, prefix) && buffer_append_text(out, target->path);
}

bool method_is_idempotent(const char *method)
{
    static const char *const idempotent[] = {"GET", "HEAD", "OPTIONS", "TRACE", "PUT", "DELETE"};
    for (size_t i = 0; i < COUNT_OF(idempotent); i++)
        if (strcmp(method, idempotent[i]) == 0)
            return true;
    return false;
}
