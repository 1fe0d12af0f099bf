/* Response heads and trailers: what is written for the client is one head that means the same. */
#include "http/response.h"
#include "fuzz.h"

static void check_written(const struct response *response, const char *method)
{
    struct buffer wire = {0};
    assert(response_write(response, false, response->status >= 200, &wire));
    assert(head_length(buffer_data(&wire), buffer_size(&wire)) == buffer_size(&wire));

    struct fault fault;
    struct response *again = response_parse(buffer_data(&wire), buffer_size(&wire), method, &fault);
    assert(again && again->status == response->status);
    assert(again->has_length == response->has_length);
    assert(!again->has_length || again->length == response->length);
    assert(!fields_find(&again->fields, "Proxy-Authenticate"));
    free(again);
    buffer_free(&wire);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *text = (const char *)data;
    const char *method = size % 2 ? "GET" : "HEAD";
    size_t length = head_length(text, size);
    struct fault fault;
    struct response *response = length ? response_parse(text, length, method, &fault) : NULL;
    if (response) {
        response_forward(response, "1.1 headgate");
        check_written(response, method);
    }
    free(response);

    struct response *trailers = response_parse_trailers(text + length, size - length, &fault);
    for (size_t i = 0; trailers && i < trailers->fields.count; i++) {
        const struct field *field = &trailers->fields.at[i];
        assert(is_token(field->name, field->name_length) && !field_is(field, "Content-Length"));
        assert(strcspn(field->value, "\r\n") == field->value_length);
    }
    free(trailers);
    return 0;
}
