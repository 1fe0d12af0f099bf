/* The HTTP/2 front: whatever frames come, each request is valid or refused, and ends just once. */
#include "fuzz.h"
#include "http/own_response.h"
#include "inbound/inbound.h"

#include <sys/eventfd.h>

#define PREFACE "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0"

struct call {
    struct request *request;
    uint64_t uploaded;
    bool is_answered;
};

static struct buffer input;
static size_t piece_size;
static unsigned habits; /* what the owner does with each request, three bits at a time */
static unsigned open_calls;
static bool is_closed;

static ssize_t receive(struct stream *stream UNUSED, void *data, size_t size)
{
    return (ssize_t)buffer_take(&input, data, MIN(size, piece_size));
}

static ssize_t discard(struct stream *stream UNUSED, const void *data UNUSED, size_t size)
{
    return (ssize_t)size;
}

static void keep_open(struct stream *stream UNUSED)
{
}

static void answer(struct call *call, size_t size, bool is_whole)
{
    static const char body[70000];
    if (call->is_answered)
        return;
    call->is_answered = true;
    request_respond(call->request,
                    own_response("GET", habits % 3 ? 200 : 307, "", PLAIN_TEXT, size));
    request_write(call->request, body, size);
    if (is_whole)
        request_finish(call->request, &(struct fields){&FIELD("X-Sum", "1"), size % 2});
    else
        request_cut_short(call->request);
}

static void check_head(const struct request *request)
{
    const struct request_head *head = request_head(request);
    struct request_fields fields;
    request_get_fields(request, &fields);
    for (size_t i = 0; i < fields.list.count; i++)
        assert(field_is_valid(&fields.list.at[i]));
    assert(fields_find(&fields.list, "Host") && !strpbrk(head->target.path, " \r\n"));
    assert(head->framing != FRAMING_CHUNKED || !fields_find(&fields.list, "Content-Length"));
}

static void on_request(void *caller UNUSED, struct request *request, const struct fault *fault)
{
    struct call *call = calloc(1, sizeof *call);
    assert(call);
    call->request = request;
    request_set_owner(request, call);
    open_calls++;
    if (!fault)
        check_head(request);

    unsigned habit = fault ? 0 : habits % 8;
    habits = habits / 8 + habit * 8 * 8;
    if (habit < 3)
        answer(call, habit == 1 ? 70000 : habit / 2, true);
    else if (habit == 3)
        answer(call, 1, false);
    else if (habit == 4)
        request_drop(request);
    else if (habit < 7)
        request_read_body(request);
}

static bool on_upload(void *owner, const char *data UNUSED, size_t size)
{
    struct call *call = owner;
    const struct request_head *head = request_head(call->request);
    call->uploaded += size;
    assert(head->framing == FRAMING_CHUNKED || call->uploaded <= head->length);
    return size % 7 != 0;
}

static void on_upload_end(void *owner, const struct fields *trailers UNUSED)
{
    struct call *call = owner;
    const struct request_head *head = request_head(call->request);
    assert(head->framing == FRAMING_CHUNKED || call->uploaded == head->length);
    answer(call, 1, true);
}

static void on_fault(void *owner, const struct fault *fault UNUSED)
{
    answer(owner, 0, true);
}

static void on_end(void *owner, bool delivered)
{
    struct call *call = owner;
    assert(!delivered || call->is_answered);
    open_calls--;
    free(call);
}

static void on_close(void *caller UNUSED)
{
    is_closed = true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct inbound_events events = {.on_request = on_request,
                                                 .on_upload = on_upload,
                                                 .on_upload_end = on_upload_end,
                                                 .on_fault = on_fault,
                                                 .on_end = on_end,
                                                 .on_close = on_close};
    static const struct stream_layer layer = {
        .receive = receive, .send = discard, .close = keep_open};
    static const struct config config = {
        .timeouts = {.request_head = 3600 * SECOND, .idle = 3600 * SECOND}};
    static struct loop loop;
    static struct idlers idlers;
    static struct inbound *inbound;
    static int never_readable;
    if (!inbound) {
        bool is_ready = loop_init(&loop) && (inbound = inbound_new(&loop, &idlers, &events));
        assert(is_ready);
        inbound_configure(inbound, &config);
        never_readable = eventfd(0, EFD_CLOEXEC);
    }
    if (size < 2)
        return 0;

    piece_size = 1 + data[0];
    habits = data[1];
    is_closed = false;
    buffer_append(&input, PREFACE, sizeof PREFACE - 1);
    buffer_append(&input, data + 2, size - 2);
    inbound_adopt(inbound, &(struct stream){never_readable, &layer, NULL}, HTTP_2, NULL);
    while (!is_closed)
        ev_run(loop.ev, EVRUN_NOWAIT);
    assert(open_calls == 0);
    buffer_free(&input);
    return 0;
}
