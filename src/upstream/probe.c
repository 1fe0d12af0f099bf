/*
 * The origin is offered HTTP/1.1 alone. Some that speak only HTTP/2 go on without choosing, as one
 * that knows nothing of ALPN does; a second connection, offering HTTP/2 alone, tells them apart.
 */
#include "upstream/probe.h"

#include "upstream/dial.h"
#include "upstream/trust.h"

#include <openssl/x509v3.h>

struct probe {
    struct upstream *upstream;
    const struct route *route;
    const char *via;
    probe_done *done;
    void *owner;
    struct dial *dial;
    struct stream stream;   /* in its handshake */
    struct stream verified; /* the first, while the second is tried */
    ev_io watcher;
    ev_timer deadline;
};

void probe_cancel(struct probe *probe)
{
    struct loop *loop = probe->upstream->loop;
    if (probe->dial)
        dial_cancel(probe->dial);
    loop_watch(loop, &probe->watcher, 0);
    ev_timer_stop(loop->ev, &probe->deadline);
    stream_close(&probe->stream);
    stream_close(&probe->verified);
    free(probe);
}

static void conclude(struct probe *probe, enum finding finding)
{
    probe_done *done = probe->done;
    void *owner = probe->owner;
    struct stream verified = {.fd = -1};
    if (finding == FINDING_FIT)
        verified = stream_move(&probe->verified);
    probe_cancel(probe);
    done(owner, finding, &verified);
}

/* A client has this called only if it is asked for a certificate. */
static int refuse_to_identify(SSL *session UNUSED, void *unused UNUSED)
{
    return 0;
}

static SSL *new_session(const struct probe *probe, const char *protocols)
{
    const struct route *route = probe->route;
    const char *name = route->server_name[0] ? route->server_name : route->target.name;
    bool is_address = !route->server_name[0] && route->target.is_address;
    X509_STORE *roots = trust_roots(probe->upstream);
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    SSL *session = context ? SSL_new(context) : NULL;
    SSL_CTX_free(context);
    if (!session || !roots || !SSL_set1_verify_cert_store(session, roots) ||
        !(is_address ? X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(session), name)
                     : X509_VERIFY_PARAM_set1_host(SSL_get0_param(session), name, 0)) ||
        (!is_address && !SSL_set_tlsext_host_name(session, name)) ||
        SSL_set_alpn_protos(session, (const unsigned char *)protocols,
                            (unsigned)strlen(protocols)) != 0) {
        SSL_free(session);
        return NULL;
    }
    SSL_set_hostflags(session, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    SSL_set_verify(session, SSL_VERIFY_PEER, NULL);
    SSL_set_cert_cb(session, refuse_to_identify, NULL);
    SSL_set_connect_state(session);
    return session;
}

/* Takes over the connection, unless it fails for lack of memory. */
static bool greet(struct probe *probe, struct stream *origin, const char *protocols)
{
    if (!tls_wrap(origin, new_session(probe, protocols), NULL))
        return false;
    probe->stream = stream_move(origin);
    ev_io_set(&probe->watcher, probe->stream.fd, 0);
    loop_watch(probe->upstream->loop, &probe->watcher, EV_WRITE);
    return true;
}

static void on_dialled(void *owner, struct stream *stream, const struct fault *fault UNUSED)
{
    struct probe *probe = owner;
    probe->dial = NULL;
    if (stream && greet(probe, stream, "\2h2"))
        return;
    if (stream)
        stream_close(stream);
    conclude(probe, FINDING_UNSURE);
}

static void on_ready(struct ev_loop *ev UNUSED, ev_io *watcher, int events UNUSED)
{
    struct probe *probe = CONTAINER_OF(watcher, struct probe, watcher);
    enum tls_progress progress = tls_shake_hands(&probe->stream);
    loop_watch(probe->upstream->loop, watcher, progress == TLS_WAITS ? EV_READ : 0);
    if (progress == TLS_WAITS)
        return;
    if (probe->verified.fd >= 0) {
        conclude(probe, tls_chose(&probe->stream, "h2") ? FINDING_UNFIT : FINDING_FIT);
        return;
    }
    if (progress != TLS_DONE) {
        conclude(probe, progress == TLS_FAILED ? FINDING_UNFIT : FINDING_UNSURE);
        return;
    }
    probe->verified = stream_move(&probe->stream);
    if (!tls_chose(&probe->verified, ""))
        conclude(probe, FINDING_FIT);
    else if (!(probe->dial =
                   dial_start(probe->upstream, probe->route, probe->via, on_dialled, probe)))
        conclude(probe, FINDING_UNSURE);
}

static void on_deadline(struct ev_loop *ev UNUSED, ev_timer *timer, int events UNUSED)
{
    conclude(CONTAINER_OF(timer, struct probe, deadline), FINDING_UNSURE);
}

struct probe *probe_start(struct upstream *upstream, const struct route *route, const char *via,
                          struct stream *origin, probe_done *done, void *owner)
{
    struct probe *probe = malloc(sizeof *probe);
    if (!probe)
        return NULL;
    *probe = (struct probe){upstream, route, via, done, owner, .stream.fd = -1, .verified.fd = -1};
    ev_init(&probe->watcher, on_ready);
    ev_init(&probe->deadline, on_deadline);
    if (!greet(probe, origin, "\10http/1.1")) {
        free(probe);
        return NULL;
    }
    loop_set_timer(upstream->loop, &probe->deadline, upstream->config->timeouts.connect);
    return probe;
}
