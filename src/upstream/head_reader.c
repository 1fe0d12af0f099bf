#include "upstream/head_reader.h"

bool head_reader_add(struct head_reader *reader, const char *data, size_t size, struct fault *fault)
{
    if (buffer_append(&reader->text, data, size))
        return true;
    *fault = fault_no_memory;
    return false;
}

bool head_reader_refuse_size(struct fault *fault)
{
    return fault_set(fault, OUTCOME_RESPONSE_TOO_LARGE,
                     "the response's head or trailer is larger than %d KiB", LARGEST_HEAD / 1024);
}

bool head_reader_next(struct head_reader *reader, struct response **response, struct fault *fault)
{
    const char *text = buffer_data(&reader->text);
    size_t length = head_length(text, buffer_size(&reader->text));
    *response = NULL;
    if ((length ? length : buffer_size(&reader->text)) > LARGEST_HEAD)
        return head_reader_refuse_size(fault);
    if (length == 0)
        return true;
    *response = response_parse(text, length, reader->answers_head ? "HEAD" : "GET", fault);
    buffer_drop(&reader->text, length);
    return *response != NULL;
}
