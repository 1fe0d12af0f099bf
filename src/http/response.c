#include "http/response.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    ADDED_FIELDS = 2, /* by response_forward */
};

static bool refuse(struct fault *fault, const char *what)
{
    return fault_set(fault, OUTCOME_BAD_RESPONSE, "the origin's response has %s", what);
}

static struct response *allocate(const char *text, size_t size, struct lines *lines,
                                 struct fault *fault)
{
    size_t room = ADDED_FIELDS;
    for (const char *c = text; (c = memchr(c, '\n', size - (size_t)(c - text))); c++)
        room++;
    struct response *response = malloc(sizeof *response + room * sizeof(struct field) + size);
    if (!response) {
        *fault = fault_no_memory;
        return NULL;
    }
    *response = (struct response){.size = size, .fields.at = (struct field *)(response + 1)};
    lines->next = memcpy(response->fields.at + room, text, size);
    lines->end = lines->next + size;
    return response;
}

static bool has_line_break(const char *text, size_t length)
{
    return memchr(text, '\r', length) || memchr(text, '\0', length);
}

static bool parse_status_line(struct response *response, struct lines *lines, struct fault *fault)
{
    static const char version[] = "HTTP/1.";
    size_t length = 0;
    const char *line = lines_next(lines, &length);
    if (!line || strncmp(line, version, strlen(version)) != 0 ||
        !isdigit((unsigned char)line[strlen(version)]))
        return refuse(fault, "a malformed status line");
    const char *minor = line + strlen(version);
    const char *code = minor + 1 + strspn(minor + 1, " \t");
    uint64_t status = 0;
    if (code == minor + 1 || strspn(code, "0123456789") != 3 || !parse_decimal(code, 3, &status) ||
        status < 100 || has_line_break(line, length))
        return refuse(fault, "a malformed status line");

    response->status = (unsigned)status;
    response->is_http_1_0 = *minor == '0';
    response->reason = code + 3 + is_blank(code[3]);
    if (!field_is_valid(&FIELD("Reason", response->reason)))
        response->reason = "";
    return true;
}

static bool is_framing(const struct field *field)
{
    return field_is(field, "Content-Length") || field_is(field, "Transfer-Encoding");
}

/* Joins the lines that continue a value to it, each with one space (RFC 9112, 5.2). Returns whether
 * they added anything. */
static bool unfold(struct lines *lines, char *line, size_t *length)
{
    size_t before = *length;
    struct field more = {0};
    while (lines->next < lines->end && is_blank(*lines->next) &&
           (more.value = lines_next(lines, &more.value_length))) {
        field_trim(&more);
        if (more.value_length > 0) {
            line[(*length)++] = ' ';
            memmove(line + *length, more.value, more.value_length);
            *length += more.value_length;
        }
    }
    return *length > before;
}

static bool parse_field(struct fields *fields, struct lines *lines, char *line, size_t length,
                        struct fault *fault)
{
    bool is_field = memchr(line, ':', length) && !is_blank(line[0]);
    bool was_folded = unfold(lines, line, &length);
    struct field field;
    if (!is_field || !field_split(line, length, &field))
        return refuse(fault, "a line that is not a field");
    size_t before_colon = field.name_length;
    /* Space before the colon is to be removed (RFC 9112, 5.1). */
    while (field.name_length > 0 && is_blank(line[field.name_length - 1]))
        field.name_length--;

    /* Clients differ on such a field, and libcurl would frame the body without it. */
    if ((was_folded || field.name_length < before_colon) && is_framing(&field))
        return refuse(fault, "a framing field that is folded, or has space before its colon");
    bool is_valid = field_is_valid(&field);
    if (!is_valid && has_line_break(line, length))
        return refuse(fault, "a field with a bare CR or a NUL in it");

    /* Other control characters do no harm in a value. What has no proper name cannot be sent. */
    line[field.name_length] = '\0';
    line[field.value + field.value_length - line] = '\0';
    if (is_valid || is_token(field.name, field.name_length))
        fields->at[fields->count++] = field;
    return true;
}

static bool parse_fields(struct response *response, struct lines *lines, struct fault *fault)
{
    size_t length = 0;
    for (char *line; (line = lines_next(lines, &length)) && length > 0;)
        if (!parse_field(&response->fields, lines, line, length, fault))
            return false;
    return true;
}

