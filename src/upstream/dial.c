#include "upstream/dial.h"

#include "upstream/attempt.h"

#include <errno.h>
#include <stdlib.h>

struct dial {
    struct attempt attempt;
    dial_done *done;
    void *owner;
};

void dial_cancel(struct dial *dial)
{
    attempt_destroy(&dial->attempt);
    free(dial);
}

static ssize_t as_system_call(CURLcode result, size_t moved)
{
    if (result == CURLE_OK)
        return (ssize_t)moved;
    errno = result == CURLE_AGAIN ? EAGAIN : ECONNRESET;
    return -1;
}

static ssize_t tls_receive(struct stream *stream, void *data, size_t size)
{
    struct dial *dial = stream->session;
    size_t moved = 0;
    CURLcode result = curl_easy_recv(dial->attempt.easy, data, size, &moved);
    return as_system_call(result, moved);
}

static ssize_t tls_send(struct stream *stream, const void *data, size_t size)
{
    struct dial *dial = stream->session;
    size_t moved = 0;
    CURLcode result = curl_easy_send(dial->attempt.easy, data, size, &moved);
    return as_system_call(result, moved);
}

static void tls_close(struct stream *stream)
{
    dial_cancel(stream->session);
}

/* libcurl holds the TLS session, so its handle lives as long as the stream. */
static const struct stream_layer tls_layer = {
    .receive = tls_receive, .send = tls_send, .close = tls_close};

static void on_end(struct attempt *attempt, const struct fault *fault)
{
    static const struct fault lost = {OUTCOME_CONNECTION_LOST, "the new connection was closed"};
    struct dial *dial = CONTAINER_OF(attempt, struct dial, attempt);
    dial_done *done = dial->done;
    void *owner = dial->owner;

    struct stream stream = {.fd = CURL_SOCKET_BAD};
    if (!fault)
        curl_easy_getinfo(attempt->easy, CURLINFO_ACTIVESOCKET, &stream.fd);
    if (stream.fd == CURL_SOCKET_BAD) {
        dial_cancel(dial);
        done(owner, NULL, fault ? fault : &lost);
        return;
    }

    if (attempt->route.secure) {
        stream.layer = &tls_layer;
        stream.session = dial;
    } else {
        sockets_keep(attempt->upstream, stream.fd);
        dial_cancel(dial);
    }
    done(owner, &stream, NULL);
}

struct dial *dial_start(struct upstream *upstream, const struct route *route, const char *via,
                        dial_done *done, void *owner)
{
    struct dial *dial = calloc(1, sizeof *dial);
    if (!dial || !attempt_init(&dial->attempt, upstream, false, on_end)) {
        free(dial);
        return NULL;
    }
    dial->done = done;
    dial->owner = owner;
    curl_easy_setopt(dial->attempt.easy, CURLOPT_CONNECT_ONLY, 1L);
    curl_easy_setopt(dial->attempt.easy, CURLOPT_FRESH_CONNECT, 1L);
    curl_easy_setopt(dial->attempt.easy, CURLOPT_HTTPPROXYTUNNEL, 1L);
    if (attempt_aim(&dial->attempt, route, via) && attempt_start(&dial->attempt))
        return dial;
    dial_cancel(dial);
    return NULL;
}
