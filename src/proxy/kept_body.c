#include "proxy/kept_body.h"

#include <stdatomic.h>
#include <stdlib.h>

/* More than the buffers of two sockets hold, so the close of a client that has left comes first. */
#define MOST_GATHERED (8 * KIB * KIB)
#define MOST_IN_ALL (256 * KIB * KIB)
#define PIECE (128 * KIB)

/* What a client that has left had sent comes at once. One that pauses or dawdles is still there. */
#define PAUSE (50 * MILLISECOND)
#define LONGEST_GATHERING SECOND
/* A close, or more bytes, may need a few turns of the loop to get here, however long those take. */
#define LAST_LOOKS 4

static atomic_size_t kept_in_all;

struct kept_body {
    struct loop *loop;
    struct request *request;
    struct transfer *transfer;
    kept_body_event *notify;
    void *owner;

    enum kept_state {
        RESTING,
        GATHERING,
        SENDING,
        SENT,
        FAILED,
    } state;
    bool is_whole, has_ended;
    struct buffer bytes;
    struct fields *trailers;
    size_t passed; /* of those bytes, to the transfer */
    nanos gathers_until;
    unsigned looks; /* since the last bytes */
    ev_timer timer;
    struct task feed;
};

static void drop(struct kept_body *body, size_t size)
{
    kept_in_all -= size;
    buffer_drop(&body->bytes, size);
    body->passed -= MIN(body->passed, size);
    if (!buffer_size(&body->bytes))
        buffer_free(&body->bytes);
}

static void set_state(struct kept_body *body, enum kept_state state)
{
    if (body->state == FAILED)
        return;
    body->state = state;
    loop_cancel(body->loop, &body->feed);
    if (state == GATHERING || state == FAILED)
        loop_set_timer(body->loop, &body->timer, state == FAILED ? 0 : PAUSE);
    else
        ev_timer_stop(body->loop->ev, &body->timer);
}

static void end_upload(struct kept_body *body)
{
    transfer_end_upload(body->transfer, body->trailers);
    set_state(body, SENT);
}

/* Returns whether the transfer has had all there is, and has room for more. */
static bool pass_on(struct kept_body *body, size_t piece)
{
    bool has_room = true;
    while (has_room && body->passed < buffer_size(&body->bytes)) {
        size_t size = MIN(piece, buffer_size(&body->bytes) - body->passed);
        has_room = transfer_send(body->transfer, buffer_data(&body->bytes) + body->passed, size);
        body->passed += size;
    }
    if (!body->is_whole)
        drop(body, body->passed);
    if (body->has_ended && body->passed == buffer_size(&body->bytes))
        end_upload(body);
    return has_room;
}

static void feed(struct task *task)
{
    struct kept_body *body = CONTAINER_OF(task, struct kept_body, feed);
    if (body->state == SENDING && pass_on(body, PIECE) && !body->has_ended)
        request_read_body(body->request);
}

static void on_timer(struct ev_loop *ev UNUSED, ev_timer *timer, int events UNUSED)
{
    struct kept_body *body = CONTAINER_OF(timer, struct kept_body, timer);
    if (body->state == GATHERING && body->looks++ < LAST_LOOKS) {
        loop_set_timer(body->loop, timer, MILLISECOND / 2);
        return;
    }
    set_state(body, RESTING);
    body->notify(body->owner, body->state == FAILED ? &fault_no_memory : NULL);
}

struct kept_body *kept_body_new(struct loop *loop, struct request *request, bool for_retries,
                                kept_body_event *notify, void *owner)
{
    struct kept_body *body = malloc(sizeof *body);
    if (!body)
        return NULL;
    *body = (struct kept_body){
        loop, request, NULL, notify, owner, .is_whole = for_retries, .feed.run = feed};
    ev_init(&body->timer, on_timer);
    return body;
}

void kept_body_free(struct kept_body *body)
{
    ev_timer_stop(body->loop->ev, &body->timer);
    loop_cancel(body->loop, &body->feed);
    drop(body, buffer_size(&body->bytes));
    free(body->trailers);
    free(body);
}

void kept_body_gather(struct kept_body *body)
{
    set_state(body, GATHERING);
    body->gathers_until = clock_now() + LONGEST_GATHERING;
    request_invite_body(body->request);
    request_read_body(body->request);
}

void kept_body_send(struct kept_body *body, struct transfer *transfer)
{
    body->transfer = transfer;
    body->passed = 0;
    set_state(body, transfer ? SENDING : RESTING);
    feed(&body->feed);
}

void kept_body_resume(struct kept_body *body)
{
    loop_defer(body->loop, &body->feed);
}

void kept_body_flush(struct kept_body *body)
{
    if (body->state == SENDING && body->has_ended)
        pass_on(body, SIZE_MAX);
}

bool kept_body_add(struct kept_body *body, const char *data, size_t size)
{
    bool is_caught_up = body->state == SENDING && body->passed == buffer_size(&body->bytes);
    bool is_crowded = kept_in_all + size > MOST_IN_ALL;
    /* At rest it may be waiting for a retry that has been promised. */
    if (body->state != RESTING &&
        (is_crowded || buffer_size(&body->bytes) + size > LARGEST_RETRIED_BODY))
        body->is_whole = false;
    if (is_caught_up && !body->is_whole) {
        drop(body, body->passed);
        return transfer_send(body->transfer, data, size);
    }
    if (body->state == FAILED || !buffer_append(&body->bytes, data, size)) {
        set_state(body, FAILED);
        return false;
    }
    kept_in_all += size;
    if (body->state != GATHERING)
        return is_caught_up && pass_on(body, SIZE_MAX);
    bool wants_more = !is_crowded && buffer_size(&body->bytes) < MOST_GATHERED &&
                      clock_now() < body->gathers_until;
    body->looks = 0;
    loop_set_timer(body->loop, &body->timer, wants_more ? PAUSE : 0);
    return wants_more;
}

void kept_body_end(struct kept_body *body, const struct fields *trailers)
{
    body->has_ended = true;
    if (!fields_keep(trailers, &body->trailers))
        set_state(body, FAILED);
    if (body->state == GATHERING)
        loop_set_timer(body->loop, &body->timer, 0);
    else if (body->state == SENDING && body->passed == buffer_size(&body->bytes))
        end_upload(body);
}

bool kept_body_is_whole(const struct kept_body *body)
{
    return body->is_whole;
}

bool kept_body_is_sent(const struct kept_body *body)
{
    return body->state == SENT;
}