/* The same length may be repeated, in one field or in several (RFC 9110, 8.6). */
static bool read_length(struct response *response, struct field rest, struct fault *fault)
{
    const char *member = NULL;
    size_t digits = 0;
    while (field_next_member(&rest, &member, &digits)) {
        uint64_t length = 0;
        if (!parse_decimal(member, digits, &length))
            return refuse(fault, "a Content-Length that is not a number");
        if (response->has_length && length != response->length)
            return refuse(fault, "conflicting Content-Length values");
        response->has_length = true;
        response->length = length;
    }
    return member != NULL || refuse(fault, "an empty Content-Length");
}

/* Servers that pass on another's fields repeat "chunked", but apply it once. After "identity", some
 * releases of libcurl overlook it. */
static bool read_coding(struct response *response, struct field rest, const char **agreed,
                        struct fault *fault)
{
    const char *coding = NULL;
    size_t length = 0;
    while (field_next_member(&rest, &coding, &length)) {
        if (!*agreed && !response->is_http_1_0 && text_is(coding, length, "chunked")) {
            response->framing = FRAMING_CHUNKED;
            *agreed = "chunked";
        }
        *agreed = *agreed ?: "identity";
        if (!text_is(coding, length, *agreed))
            return refuse(fault, "a transfer coding other than HTTP/1.1's chunked");
    }
    return true;
}

static bool read_framing_fields(struct response *response, struct fault *fault)
{
    const char *coding = NULL;
    for (size_t i = 0; i < response->fields.count; i++) {
        const struct field *field = &response->fields.at[i];
        if (field_is(field, "Content-Length") && !read_length(response, *field, fault))
            return false;
        if (field_is(field, "Transfer-Encoding") && !read_coding(response, *field, &coding, fault))
            return false;
    }
    return response->framing != FRAMING_CHUNKED || !response->has_length ||
           refuse(fault, "both Content-Length and Transfer-Encoding");
}

static bool read_framing(struct response *response, const char *method, struct fault *fault)
{
    bool has_no_content = response->status < 200 || response->status == 204;
    bool has_body = !has_no_content && response->status != 304 && strcmp(method, "HEAD") != 0;
    /* Without a body, nothing that the fields say can be ambiguous. */
    struct fault harmless;
    bool is_clear = read_framing_fields(response, has_body ? fault : &harmless);
    fields_drop(&response->fields, "Content-Length");

    response->has_length &= is_clear && !has_no_content;
    if (!has_body)
        response->framing = FRAMING_NONE;
    else if (response->framing != FRAMING_CHUNKED)
        response->framing = response->has_length ? FRAMING_SIZED : FRAMING_UNTIL_CLOSE;
    return is_clear || !has_body;
}

struct response *response_parse(const char *text, size_t size, const char *method,
                                struct fault *fault)
{
    struct lines lines;
    struct response *response = allocate(text, size, &lines, fault);
    if (response && parse_status_line(response, &lines, fault) &&
        parse_fields(response, &lines, fault) && read_framing(response, method, fault))
        return response;
    free(response);
    return NULL;
}

struct response *response_parse_trailers(const char *text, size_t size, struct fault *fault)
{
    struct lines lines;
    struct response *response = allocate(text, size, &lines, fault);
    if (response && parse_fields(response, &lines, fault)) {
        fields_drop_from_trailer(&response->fields);
        return response;
    }
    free(response);
    return NULL;
}

void response_forward(struct response *response, const char *via)
{
    struct fields *fields = &response->fields;
    const struct field *found = response->status == 101 ? fields_find(fields, "Upgrade") : NULL;
    struct field upgrade = found ? *found : (struct field){0};
    fields_drop_hop_by_hop(fields);
    if (found)
        fields->at[fields->count++] = upgrade;
    if (via)
        fields->at[fields->count++] = FIELD("Via", via);
}

bool response_needs_date(const struct response *response, char date[DATE_SIZE])
{
    if (response->status < 200 || fields_find(&response->fields, "Date"))
        return false;
    time_t now = time(NULL);
    struct tm parts;
    return strftime(date, DATE_SIZE, "%a, %d %b %Y %H:%M:%S GMT", gmtime_r(&now, &parts)) > 0;
}

bool response_write(const struct response *response, bool is_chunked, bool closes,
                    struct buffer *out)
{
    char date[DATE_SIZE];
    return buffer_printf(out, "HTTP/1.1 %u %s\r\n", response->status, response->reason) &&
           fields_write(&response->fields, out) &&
           (!response_needs_date(response, date) || buffer_printf(out, "Date: %s\r\n", date)) &&
           (!response->has_length ||
            buffer_printf(out, "Content-Length: %" PRIu64 "\r\n", response->length)) &&
           (response->status != 101 || buffer_append_text(out, "Connection: Upgrade\r\n")) &&
           (!closes || buffer_append_text(out, "Connection: close\r\n")) &&
           head_write_end(is_chunked, out);
}
