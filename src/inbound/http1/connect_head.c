/*
 * A CONNECT is read here, not by libmicrohttpd, which would have to be relieved of the socket again
 * and of whatever it had read past the head.
 */
#include "inbound/http1/steps.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

static bool refuse(struct fault *fault, const char *cause)
{
    return fault_set(fault, OUTCOME_BAD_REQUEST, "%s", cause);
}

static bool parse_request_line(struct http1_request *request, char *line, struct fault *fault)
{
    const char *target = line + strlen("CONNECT ");
    char *space = strrchr(line, ' ');
    const size_t minor = strlen(" HTTP/1.");
    if (space < target || strncmp(space, " HTTP/1.", minor) != 0 ||
        !isdigit((unsigned char)space[minor]) || space[minor + 1])
        return refuse(fault, "the request line does not end in HTTP/1.0 or HTTP/1.1");
    request->base.head.is_http_1_0 = space[minor] == '0';
    *space = '\0';
    return buffer_append(&request->target, target, strlen(target) + 1) ||
           fault_set(fault, OUTCOME_NO_MEMORY, "%s", fault_no_memory.cause);
}

static bool parse(struct http1_request *request, char *text, struct fault *fault)
{
    size_t length = 0;
    if (memchr(text, '\0', request->base.head.size))
        return refuse(fault, "the request's head has a NUL");
    struct lines lines = {text, text + request->base.head.size};
    if (!parse_request_line(request, lines_next(&lines, &length), fault))
        return false;
    for (const char *line; (line = lines_next(&lines, &length)) && length > 0;) {
        struct field field;
        if (!field_split(line, length, &field))
            return refuse(fault, "the request's head has a folded line or a field without a colon");
        if (!field_pack(&field, &request->fields))
            return fault_set(fault, OUTCOME_NO_MEMORY, "%s", fault_no_memory.cause);
    }

    struct request_fields fields;
    fields.list = (struct fields){fields.storage, 0};
    bool is_whole = fields_unpack(&request->fields, &fields.list);
    return request_read_head(&request->base, buffer_data(&request->target), &fields.list, is_whole,
                             fault);
}

static void announce(struct http1_request *request, size_t head_size)
{
    struct http1 *http1 = request->http1;
    struct request_head *head = &request->base.head;
    struct fault fault;
    head->method = "CONNECT";
    head->size = head_size;
    bool is_valid =
        head_size > 0 ? parse(request, buffer_data(&request->received), &fault)
                      : fault_set(&fault, OUTCOME_HEAD_TOO_LARGE,
                                  "the request's head is larger than %d KiB", LARGEST_HEAD / 1024);
    buffer_drop(&request->received, head_size);
    if (http1->bytes_parsed >= 0)
        http1->bytes_parsed += (int64_t)head_size;
    request->intake = is_valid ? INTAKE_DONE : INTAKE_REFUSED;
    http1_enter(http1, HTTP1_BUSY);
    request_announce(&request->base, is_valid ? NULL : &fault);
    if (!request->base.owner)
        http1_close(http1);
}

void connect_head_read(struct http1_request *request)
{
    struct buffer *received = &request->received;
    ssize_t size = buffer_receive(received, request->base.client->stream.fd, 4 * KIB);
    if (size == 0 || (size < 0 && errno != EAGAIN)) {
        http1_close(request->http1);
        return;
    }
    size_t head_size = head_length(buffer_data(received), buffer_size(received));
    if (head_size > 0 || buffer_size(received) > LARGEST_HEAD)
        announce(request, head_size);
    else if (!http1_listen(request->http1))
        http1_close(request->http1);
}
