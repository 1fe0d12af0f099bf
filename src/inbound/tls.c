/* An inspected connection's TLS session, which libmicrohttpd runs. */
#include "base/descriptors.h"
#include "base/log.h"
#include "inbound/tls_private.h"

#include <errno.h>
#include <stdlib.h>

/* A client that checks the certificate after the handshake has left by then, if it objects. */
static const nanos TIME_TO_OBJECT = 5 * SECOND;

struct tls *tls_new(struct leaf *leaf, struct buffer *hello)
{
    struct tls *tls = calloc(1, sizeof *tls);
    if (tls) {
        tls->leaf = leaf;
        tls->ahead = *hello;
        *hello = (struct buffer){0};
        descriptors_count(1); /* the stand-in */
    }
    return tls;
}

void tls_free(struct tls *tls)
{
    if (!tls)
        return;
    leaf_release(tls->leaf);
    buffer_free(&tls->ahead);
    buffer_free(&tls->held);
    free(tls);
    descriptors_count(-1);
}

static struct client *client_of(gnutls_session_t session)
{
    return gnutls_transport_get_ptr(session);
}

int tls_give_certificate(gnutls_session_t session, const struct gnutls_cert_retr_st *asked UNUSED,
                         gnutls_pcert_st **chain, unsigned *length, gnutls_ocsp_data_st **ocsp,
                         unsigned *ocsp_length, gnutls_privkey_t *key, unsigned *flags)
{
    struct leaf *leaf = client_of(session)->tls->leaf;
    *chain = &leaf->certificate;
    *length = 1;
    *key = leaf->key;
    *ocsp = NULL;
    *ocsp_length = 0;
    *flags = 0;
    return 0;
}

/* The stream, for what is sent and received past libmicrohttpd. */

static ssize_t receive_record(struct stream *stream, void *data, size_t size)
{
    struct tls *tls = ((struct client *)stream->session)->tls;
    ssize_t result = 0;
    /* A key update also gives "again", whatever lies behind it. */
    do
        result = gnutls_record_recv(tls->session, data, size);
    while (result == GNUTLS_E_AGAIN && buffer_size(&tls->ahead) > 0);

    /* Many clients close without close_notify; what runs inside marks its own end. */
    if (result >= 0 || result == GNUTLS_E_PREMATURE_TERMINATION)
        return MAX(result, 0);
    errno = result == GNUTLS_E_AGAIN || result == GNUTLS_E_INTERRUPTED ? EAGAIN : ECONNRESET;
    return -1;
}

static ssize_t send_record(struct stream *stream, const void *data, size_t size)
{
    return tls_send(stream->session, data, size);
}

static void close_client(struct stream *stream)
{
    client_close(stream->session);
}

static const struct stream_layer tls_layer = {receive_record, send_record, close_client};

/* The beginning and the end. */

static int on_handshake_message(gnutls_session_t session, unsigned type, unsigned when UNUSED,
                                unsigned is_incoming, const gnutls_datum_t *message UNUSED)
{
    struct client *client = client_of(session);
    if (is_incoming && type == GNUTLS_HANDSHAKE_FINISHED)
        client->tls->shook_hands_at = clock_now();
    /* libmicrohttpd takes the "again" that follows for an empty socket. */
    if (is_incoming && type == GNUTLS_HANDSHAKE_KEY_UPDATE)
        client_nudge(client);
    return 0;
}

void tls_attach(struct client *client)
{
    struct tls *tls = client->tls;
    client->stream.layer = &tls_layer;
    client->stream.session = client;
    tls->session = MHD_get_connection_info(client->connection, MHD_CONNECTION_INFO_GNUTLS_SESSION)
                       ->tls_session;
    tls_attach_transport(client);
    gnutls_handshake_set_hook_function(tls->session, GNUTLS_HANDSHAKE_ANY, GNUTLS_HOOK_POST,
                                       on_handshake_message);
}

void tls_say_goodbye(struct tls *tls)
{
    if (!tls || !tls->shook_hands_at || tls->has_said_goodbye)
        return;
    tls->has_said_goodbye = true;
    tls_send_freely(tls);
    gnutls_bye(tls->session, GNUTLS_SHUT_WR);
}

void tls_note_use(struct tls *tls)
{
    atomic_store_explicit(&tls->leaf->was_accepted, true, memory_order_relaxed);
}

/*
 * Some clients check the certificate after the handshake, and then just close. So does one that has
 * opened more connections than it needs, which is the likelier once the certificate has been used.
 */
void tls_log_unused(const struct tls *tls)
{
    static struct log_throttle throttles[2];
    bool is_unclear = tls->shook_hands_at != 0;
    if (is_unclear && clock_now() - tls->shook_hands_at > TIME_TO_OBJECT)
        return;
    log_throttled(
        &throttles[is_unclear], is_unclear && tls->leaf->was_accepted ? LOG_INFO : LOG_WARNING,
        "%s: a client %s the inspection certificate; have it trust what `headgate ca` "
        "prints (under `run`, the file $HEADGATE_CA), or set inspect = false for the host",
        tls->leaf->name,
        is_unclear ? "left without a request, and may have rejected"
                   : "broke off the handshake, and probably rejects");
}
