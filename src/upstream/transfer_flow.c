#include "upstream/transfer_private.h"

enum {
    /* libcurl allocates this, and a byte, for each request. Past 128 KiB mimalloc is slower. */
    RECEIVE_SIZE = 128 * 1024 - 64,
    UPLOAD_SEND_SIZE = 128 * 1024,
    UPLOAD_BACKLOG = 128 * 1024,
};

static size_t on_body(char *data, size_t one UNUSED, size_t size, void *context)
{
    struct transfer *transfer = context;
    if (!transfer->now.has_final_head)
        return CURL_WRITEFUNC_ERROR;
    if (transfer->now.owner && !transfer->now.events->on_body(transfer->now.owner, data, size)) {
        transfer->now.paused |= CURLPAUSE_RECV;
        return CURL_WRITEFUNC_PAUSE;
    }
    transfer->now.last_moved = loop_now(transfer->attempt.upstream->loop);
    return size;
}

static size_t give_upload(char *into, size_t one UNUSED, size_t room, void *context)
{
    struct transfer *transfer = context;
    struct transfer_state *now = &transfer->now;
    size_t size = buffer_take(&now->upload, into, room);
    if (size == 0 && !now->upload_ended) {
        now->paused |= CURLPAUSE_SEND;
        return CURL_READFUNC_PAUSE;
    }
    if (now->corked)
        socket_uncork_soon(now->corked);
    now->corked = NULL;
    now->upload_began = true;
    now->last_moved = loop_now(transfer->attempt.upstream->loop);
    if (now->sender_waits && now->owner && buffer_size(&now->upload) < UPLOAD_BACKLOG) {
        now->sender_waits = false;
        now->events->on_room(now->owner);
    }
    return size;
}

static int give_trailers(struct curl_slist **list, void *context)
{
    struct transfer *transfer = context;
    *list = transfer->now.trailers;
    transfer->now.trailers = NULL;
    return CURL_TRAILERFUNC_OK;
}

static void on_unpause(struct task *task)
{
    struct transfer *transfer = CONTAINER_OF(task, struct transfer, unpause);
    if (transfer->now.out_of_memory) {
        transfer_end(transfer, &fault_no_memory, NULL);
        return;
    }
    /* While the client's bytes keep coming, they are gathered for one large write. */
    size_t gathered = buffer_size(&transfer->now.upload);
    if (gathered > transfer->now.gathered && gathered < UPLOAD_BACKLOG &&
        !transfer->now.upload_ended) {
        transfer->now.gathered = gathered;
        loop_defer(transfer->attempt.upstream->loop, task);
        return;
    }
    transfer->now.gathered = 0;
    CURLcode result = curl_easy_pause(transfer->attempt.easy, transfer->now.paused);
    /* That is how it says that the transfer is between two connections. */
    if (result != CURLE_OK && result != CURLE_BAD_FUNCTION_ARGUMENT)
        attempt_end(transfer->attempt.easy, result);
}

static void unpause(struct transfer *transfer, int direction)
{
    if (transfer->now.paused & direction) {
        transfer->now.paused &= ~direction;
        loop_defer(transfer->attempt.upstream->loop, &transfer->unpause);
    }
}

static void fail_for_memory(struct transfer *transfer)
{
    transfer->now.out_of_memory = true;
    loop_defer(transfer->attempt.upstream->loop, &transfer->unpause);
}

/*
 * When an early response makes libcurl give up the upload, it forgets to lift that upload's pause,
 * and the transfer never ends. Lifting it does no harm: if libcurl wants more, it pauses again.
 */
static void on_unwatched(struct attempt *attempt)
{
    struct transfer *transfer = CONTAINER_OF(attempt, struct transfer, attempt);
    struct transfer_state *now = &transfer->now;
    if (now->has_final_head && now->paused == CURLPAUSE_SEND && !now->was_nudged) {
        now->was_nudged = true;
        unpause(transfer, CURLPAUSE_SEND);
    }
}

/* The upload too, since the response may have ended meanwhile. */
void transfer_resume(struct transfer *transfer)
{
    unpause(transfer, CURLPAUSE_RECV | CURLPAUSE_SEND);
}

bool transfer_send(struct transfer *transfer, const char *data, size_t size)
{
    if (!transfer->now.out_of_memory && !buffer_append(&transfer->now.upload, data, size))
        fail_for_memory(transfer);
    unpause(transfer, CURLPAUSE_SEND);
    transfer->now.sender_waits = buffer_size(&transfer->now.upload) >= UPLOAD_BACKLOG;
    return !transfer->now.sender_waits;
}

void transfer_end_upload(struct transfer *transfer, const struct fields *trailers)
{
    if (!field_list_copy(trailers, &transfer->now.trailers))
        fail_for_memory(transfer);
    transfer->now.upload_ended = !transfer->now.out_of_memory;
    unpause(transfer, CURLPAUSE_SEND);
}

void transfer_set_up_flow(struct transfer *transfer)
{
    transfer->attempt.on_unwatched = on_unwatched;
    transfer->unpause.run = on_unpause;

    CURL *easy = transfer->attempt.easy;
    curl_easy_setopt(easy, CURLOPT_BUFFERSIZE, (long)RECEIVE_SIZE);
    curl_easy_setopt(easy, CURLOPT_UPLOAD_BUFFERSIZE, (long)UPLOAD_SEND_SIZE);
    curl_easy_setopt(easy, CURLOPT_HTTP_CONTENT_DECODING, 0L);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, transfer);
    curl_easy_setopt(easy, CURLOPT_READFUNCTION, give_upload);
    curl_easy_setopt(easy, CURLOPT_READDATA, transfer);
    curl_easy_setopt(easy, CURLOPT_TRAILERFUNCTION, give_trailers);
    curl_easy_setopt(easy, CURLOPT_TRAILERDATA, transfer);
}
