/* Request heads: what goes to the origin has one Host, clean lines, and no field of this hop. */
#include "http/request.h"
#include "fuzz.h"

/* Splits as libmicrohttpd would, but lets through more than it does. */
static void split_fields(char *rest, struct fields *fields)
{
    while (rest && fields->count < MOST_FIELDS) {
        char *value = strsep(&rest, "\n");
        const char *name = strsep(&value, ":");
        if (!value)
            return;
        struct field *field = &fields->at[fields->count++];
        *field = (struct field){name, value, strlen(name), strlen(value)};
        field_trim(field);
    }
}

static void check_forwarded(const struct request_head *head, const struct fields *fields)
{
    unsigned hosts = 0;
    for (const struct field *field = fields->at; field < fields->at + fields->count; field++) {
        assert(field_is_valid(field));
        assert(!field_is(field, "Proxy-Authorization") && !field_is(field, "Transfer-Encoding"));
        assert(head->asks_to_switch || !field_is(field, "Connection") ||
               text_is(field->value, field->value_length, "TE"));
        if (field_is(field, "Host")) {
            assert(target_matches_host(&head->target, field->value, field->value_length));
            hosts++;
        }
    }
    assert(hosts == 1);

    struct buffer target = {0};
    assert(request_write_target(head, false, &target) && buffer_append(&target, "", 1));
    assert(!strpbrk(buffer_data(&target), " \r\n"));
    buffer_free(&target);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = fuzz_string(data, size);
    char *rest = text;
    char *line = strsep(&rest, "\n");
    struct request_head head = {.method = strsep(&line, " "), .size = size};
    const char *target = strsep(&line, " ");
    head.is_http_1_0 = line && strcmp(line, "HTTP/1.0") == 0;

    struct request_fields fields;
    fields.list = (struct fields){.at = fields.storage};
    split_fields(rest, &fields.list);
    struct fault fault;
    if (target && request_head_read(&head, target, &fields.list, &fault) &&
        head.target.form == TARGET_ABSOLUTE) {
        request_fields_forward(&fields, &head, "1.1 headgate");
        check_forwarded(&head, &fields.list);
    }
    free(text);
    return 0;
}
