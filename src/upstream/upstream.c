#include "base/reserve.h"
#include "upstream/attempt.h"
#include "upstream/http1.h"
#include "upstream/http2.h"
#include "upstream/trust.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

bool upstream_global_init(void)
{
    return curl_global_init_mem(CURL_GLOBAL_DEFAULT, reserve_malloc, reserve_free, reserve_realloc,
                                strdup, reserve_calloc) == CURLE_OK;
}

void upstream_global_cleanup(void)
{
    curl_global_cleanup();
}

/* Lets libcurl act on a socket, or on CURL_SOCKET_TIMEOUT, and ends the attempts that are done. */
static void upstream_act(struct upstream *upstream, int fd, int events)
{
    int count = 0;
    curl_multi_socket_action(upstream->multi, fd, events, &count);
    for (CURLMsg *message; (message = curl_multi_info_read(upstream->multi, &count));)
        attempt_end(message->easy_handle, message->data.result);
}

static void on_socket(struct sockets *sockets, int fd, int events)
{
    upstream_act(CONTAINER_OF(sockets, struct upstream, sockets), fd, events);
}

static void on_kick(struct task *task)
{
    upstream_act(CONTAINER_OF(task, struct upstream, kick), CURL_SOCKET_TIMEOUT, 0);
}

static void on_timer(struct ev_loop *ev UNUSED, ev_timer *timer, int events UNUSED)
{
    upstream_act(CONTAINER_OF(timer, struct upstream, timer), CURL_SOCKET_TIMEOUT, 0);
}

static int set_timer(CURLM *multi UNUSED, long milliseconds, void *context)
{
    struct upstream *upstream = context;
    if (milliseconds == 0)
        loop_defer(upstream->loop, &upstream->kick);
    else if (milliseconds > 0)
        loop_set_timer(upstream->loop, &upstream->timer, milliseconds * MILLISECOND);
    else
        ev_timer_stop(upstream->loop->ev, &upstream->timer);
    return 0;
}

static int set_watch(CURL *easy, curl_socket_t fd, int what, void *context, void *assigned UNUSED)
{
    if (what == CURL_POLL_REMOVE) {
        sockets_watch(context, fd, 0);
        attempt_unwatched(easy);
    } else {
        sockets_watch(context, fd,
                      (what & CURL_POLL_IN ? EV_READ : 0) | (what & CURL_POLL_OUT ? EV_WRITE : 0));
    }
    return 0;
}

struct upstream *upstream_new(struct loop *loop, struct config *config)
{
    struct upstream *upstream = calloc(1, sizeof *upstream);
    CURLM *multi = upstream ? curl_multi_init() : NULL;
    if (!multi) {
        free(upstream);
        return NULL;
    }
    upstream->loop = loop;
    upstream->multi = multi;
    upstream->sockets = (struct sockets){.loop = loop, .on_ready = on_socket};
    upstream->kick.run = on_kick;
    ev_timer_init(&upstream->timer, on_timer, 0, 0);
    curl_multi_setopt(multi, CURLMOPT_TIMERFUNCTION, set_timer);
    curl_multi_setopt(multi, CURLMOPT_TIMERDATA, upstream);
    curl_multi_setopt(multi, CURLMOPT_SOCKETFUNCTION, set_watch);
    curl_multi_setopt(multi, CURLMOPT_SOCKETDATA, &upstream->sockets);
    curl_multi_setopt(multi, CURLMOPT_MAXCONNECTS, (long)INT_MAX); /* see libcurl_sockets.h */
    curl_multi_setopt(multi, CURLMOPT_PIPELINING, CURLPIPE_NOTHING);
    upstream_configure(upstream, config);
    return upstream;
}

static void forget_settings(struct upstream *upstream)
{
    http1_free_spare(upstream);
    http2_close_unused(upstream);
    trust_forget(upstream);
    if (upstream->config)
        config_release(upstream->config);
}

void upstream_configure(struct upstream *upstream, struct config *config)
{
    forget_settings(upstream);
    upstream->config = config_hold(config);
    upstream->sockets.generation = config->generation;
}

void upstream_free(struct upstream *upstream)
{
    while (upstream->released)
        transfer_free(upstream->released);
    forget_settings(upstream);
    curl_multi_cleanup(upstream->multi);
    name_caches_free(&upstream->name_caches);
    sockets_forget_all(&upstream->sockets);
    ev_timer_stop(upstream->loop->ev, &upstream->timer);
    loop_cancel(upstream->loop, &upstream->kick);
    free(upstream);
}
