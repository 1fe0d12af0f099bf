#include "proxy/session.h"

#include "base/descriptors.h"
#include "report/record.h"
#include "upstream/transfer.h"

#include <stdlib.h>
#include <unistd.h>

void session_open(struct proxy *proxy, int fd, const struct caller *caller,
                  const struct authority *inspected, struct tls *tls)
{
    struct session *session = malloc(sizeof *session + (inspected ? sizeof *inspected : 0));
    if (!session) {
        close(fd);
        tls_free(tls);
        return;
    }
    *session = (struct session){.proxy = proxy, .caller = *caller, .is_inspected = inspected};
    if (inspected)
        *session->tunnel_target = *inspected;
    proxy_hold(proxy);
    descriptors_count(1);
    report_gauge(GAUGE_CLIENTS, 1);
    if (!inbound_adopt(proxy->inbound, fd, tls, session))
        session_close(session);
}

void session_close(struct session *session)
{
    struct proxy *proxy = session->proxy;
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
    if (session->generation == proxy->generation)
        return;
    struct listener_config listener = config_listener(proxy->config, &session->caller.listener);
    session->caller.level = listener.level;
    session->caller.unlimited = listener.unlimited;
    session->generation = proxy->generation;
}
