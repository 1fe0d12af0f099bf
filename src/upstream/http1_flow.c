#include "upstream/http1_private.h"

enum {
    /* libcurl allocates this, and a byte, for each request. Past 128 KiB mimalloc is slower. */
    RECEIVE_SIZE = 128 * 1024 - 64,
};

static void note_pause(struct http1_carriage *http1, int direction)
{
    http1->now.paused |= direction;
    http1->now.blocked |= direction;
}

static size_t on_body(char *data, size_t one UNUSED, size_t size, void *context)
{
    struct http1_carriage *http1 = context;
    if (http1->now.stage < HTTP1_ANSWERED)
        return CURL_WRITEFUNC_ERROR;
    if (transfer_pass_body(http1->now.transfer, data, size))
        return size;
    note_pause(http1, CURLPAUSE_RECV);
    socket_hold_reading(&http1->attempt.sockets, true);
    return CURL_WRITEFUNC_PAUSE;
}

static size_t give_upload(char *into, size_t one UNUSED, size_t room, void *context)
{
    struct http1_carriage *http1 = context;
    struct transfer *transfer = http1->now.transfer;
    size_t size = transfer_take_upload(transfer, into, room);
    if (size == 0 && transfer->upload_state != UPLOAD_ENDED) {
        note_pause(http1, CURLPAUSE_SEND);
        return CURL_READFUNC_PAUSE;
    }
    socket_uncork_soon(&http1->attempt.sockets);
    http1->now.is_repeatable = false;
    return size;
}

static int give_trailers(struct curl_slist **list, void *context)
{
    const struct http1_carriage *http1 = context;
    const struct fields *trailers = http1->now.transfer->trailers;
    return !trailers || field_list_copy(trailers, list) ? CURL_TRAILERFUNC_OK
                                                        : CURL_TRAILERFUNC_ABORT;
}

static void on_unpause(struct task *task)
{
    struct http1_carriage *http1 = CONTAINER_OF(task, struct http1_carriage, unpause);
    struct http1_state *now = &http1->now;
    if (http1->fold_guard.caught.prev)
        return;
    /* While the client's bytes keep coming, they are gathered for one large write. */
    size_t gathered = buffer_size(&now->transfer->upload);
    if (gathered > now->gathered && now->transfer->upload_state == UPLOAD_OPEN) {
        now->gathered = gathered;
        loop_defer(http1->attempt.upstream->loop, task);
        return;
    }
    now->gathered = 0;
    now->paused = now->blocked;
    socket_hold_reading(&http1->attempt.sockets, now->paused & CURLPAUSE_RECV);
    CURLcode result = curl_easy_pause(http1->attempt.easy, now->paused);
    /* That is how it says that the transfer is between two connections. */
    if (result == CURLE_BAD_FUNCTION_ARGUMENT)
        now->is_spent = true;
    else if (result != CURLE_OK)
        attempt_end(http1->attempt.easy, result);
}

static void unblock(struct http1_carriage *http1, int directions)
{
    if (http1->now.blocked & directions) {
        http1->now.blocked &= ~directions;
        loop_defer(http1->attempt.upstream->loop, &http1->unpause);
    }
}

/*
 * When an early response makes libcurl give up the upload, it forgets to lift that upload's pause,
 * and the transfer never ends. Lifting it does no harm: if libcurl wants more, it pauses again.
 */
static void on_unwatched(struct attempt *attempt)
{
    struct http1_carriage *http1 = CONTAINER_OF(attempt, struct http1_carriage, attempt);
    if (http1->now.stage == HTTP1_ANSWERED && http1->now.blocked == CURLPAUSE_SEND) {
        http1->now.stage = HTTP1_NUDGED;
        unblock(http1, CURLPAUSE_SEND);
    }
}

void http1_on_upload(void *carriage)
{
    unblock(carriage, CURLPAUSE_SEND);
}

/* The upload too, since the response may have ended meanwhile. */
void http1_resume(void *carriage)
{
    unblock(carriage, CURLPAUSE_RECV | CURLPAUSE_SEND);
}

void http1_set_up_flow(struct http1_carriage *http1)
{
    http1->attempt.on_unwatched = on_unwatched;
    http1->unpause.run = on_unpause;

    CURL *easy = http1->attempt.easy;
    curl_easy_setopt(easy, CURLOPT_BUFFERSIZE, (long)RECEIVE_SIZE);
    curl_easy_setopt(easy, CURLOPT_HTTP_CONTENT_DECODING, 0L);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, http1);
    curl_easy_setopt(easy, CURLOPT_READFUNCTION, give_upload);
    curl_easy_setopt(easy, CURLOPT_READDATA, http1);
    curl_easy_setopt(easy, CURLOPT_TRAILERFUNCTION, give_trailers);
    curl_easy_setopt(easy, CURLOPT_TRAILERDATA, http1);
}
