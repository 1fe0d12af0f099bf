#include "http/own_response.h"

#include <stdio.h>

#define CHALLENGE "Basic realm=\"headgate\", charset=\"UTF-8\""

static const char *reason_for(unsigned status)
{
    static const struct {
        unsigned status;
        const char *reason;
    } reasons[] = {
        {400, "Bad Request"},         {401, "Unauthorized"},
        {403, "Forbidden"},           {404, "Not Found"},
        {405, "Method Not Allowed"},  {407, "Proxy Authentication Required"},
        {414, "URI Too Long"},        {431, "Request Header Fields Too Large"},
        {501, "Not Implemented"},     {502, "Bad Gateway"},
        {503, "Service Unavailable"}, {504, "Gateway Timeout"},
        {508, "Loop Detected"},
    };
    for (size_t i = 0; i < COUNT_OF(reasons); i++)
        if (reasons[i].status == status)
            return reasons[i].reason;
    return "OK";
}

struct response *own_response(const char *method, unsigned status, const char *fields,
                              const char *content_type, size_t length)
{
    SCOPED(buffer_free) struct buffer head = {0};
    struct fault fault;
    if (!buffer_printf(&head,
                       "HTTP/1.1 %u %s\r\n%sContent-Type: %s\r\nContent-Length: %zu\r\n"
                       "Cache-Control: no-store\r\nX-Content-Type-Options: nosniff\r\n\r\n",
                       status, reason_for(status), fields, content_type, length))
        return NULL;
    return response_parse(buffer_data(&head), buffer_size(&head), method, &fault);
}

struct response *own_error(const char *method, const struct fault *fault, struct buffer *body)
{
    const struct outcome_info *info = &outcomes[fault->outcome];
    const char *advice = "";
    if (info->status == 503)
        advice = "Retry-After: 1\r\n";
    else if (info->status == 407)
        advice = "Proxy-Authenticate: " CHALLENGE "\r\n";
    else if (info->status == 401)
        advice = "WWW-Authenticate: " CHALLENGE "\r\n";

    char fields[256];
    snprintf(fields, sizeof fields, "Proxy-Status: headgate; error=%s; details=\"%s\"\r\n%s",
             info->error_type, info->name, advice);
    if (!buffer_printf(body, "headgate: %s\n", fault->cause))
        return NULL;
    return own_response(method, info->status, fields, PLAIN_TEXT, buffer_size(body));
}
