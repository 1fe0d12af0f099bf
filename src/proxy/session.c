#include "proxy/session.h"

#include "base/descriptors.h"
#include "base/tls.h"
#include "proxy/bridge.h"
#include "report/record.h"
#include "upstream/transfer.h"

#include <errno.h>
#include <stdlib.h>

/* Well within the time for which origins keep a connection that has not been used. */
static const nanos SPARE_LIFETIME = 2 * SECOND;

static struct session *session_new(struct proxy *proxy, const struct caller *caller,
                                   bool is_inspected)
{
    struct session *session = malloc(sizeof *session + is_inspected * sizeof *session->inspected);
    if (!session)
        return NULL;
    *session = (struct session){.proxy = proxy, .caller = *caller, .is_inspected = is_inspected};
    proxy_hold(proxy);
    descriptors_count(1);
    report_gauge(GAUGE_CLIENTS, 1);
    return session;
}

void session_open(struct proxy *proxy, const struct caller *caller, struct stream *client)
{
    struct session *session = session_new(proxy, caller, false);
    if (session)
        inbound_adopt(proxy->inbound, client, HTTP_1, session);
    else
        stream_close(client);
}

void session_open_inspected(struct proxy *proxy, const struct caller *caller,
                            const struct route *route, struct stream *client, struct stream *spare)
{
    enum http_version version = tls_chose(client, "h2") ? HTTP_2 : HTTP_1;
    struct session *session = NULL;
    if (version == HTTP_2 || bridge_insert(proxy, client))
        session = session_new(proxy, caller, true);
    if (!session) {
        stream_close(client);
        stream_close(spare);
        return;
    }
    descriptors_count(spare->fd >= 0);
    *session->inspected =
        (struct inspected){*route, stream_move(spare), clock_now() + SPARE_LIFETIME};
    session->inspected->route.secure = true;
    inbound_adopt(proxy->inbound, client, version, session);
}

struct stream session_take_spare(struct session *session)
{
    if (!session->is_inspected || session->inspected->spare.fd < 0)
        return (struct stream){.fd = -1};
    struct stream spare = stream_move(&session->inspected->spare);
    descriptors_count(-1);
    char byte = 0;
    if (clock_now() >= session->inspected->spare_expiry || stream_receive(&spare, &byte, 1) >= 0 ||
        errno != EAGAIN)
        stream_close(&spare);
    return spare;
}

void session_close(struct session *session)
{
    struct proxy *proxy = session->proxy;
    struct stream spare = session_take_spare(session);
    stream_close(&spare);
    if (session->pool)
        private_pool_free(session->pool);
    free(session);
    report_gauge(GAUGE_CLIENTS, -1);
    descriptors_count(-1);
    proxy_release(proxy);
}

void session_refresh(struct session *session)
{
    const struct proxy *proxy = session->proxy;
    if (session->generation == proxy->config->generation)
        return;
    struct listener_config listener = config_listener(proxy->config, &session->caller.listener);
    session->caller.level = listener.level;
    session->caller.unlimited = listener.unlimited;
    session->generation = proxy->config->generation;
}
