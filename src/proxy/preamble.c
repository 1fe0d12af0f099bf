#include "proxy/preamble.h"

#include "base/descriptors.h"
#include "inspect/hello.h"
#include "proxy/connect.h"
#include "proxy/session.h"
#include "upstream/dial.h"

#include <errno.h>
#include <utlist.h>

/* A client that is silent for this long may be waiting for the origin to speak first. */
static const nanos SILENCE = 250 * MILLISECOND;
/* If the origin cannot be reached, a slow client has this much longer to begin and be told so. */
static const nanos LONG_SILENCE = 2 * SECOND;

struct preamble {
    struct proxy *proxy;
    struct caller caller;
    struct authority target;
    struct leaf *leaf;
    struct stream client, origin;
    ev_io client_watcher, origin_watcher;
    struct buffer said;
    struct dial *dial;
    ev_timer silence, deadline;
    struct preamble *prev, *next;
    char via[];
};

static void stop_watching(struct preamble *preamble)
{
    struct ev_loop *ev = preamble->proxy->loop->ev;
    ev_io_stop(ev, &preamble->client_watcher);
    ev_io_stop(ev, &preamble->origin_watcher);
    ev_timer_stop(ev, &preamble->silence);
    ev_timer_stop(ev, &preamble->deadline);
}

/* Closes whatever has not been handed on. */
static void end(struct preamble *preamble)
{
    struct proxy *proxy = preamble->proxy;
    stop_watching(preamble);
    if (preamble->dial)
        dial_cancel(preamble->dial);
    stream_close(&preamble->client);
    stream_close(&preamble->origin);
    buffer_free(&preamble->said);
    leaf_release(preamble->leaf);
    DL_DELETE(proxy->preambles, preamble);
    free(preamble);
    descriptors_count(-2);
    proxy_release(proxy);
}

static void become_opaque(struct preamble *preamble)
{
    stop_watching(preamble);
    tunnels_connect(preamble->proxy->tunnels, &preamble->caller, &preamble->target, preamble->via,
                    &preamble->client, &preamble->said, &preamble->origin);
    end(preamble);
}

static void become_inspected(struct preamble *preamble)
{
    stop_watching(preamble);
    struct tls *tls = tls_new(preamble->leaf, &preamble->said);
    if (tls) {
        session_open(preamble->proxy, preamble->client.fd, &preamble->caller, &preamble->target,
                     tls);
        preamble->client.fd = -1;
        preamble->leaf = NULL;
    }
    end(preamble);
}

static void await_rest_of_hello(struct preamble *preamble)
{
    struct proxy *proxy = preamble->proxy;
    ev_timer_stop(proxy->loop->ev, &preamble->silence);
    if (!ev_is_active(&preamble->deadline))
        loop_set_timer(proxy->loop, &preamble->deadline, proxy->config->timeouts.request_head);
}

static void judge(struct preamble *preamble)
{
    const struct buffer *said = &preamble->said;
    struct hello hello;
    enum hello_state state =
        hello_read((const uint8_t *)buffer_data(said), buffer_size(said), &hello);
    if (state == HELLO_WHOLE && (hello.offers_http_1 || !hello.names_protocols) &&
        !strchr(hello.server_name, '_'))
        become_inspected(preamble);
    else if (state != HELLO_INCOMPLETE)
        become_opaque(preamble);
    else if (buffer_size(said) > 0)
        await_rest_of_hello(preamble);
}

static void on_client_speaks(struct ev_loop *ev UNUSED, ev_io *watcher, int events UNUSED)
{
    struct preamble *preamble = CONTAINER_OF(watcher, struct preamble, client_watcher);
    char data[LARGEST_HELLO];
    ssize_t size = stream_receive(&preamble->client, data, sizeof data);
    if (size > 0 && buffer_append(&preamble->said, data, (size_t)size))
        judge(preamble);
    else if (size == 0)
        become_opaque(preamble);
    else if (size > 0 || errno != EAGAIN)
        end(preamble);
}

static void on_origin_speaks(struct ev_loop *ev UNUSED, ev_io *watcher, int events UNUSED)
{
    become_opaque(CONTAINER_OF(watcher, struct preamble, origin_watcher));
}

/* The tunnel dials once more, and reports the failure as any other does. */
static void on_long_silence(struct ev_loop *ev UNUSED, ev_timer *timer, int events UNUSED)
{
    become_opaque(CONTAINER_OF(timer, struct preamble, silence));
}

static void on_dialled(void *owner, struct stream *stream, const struct fault *fault UNUSED)
{
    struct preamble *preamble = owner;
    preamble->dial = NULL;
    if (!stream) {
        ev_set_cb(&preamble->silence, on_long_silence);
        if (buffer_size(&preamble->said) == 0)
            loop_set_timer(preamble->proxy->loop, &preamble->silence, LONG_SILENCE);
        return;
    }
    preamble->origin = *stream;
    ev_io_set(&preamble->origin_watcher, stream->fd, EV_READ);
    ev_io_start(preamble->proxy->loop->ev, &preamble->origin_watcher);
}

static void on_silence(struct ev_loop *ev UNUSED, ev_timer *timer, int events UNUSED)
{
    struct preamble *preamble = CONTAINER_OF(timer, struct preamble, silence);
    const struct route route = caller_route(&preamble->caller, &preamble->target, true);
    preamble->dial =
        dial_start(preamble->proxy->upstream, &route, preamble->via, on_dialled, preamble);
    if (!preamble->dial)
        end(preamble);
}

static void on_deadline(struct ev_loop *ev UNUSED, ev_timer *timer, int events UNUSED)
{
    end(CONTAINER_OF(timer, struct preamble, deadline));
}

void preamble_begin(struct proxy *proxy, const struct caller *caller,
                    const struct authority *target, const char *via, struct leaf *leaf,
                    struct stream *client, struct buffer *early)
{
    size_t via_size = strlen(via) + 1;
    struct preamble *preamble = malloc(sizeof *preamble + via_size);
    if (!preamble) {
        leaf_release(leaf);
        stream_close(client);
        buffer_free(early);
        return;
    }
    *preamble = (struct preamble){.proxy = proxy,
                                  .caller = *caller,
                                  .target = *target,
                                  .leaf = leaf,
                                  .client = *client,
                                  .origin.fd = -1,
                                  .said = *early};
    memcpy(preamble->via, via, via_size);
    ev_io_init(&preamble->client_watcher, on_client_speaks, client->fd, EV_READ);
    ev_init(&preamble->origin_watcher, on_origin_speaks);
    ev_init(&preamble->silence, on_silence);
    ev_init(&preamble->deadline, on_deadline);
    DL_APPEND(proxy->preambles, preamble);
    descriptors_count(2);
    proxy_hold(proxy);

    const size_t length = strlen(TUNNEL_ESTABLISHED);
    if (stream_send(&preamble->client, TUNNEL_ESTABLISHED, length) != (ssize_t)length) {
        end(preamble);
        return;
    }
    ev_io_start(proxy->loop->ev, &preamble->client_watcher);
    loop_set_timer(proxy->loop, &preamble->silence, SILENCE);
    if (proxy->draining)
        loop_set_timer(proxy->loop, &preamble->deadline, SECOND);
    judge(preamble);
}

void preambles_hasten(struct proxy *proxy, nanos delay)
{
    struct preamble *preamble = NULL;
    DL_FOREACH (proxy->preambles, preamble)
        loop_set_timer(proxy->loop, &preamble->deadline, delay);
}
