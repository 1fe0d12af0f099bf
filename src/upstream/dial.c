#include "upstream/dial.h"

#include "upstream/attempt.h"
#include "upstream/connector.h"
#include "upstream/destination.h"
#include "upstream/private_pool.h"

#include <errno.h>
#include <openssl/ssl.h>
#include <stdlib.h>

struct dial {
    dial_done *done;
    void *owner;
    struct connector *connector; /* for a bare socket; anything more is libcurl's to do */
    struct private_pool *pool;
    bool is_http2;
    struct attempt attempt;
};

void dial_cancel(struct dial *dial)
{
    if (dial->connector)
        connector_cancel(dial->connector);
    if (dial->attempt.easy)
        attempt_destroy(&dial->attempt);
    private_pool_free(dial->pool);
    free(dial);
}

static void on_connected(void *context, int fd, const struct fault *fault)
{
    struct dial *dial = context;
    dial_done *done = dial->done;
    void *owner = dial->owner;
    free(dial);
    done(owner, fault ? NULL : &(struct stream){.fd = fd}, fault);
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

    if (attempt->sockets.uses_tls) {
        stream.layer = &tls_layer;
        stream.session = dial;
    } else {
        sockets_keep(attempt->sockets.all, stream.fd);
        dial_cancel(dial);
    }
    done(owner, &stream, NULL);
}

/* The last moment at which libcurl shows its TLS session. */
static int note_protocol(void *context, char *peer_address UNUSED, char *local_address UNUSED,
                         int peer_port UNUSED, int local_port UNUSED)
{
    struct dial *dial = context;
    struct curl_tlssessioninfo *tls = NULL;
    const unsigned char *name = NULL;
    unsigned length = 0;
    curl_easy_getinfo(dial->attempt.easy, CURLINFO_TLS_SSL_PTR, &tls);
    if (tls && tls->internals)
        SSL_get0_alpn_selected(tls->internals, &name, &length);
    dial->is_http2 = length == strlen("h2");
    return CURL_PREREQFUNC_OK;
}

bool dial_chose_http2(const struct stream *stream)
{
    const struct dial *dial = stream->session;
    return dial->is_http2;
}

static bool start_attempt(struct dial *dial, struct upstream *upstream, const struct route *route,
                          const char *via)
{
    struct attempt *attempt = &dial->attempt;
    if (!attempt_init(attempt, upstream, ATTEMPT_CONNECTION, on_end) ||
        !attempt_aim(attempt, route, via))
        return false;
    curl_easy_setopt(attempt->easy, CURLOPT_CONNECT_ONLY, 1L);
    curl_easy_setopt(attempt->easy, CURLOPT_FRESH_CONNECT, 1L);
    curl_easy_setopt(attempt->easy, CURLOPT_HTTPPROXYTUNNEL, 1L);
    curl_easy_setopt(attempt->easy, CURLOPT_SSL_ENABLE_ALPN, (long)!route->offers_http2);
    curl_easy_setopt(attempt->easy, CURLOPT_PREREQFUNCTION, note_protocol);
    curl_easy_setopt(attempt->easy, CURLOPT_PREREQDATA, dial);
    /* For each read and write, libcurl searches the whole pool that the connection is in. */
    if (attempt->sockets.uses_tls &&
        (!(dial->pool = private_pool_new()) ||
         !sockets_choose_pool(&attempt->sockets, attempt->easy, dial->pool)))
        return false;
    return attempt_start(attempt);
}

struct dial *dial_start(struct upstream *upstream, const struct route *route, const char *via,
                        dial_done *done, void *owner)
{
    struct dial *dial = calloc(1, sizeof *dial);
    if (!dial)
        return NULL;
    dial->done = done;
    dial->owner = owner;
    bool is_bare = !route->secure && !destination_parent(upstream->config, route);
    if (is_bare)
        dial->connector = connector_start(upstream, route, on_connected, dial);
    if (is_bare ? dial->connector != NULL : start_attempt(dial, upstream, route, via))
        return dial;
    dial_cancel(dial);
    return NULL;
}
